"""Keeps every index within its tensor. Inductor only asserts that it is, and then uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import sympy
from torch._inductor.codegen.common import CSEProxy
from torch._inductor.codegen.triton import texpr
from torch._inductor.index_propagation import IndexPropagation, IndexPropVar

_stock_indirect: Any = CSEProxy.indirect_indexing
_stock_propagated: Any = IndexPropagation.indirect_indexing


def _clamped(proxy: Any, var: Any, size: Any, check: bool = True, wrap_neg: bool = True) -> Any:
    symbol, kernel, size = _stock_indirect(proxy, var, size, check, wrap_neg), proxy.kernel, sympy.sympify(size)
    index = kernel.cse.varname_map[symbol.name]
    if not check or (size.is_Number and index.bounds.lower >= 0 and index.bounds.upper < size):
        return symbol
    # A new variable, since lanes that are masked off here may hold any index, and use it elsewhere as a value.
    code = f"tl.maximum(tl.minimum({index}, {texpr(kernel.rename_indexing(size - 1))}), 0)"
    clamped = kernel.cse.generate(kernel.compute, code, dtype=index.dtype, shape=index.shape)
    clamped.update_on_args("clamp", (index,), {})
    return proxy.parent_handler.indirect_indexing(clamped, size, check)


def _propagated(handler: Any, index: Any, size: Any, check: bool = True, wrap_neg: bool = True) -> Any:
    """An index that Inductor has a formula for is used as it is, so that must be proved within bounds."""
    if check and isinstance(index, IndexPropVar) and index.is_symbolic:
        formula = sympy.sympify(index.value.expr)
        is_above = handler.statically_true(formula >= 0) or (wrap_neg and handler.statically_true(formula >= -size))
        if not (is_above and handler.statically_true(formula < size)):
            return handler.fallback("indirect_indexing", (index, size, check, wrap_neg), {}).value
    return _stock_propagated(handler, index, size, check, wrap_neg)


@contextmanager
def clamping_indices() -> Iterator[None]:
    with (
        mock.patch.object(CSEProxy, "indirect_indexing", _clamped),
        mock.patch.object(IndexPropagation, "indirect_indexing", _propagated),
    ):
        yield
