"""Triton's front end with the interpreter behind it. Branches, loops and calls are taken, where it would emit them."""

import ast
import functools
import inspect
from types import ModuleType

import numpy as np
import triton.language as tl
from support.interpreter.operations import OutOfBounds, as_floats, from_floats
from triton.compiler.code_generator import CodeGenerator
from triton.language.core import _unwrap_if_constexpr as unwrapped
from triton.language.extra.cuda import libdevice
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import TensorHandle

_MODULES = {"triton.language.extra.libdevice": libdevice}


class _Return(Exception):
    pass


@functools.cache
def _parsed(function):
    """Its body, and the names that it sees."""
    scope = dict(function.get_capture_scope())
    for name in function.fn.__code__.co_names:
        value = scope.get(name)
        if isinstance(value, ModuleType):
            scope[name] = _MODULES.get(value.__name__, value)
        elif getattr(value, "__module__", "") in _MODULES:
            scope[name] = getattr(_MODULES[value.__module__], value.__name__)
    return function.parse().body[0].body, CodeGenerator.builtin_namespace | scope


@functools.cache
def _takes_generator(builtin):
    return "_generator" in inspect.signature(builtin).parameters


def _is_true(value):
    return bool(value.handle.data.item() if isinstance(value, tl.tensor) else unwrapped(value))


def _typed(value):
    if isinstance(value, tuple | list):
        return tl.tuple(list(map(_typed, value)))
    return value if isinstance(value, tl.core.base_value) else tl.constexpr(value)


class _Evaluator(CodeGenerator):
    def __init__(self, function, semantic, arguments):
        self.jit_fn, self.semantic, self.builder = function, semantic, semantic.builder
        self.builder.module_map = _MODULES
        self.body, self.gscope = _parsed(function)
        self.lscope, self.local_defs, self.pending_annotations = dict(arguments), {}, {}
        self.file_name, self.begin_line, self.line = function.fn.__code__.co_filename, 0, 0

    def dereference_name(self, name):
        return self.lscope[name] if name in self.lscope else self.gscope[name]

    def visit(self, node):
        return None if node is None else getattr(self, f"visit_{type(node).__name__}")(node)

    def visit_Expr(self, node):
        self.visit(node.value)

    def visit_compound_statement(self, statements):
        for statement in statements:
            self.line = statement.lineno
            self.visit(statement)

    def visit_AnnAssign(self, node):
        self.lscope.pop(node.target.id, None)  # a loop defines its constants again
        return super().visit_AnnAssign(node)

    def visit_AugAssign(self, node):
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        self.visit_Assign(ast.Assign([node.target], value))

    def visit_If(self, node):
        self.visit_compound_statement(node.body if _is_true(self.visit(node.test)) else node.orelse)

    def visit_IfExp(self, node):
        condition = self.visit(node.test)
        value = self.visit(node.body if _is_true(condition) else node.orelse)
        return self.semantic.to_tensor(value) if isinstance(condition, tl.tensor) else value

    def visit_While(self, node):
        while _is_true(self.visit(node.test)):
            self.visit_compound_statement(node.body)

    def visit_For(self, node):
        kind = self.visit(node.iter.func)
        loop = (tl.range if kind is range else kind)(
            *map(self.visit, node.iter.args), **dict(map(self.visit, node.iter.keywords))
        )
        ends = [self.semantic.to_tensor(end) for end in (loop.start, loop.end, loop.step)]
        dtype = functools.reduce(self.semantic.integer_promote_impl, (end.dtype for end in ends))
        for index in range(*(end.handle.data.item() for end in ends)):
            is_static = kind is tl.static_range
            self.lscope[node.target.id] = tl.constexpr(index) if is_static else self.semantic.make_scalar(index, dtype)
            self.visit_compound_statement(node.body)

    def _returned(self, value):
        if isinstance(value, tl.tuple):
            return tl.tuple(list(map(self._returned, value)))
        return self.semantic.to_tensor(value) if isinstance(value, tl.constexpr | int | float) else value

    def visit_Return(self, node):
        raise _Return(self._returned(self.visit(node.value)))

    def call_Function(self, node, fn, args, kws):
        if not tl.core.is_builtin(fn):
            return super().call_Function(node, fn, args, kws)
        extra = {"_generator": self} if _takes_generator(getattr(fn, "__func__", fn)) else {}
        result = fn(*args, _semantic=self.semantic, **extra, **kws)
        return tl.tuple(result) if isinstance(result, tuple) else result

    def call_JitFunction(self, fn, args, kwargs, caller_context=None):
        bound = fn.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return evaluate(fn, self.semantic, {name: _typed(value) for name, value in bound.arguments.items()})


def evaluate(function, semantic, arguments):
    evaluator = _Evaluator(function, semantic, arguments)
    try:
        evaluator.visit_compound_statement(evaluator.body)
    except _Return as returned:
        return returned.args[0]
    except Exception as error:
        line = function.src.splitlines()[evaluator.line - 1].strip()
        raise (OutOfBounds if isinstance(error, OutOfBounds) else RuntimeError)(
            f"{error}\n  in {function.__name__}, program {semantic.builder.grid_idx}: {line}"
        ) from error
    return None


class Semantic(TritonSemantic):
    """A reduction or a scan gives its combining function whole blocks, about once for each bit of the axis's length."""

    def _blocks(self, arrays, like):
        pairs = zip(arrays, like, strict=True)
        return [self.wrap_tensor(TensorHandle(data, one.dtype), one.dtype, list(data.shape)) for data, one in pairs]

    def _combined(self, combine, left, right, like):
        arguments = [*self._blocks(left, like), *self._blocks(right, like)]
        result = evaluate(combine, self, dict(zip(combine.arg_names, arguments, strict=True)))
        return [one.handle.data for one in (result if isinstance(result, tl.tuple) else [result])]

    @staticmethod
    def _combining_function(region_builder):
        return region_builder.__closure__[region_builder.__code__.co_freevars.index("combine_fn")].cell_contents

    def reduction(self, inputs, axis, region_builder_fn):
        combine, dtype = self._combining_function(region_builder_fn), inputs[0].dtype
        arrays = [one.handle.data.ravel() if axis is None else np.moveaxis(one.handle.data, axis, 0) for one in inputs]
        shape = list(arrays[0].shape[1:])
        quick = {tl.standard._sum_combine: np.add, tl.standard._elementwise_max: np.fmax}.get(combine)
        while len(arrays[0]) > 1:
            left, right = [data[::2] for data in arrays], [data[1::2] for data in arrays]
            if quick:
                arrays = [from_floats(quick(as_floats(left[0], dtype), as_floats(right[0], dtype)), dtype).data]
            else:
                arrays = self._combined(combine, left, right, inputs)
        return tuple(
            self.wrap_tensor(TensorHandle(data.reshape(shape or 1), one.dtype), one.dtype, shape)
            for data, one in zip(arrays, inputs, strict=True)
        )

    def associative_scan(self, inputs, axis, region_builder_fn, reverse):
        combine, order = self._combining_function(region_builder_fn), -1 if reverse else 1
        arrays = [np.moveaxis(one.handle.data, axis, 0)[::order] for one in inputs]
        for bit in range(len(arrays[0]).bit_length() - 1):
            # The second half of each group takes in the last element of its first half.
            groups = [data.reshape(-1, 2, 2**bit, *data.shape[1:]) for data in arrays]
            left = [np.broadcast_to(group[:, 0, -1:], group[:, 1].shape) for group in groups]
            right = self._combined(combine, left, [group[:, 1] for group in groups], inputs)
            pairs = zip(groups, right, strict=True)
            arrays = [np.stack([group[:, 0], half], 1).reshape(arrays[0].shape) for group, half in pairs]
        return tuple(self._blocks([np.moveaxis(data[::order], 0, axis) for data in arrays], inputs))

    def multiple_of(self, x, values):
        return x

    max_contiguous = max_constancy = multiple_of
