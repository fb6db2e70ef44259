"""Puts back the copies that a write in place needs.

Inductor drops each copy that changes no value, and then writes in place wherever no later node reads the old values.
It does not ask whether the writer itself reads them, as in `x[1:] = x[:-1].clone()`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch._inductor import ir as inductor_ir
from torch._inductor import lowering
from torch._inductor.dependencies import MemoryDep
from torch._inductor.scheduler import Scheduler
from torch.fx import Graph, Node, map_arg

from drydock.plan.export.nodes import STEP, aten, base_of

_FUNCTIONAL_STEP = torch.ops.higher_order.auto_functionalized_v2
_VIEW_SCATTERS = (aten.select_scatter, aten.slice_scatter, aten.diagonal_scatter, aten.as_strided_scatter)
_PUTS = (aten.index_put_.default, torch.ops.prims._unsafe_index_put_.default)
_name_of: Any = inductor_ir.try_get_name
_stock_can_fuse: Any = Scheduler.can_fuse


def stored_copy(tensor: Any) -> Any:
    """The target of a node that no pass knows, and its own lowering."""
    copy = lowering.clone(tensor)
    copy.realize()
    return copy


def _copy_before(user: Node, source: Node, target: Callable[..., Any] = stored_copy) -> Node:
    with user.graph.inserting_before(user):
        copy = user.graph.call_function(target, (source,))
    copy.meta = {"val": source.meta["val"].clone(), "stack_trace": source.meta.get("stack_trace")}
    return copy


def _apart(user: Node, arguments: Any, written: Iterable[Node]) -> Any:
    bases = set(map(base_of, written))
    return map_arg(arguments, lambda one: _copy_before(user, one) if base_of(one) in bases else one)


def result_bases(graph: Graph) -> list[Node]:
    return list(map(base_of, graph.output_node().args[0]))  # type: ignore[arg-type]


def restore_copies(graph: Graph, bases: list[Node]) -> None:
    """For the graph while it is still functional. `bases` are those of its results before any pass."""
    for node in list(graph.nodes):
        if node.target is _FUNCTIONAL_STEP:
            node.update_kwarg("read", _apart(node, node.kwargs["read"], node.kwargs["_all_bases"]))
        elif getattr(node.target, "overloadpacket", None) in _VIEW_SCATTERS:
            node.update_arg(1, _apart(node, node.args[1], node.args[:1]))
    finals: list[Any] = graph.find_nodes(op="call_function", target=aten.copy_.default)
    written, output = {node.args[0] for node in finals}, graph.output_node()
    for node in finals:
        if node.args[1] is not node.args[0] and base_of(node.args[1]) in written:
            node.update_arg(1, _copy_before(finals[0], node.args[1]))
    # A result shares memory only with what it did in the model.
    owners = {one: one for one in graph.find_nodes(op="placeholder")}
    returned: Any = output.args[0]
    results = [
        one if owners.setdefault(base_of(one), base) is base else _copy_before([*finals, output][0], one)
        for one, base in zip(returned, bases, strict=True)
    ]
    output.args = (results,)


def separate_joins(graph: Graph) -> None:
    """For the graph once it writes in place. Inductor computes the parts of a `cat` within its result."""
    written = set()
    for node in graph.nodes:
        if node.target is STEP or node.target is aten.copy_.default or node.target in _PUTS:
            map_arg(node.args[node.target is STEP], lambda one: written.add(base_of(one)))
    for node in graph.find_nodes(op="call_function", target=aten.cat.default):
        parts = [
            _copy_before(node, part, aten.clone.default) if {node, base_of(part)} & written else part
            for part in node.args[0]
        ]
        node.update_arg(0, parts)


def _elements(access: MemoryDep) -> tuple[Any, ...]:
    merged = access.normalize()
    return merged.index, merged.size


def _overwrites_elsewhere(scheduler: Any, writer: Any, reader: Any) -> bool:
    """Would one program of a kernel write an element whose old value another program reads?"""
    real = scheduler.mutation_real_name
    return any(
        real.get(read.name, read.name) == real[write.name] and _elements(read) != _elements(write)
        for write in writer.read_writes.writes
        if write.name in real and isinstance(write, MemoryDep)
        for read in reader.read_writes.reads
        if read.name != write.name and isinstance(read, MemoryDep)
    )


def _can_fuse(scheduler: Any, one: Any, other: Any, *args: Any, **kwargs: Any) -> bool:
    """Inductor asks this too, but before it reorders the loops, and so fuses `x.copy_(x.t() * 2)`."""
    return _stock_can_fuse(scheduler, one, other, *args, **kwargs) and not any(
        _overwrites_elsewhere(scheduler, *pair) for pair in ((one, other), (other, one))
    )


@contextmanager
def reading_before_writing() -> Iterator[None]:
    def reading_first(stock: Callable[..., Any]) -> Any:
        def put(target: Any, indices: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
            def apart(one: Any) -> Any:
                reads = {_name_of(one), *one.get_read_names()} if one is not None else ()
                return stored_copy(one) if name in reads else one

            target.realize()
            name = _name_of(target)
            return stock(target, list(map(apart, indices)), apart(values), *args, **kwargs)

        return put

    own = {stored_copy: stored_copy} | {put: reading_first(lowering.lowerings[put]) for put in _PUTS}
    with mock.patch.dict(lowering.lowerings, own), mock.patch.object(Scheduler, "can_fuse", _can_fuse):
        yield
