"""Where Inductor's arithmetic would depart from eager torch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch._inductor.codegen.triton import TritonKernelOverrides
from torch._inductor.index_propagation import IndexPropagation, IndexPropVar
from torch._inductor.utils import triton_type
from torch._inductor.virtualized import V
from torch.fx import GraphModule
from torch.utils._sympy.value_ranges import bound_sympy

_HALVES = (torch.float16, torch.bfloat16)
_stock_index_expr: Any = TritonKernelOverrides.index_expr
_stock_constant: Any = TritonKernelOverrides._shaped_constant
_stock_propagate: Any = IndexPropagation.propagate_sympy


def keep_roundings(module: GraphModule) -> None:
    """Inductor drops a cast to 16 bits within a kernel. Sums of such values then break their ties all one way."""
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.prims.convert_element_type.default):
        node.meta["low_precision_pointwise_barrier"] = node.args[1] in _HALVES


def _typed_index(expression: Any, dtype: torch.dtype) -> Any:
    """Inductor gives an `arange` the width of the kernel's indices, whatever its dtype."""
    index = _stock_index_expr(expression, dtype)
    if dtype not in (torch.int32, torch.int64):
        return index
    code, kernel = f"tl.cast({index}, {triton_type(dtype)})", V.kernel
    typed = kernel.cse.generate(kernel.compute, code, bounds=index.bounds, dtype=dtype, shape=index.shape)
    typed.mask_vars = index.mask_vars
    return typed


def _propagate_if_exact(handler: Any, name: str, args: Any, kwargs: Any) -> Any:
    """Arithmetic on an `arange` becomes a formula of the kernel's indices, which neither widens nor wraps."""
    result = _stock_propagate(handler, name, args, kwargs)
    if name == "index_expr" or not isinstance(result, IndexPropVar) or not result.is_symbolic:
        return result
    if result.value.is_constant():
        return result
    bounds = bound_sympy(result.value.expr, dict(handler.var_to_range))
    is_exact = result.value.dtype.itemsize >= 4 and bounds.lower >= -(2**31) and bounds.upper < 2**31
    return result if is_exact else handler.fallback(name, args, kwargs)


def _signed_constant(value: Any, dtype: torch.dtype, shape: Any) -> Any:
    """Triton makes +0.0 of any constant that equals 0."""
    if dtype.is_floating_point and str(value) == "-0.0":
        return f"({_stock_constant(0.0, dtype, shape)} * -1.0)"
    return _stock_constant(value, dtype, shape)


def _signed_negation(x: Any) -> str:
    """Triton's `-x` is `0 - x`, which is +0.0 for +0.0."""
    return f"({x} * -1.0)" if getattr(getattr(x, "dtype", None), "is_floating_point", False) else f"-{x}"


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    with (
        mock.patch.object(TritonKernelOverrides, "index_expr", staticmethod(_typed_index)),
        mock.patch.object(TritonKernelOverrides, "_shaped_constant", staticmethod(_signed_constant)),
        mock.patch.object(TritonKernelOverrides, "neg", staticmethod(_signed_negation)),
        mock.patch.object(IndexPropagation, "propagate_sympy", _propagate_if_exact),
    ):
        yield
