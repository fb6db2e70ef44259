"""Triton launches within a model, the user's and ours. Each becomes a node that Inductor does not look into."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import _disable_current_modes

from drydock.compiler.jit.calls import Call
from drydock.jobs.recorder import Recorder
from drydock.plan import ir
from drydock.plan.export.dependent_launch import as_it_will_likely_be
from drydock.plan.export.nodes import STEP, base_of, line_of, stacks_of
from drydock.plan.export.values import terms
from drydock.plan.passes.writes import written_names
from drydock.plan.stacks import located
from drydock.plan.tracer.listener import Listener
from drydock.plan.tracer.memory import Memory
from drydock.plan.tracer.pytree import tuple_like
from drydock.plan.tracer.side_table import SideTable
from drydock.plan.tracer.symbols import Symbols
from drydock.schema.tensors import is_descriptor


class GraphMemory(Memory):
    """Any storage that a kernel is given is a buffer, and Inductor says later where it lies."""

    def __init__(self, symbols: Symbols, traced: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__(symbols)
        self.traced = traced
        self.tensors: dict[int, torch.Tensor] = {}  # the last that was seen of each buffer

    def buffer_of(self, tensor: torch.Tensor) -> int:
        storage = self._storage_of(tensor)
        if storage._cdata not in self._numbers:
            self._storages.append(storage)
            self._numbers[storage._cdata] = len(self.buffers)
            self.buffers.append(ir.Buffer(self.symbols.expression(storage.nbytes())))
        self.tensors[self._numbers[storage._cdata]] = tensor
        return self._numbers[storage._cdata]


@dataclass
class OpaqueStep:
    step: ir.Step
    buffers: list[ir.Buffer]  # that its pointers number
    order: list[int] = field(default_factory=list)  # which of them each of the node's tensors is
    strides: list[tuple[Any, ...]] = field(default_factory=list)  # that each of those tensors must have


class Steps(Listener):
    memory: GraphMemory

    def __init__(self, memory: GraphMemory, point: ir.Point, side_table: SideTable, recorder: Recorder) -> None:
        super().__init__(memory, point, side_table, recorder)
        self.point = point
        self.opaque: list[OpaqueStep] = []
        self._numbers: dict[ir.Step, int] = {}
        self._known: dict[object, set[str] | None] = {}  # the arguments that each form of launch writes

    def _traced(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple_like(value, list(map(self._traced, value)))
        if is_descriptor(value):
            value = copy.copy(value)
            value.base = self._traced(value.base)
        return self.memory.traced(value) if isinstance(value, torch.Tensor) else value

    def launch(self, call: Call, grid: Any, is_warmup: bool) -> object:
        values = {name: self._traced(value) for name, value in call.values.items()}
        return super().launch(as_it_will_likely_be(replace(call, values=values)), grid, is_warmup)

    def add_step(self, step: ir.Step) -> None:
        if all(0 in launch.grid for choice in step for launch in choice):
            return
        buffers = list(dict.fromkeys(one.buffer for choice in step for launch in choice for one in launch.pointers))
        # Outside the graph a step is only compared with others, so equal ones must get one number.
        given = {buffer: at for at, buffer in enumerate(buffers)}
        step = tuple(
            tuple(launch.with_pointers(lambda one: replace(one, buffer=given[one.buffer])) for launch in choice)
            for choice in step
        )
        number = self._numbers.setdefault(step, len(self._numbers))
        opaque = OpaqueStep(step, [self.memory.buffers[buffer] for buffer in buffers])
        read, written = [], [self.memory.tensors[buffer] for buffer in buffers]
        if get_proxy_mode():
            number = len(self.opaque)
            self.opaque.append(opaque)
        else:
            self._launch_count -= len(step[0])
        if terms.is_recording():  # a table that a kernel only reads is the same in the next call
            with torch._C.DisableTorchFunction(), _disable_current_modes():
                changed = self._written_buffers(opaque)
            read, written = written, [written[at] for at in sorted(changed)]
        STEP(read, written, number)

    def _call(self, launch: ir.Launch, opaque: OpaqueStep) -> Call:
        return self._side_table.call_at(launch, tuple(opaque.buffers), self._point)

    def _written_buffers(self, opaque: OpaqueStep) -> set[int]:
        """As the first config that compiles shows. If none does, all count, and the passes report it."""
        known = self._known
        for choice in opaque.step:
            for launch in choice:
                if launch.form not in known:
                    variant = self._recorder.variant_of(call := self._call(launch, opaque))
                    known[launch.form] = written_names(call.function.arg_names, variant) if variant else None
            if all(known[launch.form] is not None for launch in choice):
                given = (one for launch in choice for one in launch.arguments if one.name in (known[launch.form] or ()))
                return {leaf.buffer for leaf in ir.leaves(one.operand for one in given) if isinstance(leaf, ir.Pointer)}
        return set(range(len(opaque.buffers)))

    def settle(self, module: GraphModule) -> None:
        """Give each step whole storages, since a kernel may reach past a view, and say which of them it writes."""
        nodes: list[Any] = module.graph.find_nodes(op="call_function", target=STEP)
        steps = [self.opaque[node.args[2]] for node in nodes]
        for pair in {launch.form: (launch, one) for one in steps for launch in one.step[0]}.values():
            self._recorder.begin(self._call(*pair))
        for node, opaque in zip(nodes, steps, strict=True):
            bases, written = list(map(base_of, node.args[1])), sorted(self._written_buffers(opaque))
            read = [at for at in range(len(bases)) if at not in written]
            if line := line_of(node):  # our own kernels are launched later, when no frame of the user's is left
                opaque.step = located(opaque.step, line, stacks_of([line]))
            opaque.order = [*read, *written]
            opaque.strides = [bases[at].meta["val"].stride() for at in opaque.order]
            node.args = ([bases[at] for at in read], [bases[at] for at in written], node.args[2])
