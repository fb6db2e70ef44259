"""A call made up from a signature in the syntax of `triton.tools.compile`: "*fp32:16, i32, 1024"."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.fakes import FakeTensor, NamedDtype
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.wrappers import innermost
from drydock.schema.dtypes import DTYPE_TABLE, DTYPES, FLOAT_DTYPES, INTEGER_DTYPES
from drydock.schema.errors import UsageError, suggestion
from drydock.schema.tensors import dtype_name

_EXAMPLE_INTEGER = 3


def _as_in_tl(name: str) -> str:
    return name.replace("fp", "float").replace("bf16", "bfloat16")


_TL_NAMES = [_as_in_tl(dtype.tl_name) for dtype in DTYPE_TABLE]


@dataclass(frozen=True)
class Typed:
    dtype: str
    is_pointer: bool
    hint: int | None


@dataclass(frozen=True)
class Fixed:
    value: object


@dataclass(frozen=True)
class _Dtype:
    """A constant such as `tl.float16`. The builder checks a signature without importing Triton."""

    name: str


def _constant(node: ast.expr) -> object:
    if isinstance(node, ast.Tuple):
        return tuple(map(_constant, node.elts))
    if not (isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("tl", "triton.language", "gl", "ttgl")):
        return ast.literal_eval(node)
    if node.attr not in _TL_NAMES:
        advice = suggestion(_as_in_tl(node.attr), _TL_NAMES)
        raise UsageError(f"{ast.unparse(node)} in the signature is no dtype of Triton's.{advice}")
    return _Dtype(node.attr)


def _resolved(value: object) -> object:
    import triton.language as tl

    if isinstance(value, _Dtype) and not hasattr(tl, value.name):
        raise UsageError(f"this release of Triton has no tl.{value.name}. Choose another with --triton.")
    if isinstance(value, tuple):
        return tuple(map(_resolved, value))
    return getattr(tl, value.name) if isinstance(value, _Dtype) else value


def _parse_item(text: str) -> Typed | Fixed:
    try:
        return Fixed(_constant(ast.parse(text, mode="eval").body))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    found = re.fullmatch(r"(\*k?)?\s*(\w+)\s*(?::\s*(\w+))?", text)
    dtype = dtype_name(found[2]) if found else None
    if not found or dtype is None or not (found[1] or dtype in INTEGER_DTYPES or dtype in FLOAT_DTYPES):
        advice = suggestion((found[2] if found else text).lower(), DTYPES)
        raise UsageError(
            f'{text!r} in the signature is neither a type nor a constant.{advice} Write it like "*fp32:16, i32, 1024".'
        )
    hints = ("16",) if found[1] else () if dtype in FLOAT_DTYPES or dtype == "u1" else ("1", "16")
    if found[3] and found[3] not in hints:
        allowed = " or ".join(f":{hint}" for hint in hints) or "no hint"
        raise UsageError(f"{text!r} in the signature has a hint that Triton lacks. That type takes {allowed}.")
    return Typed(dtype, bool(found[1]), int(found[3]) if found[3] else None)


def parse_signature(text: str) -> tuple[Typed | Fixed, ...]:
    items, depth, start = [], 0, 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[][(),]|\Z""", text):
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token[0], 0)
        if not token[0] or (token[0] == "," and not depth):
            items.append(text[start : token.start()].strip())
            start = token.end()
    return tuple(map(_parse_item, items[:-1] if not items[-1] else items))


def _find_kernel(namespace: Mapping[str, Any], name: str, file: str) -> Any:
    kernels = {
        key: innermost(value) for key, value in namespace.items() if type(value).__module__.startswith("triton.")
    }
    kernels = {key: value for key, value in kernels.items() if hasattr(value, "params")}
    if name not in kernels:
        raise UsageError(
            f"{file} has no kernel {name}.{suggestion(name, kernels)} It has: {', '.join(kernels) or 'none'}."
        )
    return kernels[name]


def _example_of(item: Typed) -> object:
    if item.is_pointer:
        return FakeTensor(NamedDtype(item.dtype), item.hint or 1)
    return 0.5 if item.dtype in FLOAT_DTYPES else item.hint or _EXAMPLE_INTEGER


def call_from_signature(
    interceptor: Interceptor, namespace: Mapping[str, Any], file: str, name: str, text: str
) -> Call:
    function, items = _find_kernel(namespace, name, file), parse_signature(text)
    params = function.params
    if len(items) > len(params) or any(not param.has_default for param in params[len(items) :]):
        arguments = ", ".join(function.arg_names)
        raise UsageError(f"the signature has {len(items)} items, and {name} takes {len(params)}: {arguments}.")
    args, types, constants = [], {}, {}
    for index, (param, item) in enumerate(zip(params, items, strict=False)):
        if isinstance(item, Fixed):
            if not param.is_constexpr and isinstance(item.value, _Dtype):
                raise UsageError(f"{param.name} is no constexpr, so it takes no dtype. Write its type, such as fp32.")
            args.append(_resolved(item.value) if param.is_constexpr else _EXAMPLE_INTEGER)
            constants.update({} if param.is_constexpr else {index: item.value})
        elif param.is_constexpr:
            raise UsageError(
                f"{param.name} is a constexpr, so the signature must give its value, not a type. "
                "Write a dtype as tl.float16."
            )
        else:
            args.append(_example_of(item))
            types.update({} if item.is_pointer else {index: "i1" if item.dtype == "u1" else item.dtype})
    literals = {param.name: True for param, item in zip(params, items, strict=False) if isinstance(item, Fixed)}
    call = interceptor.bind(function, args, {})
    return replace(call, pinned_types=types, pinned_constants=constants, literals=literals)
