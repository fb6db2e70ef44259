"""Runs Triton kernels on CPU memory, with every access checked against its pointer's own tensor or buffer.

Triton's interpreter does the operations, and `operations` fills its gaps. Its way of running a kernel as plain Python
gives `not`, `and`, loop variables and constants other meanings than the compiler's, so `evaluator` has the compiler's
own front end walk the source.
"""

import contextlib
import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np
import triton.language as tl
from support.interpreter.dependent import DependentBuilder
from support.interpreter.evaluator import Semantic, evaluate
from support.interpreter.operations import Builder, OutOfBounds, from_floats
from triton.runtime import interpreter, jit

from drydock.schema.tensors import dtype_name, is_descriptor, is_tensor

__all__ = ["Number", "OutOfBounds", "Pointer", "interpreting", "launch"]


class Pointer(NamedTuple):
    address: int
    dtype: str
    start: int  # the addresses that it may reach, with the end excluded
    end: int


class Number(NamedTuple):
    value: int | float
    dtype: str


def _pointer_to(tensor):
    """A tensor may be read from its first element to its last."""
    span = tensor.numel() and 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    start = tensor.data_ptr()
    return Pointer(start, dtype_name(tensor.dtype), start, start + span * tensor.element_size())


def _argument(semantic, name, value, param=None):
    if isinstance(value, Pointer):
        kind = tl.str_to_ty(f"*{value.dtype}", None)
        address = semantic.builder.lend(name, value.address, value.start, value.end)
        return tl.tensor(interpreter.TensorHandle(np.array([address], np.uint64), kind), kind)
    if isinstance(value, Number):
        kind = tl.str_to_ty(value.dtype, None)
        return tl.tensor(from_floats(np.array([value.value]), kind), kind)
    if is_descriptor(value):
        base = _argument(semantic, name, value.base)
        shape, strides = (list(map(tl.constexpr, sizes)) for sizes in (value.shape, value.strides))
        block = list(map(tl.constexpr, value.block_shape))
        return semantic.make_tensor_descriptor(base, shape, strides, block, getattr(value, "padding", "zero"))
    if is_tensor(value):
        return _argument(semantic, name, _pointer_to(value))
    if isinstance(value, tuple):
        items = [_argument(semantic, f"{name}[{index}]", item) for index, item in enumerate(value)]
        return tl.tuple(items, tl.tuple_type([item.type for item in items], getattr(value, "_fields", None)))
    if not isinstance(value, int | float):
        return tl.constexpr(value)
    declared = param.annotation_type if param else ""
    if type(value) is int and value == 1 and not (declared or (param and param.do_not_specialize)):
        return tl.constexpr(1)
    integer = "i32" if -(2**31) <= value < 2**31 else "i64"
    inferred = "u1" if isinstance(value, bool) else "fp32" if isinstance(value, float) else integer
    return _argument(semantic, name, Number(value, declared or inferred))


def launch(function, grid, values):
    """Run the programs of a `@triton.jit` function in order. `values` has each argument by name.

    A value is typed as the JIT would, unless it is a `Pointer`, a `Number` or a `tl.constexpr`.
    """
    early_arguments = getattr(function, "early_arguments", ())
    semantic = Semantic(DependentBuilder(early_arguments) if values.get("DEPENDENT") else Builder())
    grid = (*grid, 1, 1)[:3]
    semantic.builder.set_grid_dim(*grid)
    # The IR's integers have no sign, and NumPy's need one.
    with mock.patch.object(tl.dtype, "to_ir", lambda dtype, builder: dtype), np.errstate(all="ignore"):
        arguments = {
            param.name: tl.constexpr(values[param.name])
            if param.is_constexpr
            else _argument(semantic, param.name, values[param.name], param)
            for param in function.params
        }
        for z, y, x in itertools.product(*map(range, reversed(grid))):
            semantic.builder.set_grid_idx(x, y, z)
            evaluate(function, semantic, arguments)
            if isinstance(semantic.builder, DependentBuilder):
                semantic.builder.end_program()


def run(function, /, *args, grid, warmup=False, **kwargs):
    """In place of `JITFunction.run`."""
    bound = function.signature.bind(*args, **{name: kwargs[name] for name in kwargs.keys() & function.arg_names})
    bound.apply_defaults()
    if not warmup:
        launch(function, grid(dict(bound.arguments)) if callable(grid) else grid, bound.arguments)


@contextlib.contextmanager
def interpreting():
    """Within this, `kernel[grid](...)` runs on CPU tensors."""
    with mock.patch.object(jit.JITFunction, "run", run):
        yield
