"""Fuses pointwise work into the product before it across views and permutes, and makes activations cheap there."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import sympy
import torch
from torch import Tensor
from torch._inductor import config
from torch._inductor.choices import InductorChoices
from torch._inductor.dependencies import MemoryDep
from torch._inductor.scheduler import Scheduler, SchedulerNode
from torch._inductor.virtualized import V

from drydock.plan.export.nodes import aten
from drydock.plan.inductor.products.template import Product, product_in
from drydock.plan.operators.tiling import HALVES
from drydock.plan.passes.switches import is_on

# From the highest power down, a fit to log2 of the normal distribution's tail. GELU then errs by less than 1.3e-5.
_TAIL = (-3.2315348e-4, 5.9347069e-3, -4.8907187e-2, -0.46274474, -1.1500944, -1.0)
_stock_can_fuse: Any = InductorChoices.can_fuse
_stock_matches: Any = Scheduler.fusable_read_and_write


def _dense_order(access: MemoryDep) -> list[int] | None:
    """The order of loops in which the access runs through its buffer from the start, an element at a time."""
    order: list[int] = []
    index, reach = sympy.expand(access.index), sympy.Integer(1)
    axes = {at: (index.coeff(name), name) for at, name in enumerate(access.var_names)}
    while found := [at for at, (stride, _) in axes.items() if stride == reach]:
        order.insert(0, found[0])
        index -= reach * axes.pop(found[0])[1]
        reach = sympy.expand(reach * access.size[found[0]])
    return order if not axes and sympy.expand(index) == 0 else None


def _in_products_order(nodes: Sequence[Any]) -> Sequence[Any]:
    """Inductor fuses only loops that run in one order, and never reorders them for a template."""
    dense: set[str] = set()
    for node in nodes:
        if product_in(node):
            dense |= set(node.get_buffer_names())
        elif type(node) is SchedulerNode and not node.is_reduction() and not node.is_template():
            loops = tuple(node.get_ranges()[0])
            reads = (one for one in node.read_writes.reads if isinstance(one, MemoryDep) and one.name in dense)
            if order := next(filter(None, (_dense_order(one) for one in reads if one.size == loops)), None):
                if order != sorted(order):
                    node.apply_new_loop_order(order)
                writes = (one for one in node.read_writes.writes if isinstance(one, MemoryDep))
                dense |= {one.name for one in writes if _dense_order(one) == sorted(order)}
    return nodes


def _can_fuse(scheduler: Any, first: Any, second: Any, shared_bytes: int) -> bool:
    """Inductor sees no shared data where the shapes differ. Whether the fusion is right, it checks afterwards."""
    if product_in(first) and any(one.name in first.get_buffer_names() for one in second.read_writes.reads):
        return len(first.get_nodes()) + len(second.get_nodes()) <= config.max_fusion_size
    return bool(_stock_can_fuse(scheduler, first, second, shared_bytes))


def _matches(scheduler: Any, read: Any, write: Any, *args: Any, **kwargs: Any) -> bool:
    """Inductor compares the forms of the sizes, which differ for a product's rows and a view of them."""
    if (
        isinstance(read, MemoryDep)
        and read.name == write.name
        and isinstance(V.graph.try_get_buffer(read.name), Product)
    ):
        is_whole = sympy.expand(math.prod(read.size) - math.prod(write.size)) == 0
        if is_whole and _dense_order(read) == list(range(len(read.size))):
            return True
    return bool(_stock_matches(scheduler, read, write, *args, **kwargs))


@contextmanager
def fusing_epilogues() -> Iterator[None]:
    if not is_on("fused_epilogues"):
        yield
        return
    with (
        config.patch(_pre_fusion_custom_pass=_in_products_order),
        mock.patch.object(InductorChoices, "can_fuse", staticmethod(_can_fuse)),
        mock.patch.object(Scheduler, "fusable_read_and_write", _matches),
    ):
        yield


def _silu(x: Tensor) -> Tensor:
    return x * x.sigmoid()


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * (x * (1.5957691216057308 + 0.07135481627260025 * (x * x))).sigmoid()
    size, power = x.abs(), _TAIL[0]
    for coefficient in _TAIL[1:]:
        power = power * size + coefficient  # type: ignore[assignment]
    tail = torch.exp2(power)  # type: ignore[arg-type]
    return x * torch.where(x > 0, 1 - tail, tail)


def quick_activations(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    """The tensor cores idle during an epilogue, and a result of 16 bits needs no exact division, `erf` or `tanh`."""

    def quick(stock: Callable[..., Any], own: Callable[..., Tensor]) -> Callable[..., Any]:
        return lambda x, *args, **kwargs: (
            own(x.float(), *args, **kwargs).to(x.dtype) if x.dtype in HALVES else stock(x, *args, **kwargs)
        )

    own: dict[Any, Any] = {aten.silu.default: _silu, aten.gelu.default: _gelu} if is_on("fused_epilogues") else {}
    return {**decompositions, **{target: quick(decompositions[target], own[target]) for target in own}}
