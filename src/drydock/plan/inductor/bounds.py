"""Keeps every index within its tensor. Inductor only asserts that it is, and then uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import sympy
from torch._inductor.codegen.common import CSEProxy
from torch._inductor.codegen.triton import TritonKernel, texpr
from torch._inductor.index_propagation import IndexPropagation, IndexPropVar

from drydock.schema.errors import DrydockError

_stock_indirect: Any = CSEProxy.indirect_indexing
_stock_check: Any = TritonKernel.check_bounds
_stock_propagated: Any = IndexPropagation.indirect_indexing


def _clamped(proxy: Any, var: Any, size: Any, check: bool = True, wrap_neg: bool = True) -> Any:
    kernel, size, plain = proxy.kernel, sympy.sympify(size), proxy.parent_handler.indirect_indexing
    # Older releases narrow the bounds of an index as if it were wrapped, even if it is not.
    symbol = _stock_indirect(proxy, var, size, False) if wrap_neg else plain(var, size, False)
    index = kernel.cse.varname_map[symbol.name]
    is_above, is_below = index.bounds.lower >= 0, size.is_Number and index.bounds.upper < size
    if not check or (is_above and is_below):
        return symbol
    _stock_check(kernel, symbol, size, not is_above, not is_below)
    # A new variable, since lanes that are masked off here may hold any index, and use it elsewhere as a value.
    code = f"tl.maximum(tl.minimum({index}, {texpr(kernel.rename_indexing(size - 1))}), 0)"
    clamped = kernel.cse.generate(kernel.compute, code, dtype=index.dtype, shape=index.shape)
    clamped.update_on_args("clamp", (index,), {})
    return plain(clamped, size, check)


def _refuse_unclamped(_kernel: Any, _index: Any, _size: Any, lower: bool, upper: bool) -> None:
    if lower or upper:
        raise DrydockError("Inductor checks an index in a way that Drydock cannot clamp. Please report this.")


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
        mock.patch.object(TritonKernel, "check_bounds", _refuse_unclamped),
    ):
        yield
