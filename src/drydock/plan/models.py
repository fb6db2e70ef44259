"""The front end for models: exports each region of sizes, has Inductor schedule it, and gives a trace of the IR."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table

from drydock.capture.fake_gpu.modes import lifted
from drydock.capture.multiprocessors import count_reads
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.jit.tracing import tracing_launches
from drydock.jobs.recorder import Recorder
from drydock.jobs.request import CaptureRequest
from drydock.plan import ir
from drydock.plan.compile import Traced
from drydock.plan.export.dependent_launch import with_dependent_launches
from drydock.plan.export.environment import compiling, exporting, without_tf32
from drydock.plan.export.functional import functionalize
from drydock.plan.export.nodes import current_line, storages
from drydock.plan.export.recording import Recording, untraced
from drydock.plan.export.relations import Relations
from drydock.plan.export.replacing import replace_operators, without_complex
from drydock.plan.export.tensors import Declaration, ModelTensors
from drydock.plan.export.trace import Exported, export
from drydock.plan.export.values.objects import reachable_from
from drydock.plan.inductor.kernels import Kernels
from drydock.plan.inductor.lower import inductor_settings, scheduled
from drydock.plan.inductor.products.epilogues import quick_activations
from drydock.plan.inductor.schedule import Schedule, Tools
from drydock.plan.operators.numerics import VIEW_REPLACEMENTS
from drydock.plan.rewrites.order import FUNCTIONAL, TRACED, rewrite
from drydock.plan.solver import Solver
from drydock.plan.tracer.coverage import cover, over_budget, with_tight_bounds
from drydock.plan.tracer.example import Example
from drydock.plan.tracer.memory import Untraceable
from drydock.plan.tracer.run import SCALAR_KINDS
from drydock.plan.tracer.side_table import SideTable
from drydock.plan.tracer.symbols import Symbols, calling_location
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Applied, Expression, add, all_of, apply
from drydock.schema.function import Opcode

MODEL_BUDGET = 32  # regions, unless --budget is given: Inductor lowers the whole model for each
_TYPICAL_SIZE = 16  # Inductor chooses its blocks for this where the example's own size is 0 or 1
_MOST_PINNED = 3  # single sizes that get a region before the model is taken to need one for each


def _overlaps(signature: ir.Signature, buffers: list[ir.Buffer], written: set[int]) -> Iterator[ir.Rejection]:
    """Inductor takes its inputs to be apart, and may move a read past a write."""
    sizes = {buffer.input: buffer.size for buffer in buffers if buffer.input is not None and buffer.size != 0}
    for one, other in product(sorted(written & sizes.keys()), sizes):
        if other not in written or one < other:
            start, other_start = (Applied(Opcode.ADDRESS, index, 0) for index in (one, other))
            end, other_end = add(start, sizes[one]), add(other_start, sizes[other])
            pairs: list[tuple[Expression, Expression]] = [(0, start), (start, other_end), (other_start, end)]
            names = signature.inputs[one].name, signature.inputs[other].name
            yield ir.Rejection(
                all_of(apply(Opcode.LESS, *pair) for pair in pairs),
                f"{calling_location()}: it writes {names[0]}, which overlaps {names[1]}. Clone one of them first.",
            )


class _HostRead(DrydockError):
    pass


@dataclass
class _Region:
    symbols: Symbols
    recording: Recording
    point: ir.Point


class ModelTracer:
    def __init__(
        self,
        example: Example,
        declaration: Declaration,
        tools: Tools,
        recorder: Recorder,
        announce: Callable[[str], None],
    ) -> None:
        self.guards_by_location: dict[str, set[Expression]] = defaultdict(set)
        self.count_reads: dict[tuple[str, ...], bool] = {}
        self.budget = MODEL_BUDGET
        self._example, self._declaration, self._tools = example, declaration, tools
        self._recorder, self._announce = recorder, announce
        self._relations: Relations | None = None
        self._says_compiling = True
        self._pinned: dict[int, set[int]] = defaultdict(set)

    def trace(self, point: ir.Point, *, is_symbolic: bool) -> ir.Trace:
        """With plain sizes, it only finds whether the model raises."""
        signature = self._example.signature
        if refusal := self._relations and self._relations.refusal(point):
            return refusal
        if is_symbolic:
            self._announce(signature.sizes_text(point) if signature.dimensions else "")
        try:
            trace = self._trace_either_way(point, is_symbolic)
        except Exception:
            if point == signature.example or all(size or signature.is_float(at) for at, size in enumerate(point)):
                raise
            return self._refusal_of_empty(point)
        self._relations = self._relations or Relations(
            signature, self._example.inferred, trace, self._tools.declared_at
        )
        return self._relations.within(trace)

    def _refusal_of_empty(self, point: ir.Point) -> ir.Trace:
        """A Dim starts at 0 unless it says otherwise, and much of Inductor fails on an empty tensor."""
        signature = self._example.signature
        bounds = tuple(
            (one.least, one.most)
            if signature.is_float(at)
            else (size, size)
            if size < 2
            else (max(2, one.least), one.most)
            for at, (size, one) in enumerate(zip(point, signature.dimensions, strict=True))
        )
        raised = ir.Raised(*self._tools.declared_at, "the model cannot be built for an empty tensor")
        return ir.Trace(point, bounds, tuple(self._relations.equations if self._relations else ()), (), (), raised)

    def _trace_either_way(self, point: ir.Point, is_symbolic: bool) -> ir.Trace:
        """Libraries take other paths when they are told that torch is compiling. Most suit a plan, and some do not."""
        try:
            return self._trace_once(point, is_symbolic)
        except _HostRead as error:
            if point != self._example.signature.example or not self._says_compiling:
                raise
            self._says_compiling = False
            with suppress(DrydockError):
                if isinstance((trace := self._trace_once(point, is_symbolic)).outcome, ir.Returned):
                    return trace
            raise error

    def _trace_once(self, point: ir.Point, is_symbolic: bool) -> ir.Trace:
        def refuse(what: str, remedy: str) -> Any:
            if not recording.problems:  # else a size that depends on data is the cause, and has been noted
                recording.problems.add(current_line(), f"{what}. {remedy}")
            raise Untraceable

        symbols = Symbols(self._example.signature, point, is_symbolic, refuse)
        symbols.declare_ranges()
        recording = Recording(symbols, point, self._declaration, self._tools.side_table, self._recorder)
        memory, region = recording.steps.memory, _Region(symbols, recording, point)
        trace = None
        try:
            with compiling(symbols):
                trace = self._trace(region, is_symbolic)
        except Untraceable:
            pass
        except Exception:
            if not recording.problems:
                raise
        if recording.problems:
            raise _HostRead(recording.problems.error()) if recording.has_read_data else recording.problems.error()
        if memory.refusal or not trace:
            raise DrydockError(memory.refusal)
        return trace

    def _guarded(self, region: _Region, outcome: ir.Returned | ir.Raised) -> ir.Trace:
        located = region.symbols.guards()
        for guard, location in located:
            self.guards_by_location[location].add(guard)
        guards, rejections = tuple(guard for guard, _ in located), tuple(region.symbols.rejections.values())
        return ir.Trace(region.point, tuple(region.symbols.bounds), guards, (), (), outcome, rejections)

    def _check_not_pinned(self, trace: ir.Trace) -> None:
        """A model that uses a size as a constant would be lowered again and again, until the budget ran out."""
        dimensions = self._example.signature.dimensions
        for index, (least, most) in enumerate(with_tight_bounds(trace).bounds):
            self._pinned[index] |= {least} if 1 < least == most else set()
            if (
                len(self._pinned[index]) > _MOST_PINNED
                and dimensions[index].most - dimensions[index].least > self.budget
            ):
                raise over_budget(self.budget, self)

    def _trace(self, region: _Region, is_symbolic: bool) -> ir.Trace:
        recording, reads_before = region.recording, len(count_reads)
        with exporting(self._says_compiling), tracing_launches(self._tools.interceptor, recording.steps):
            exported = export(self._example, region.symbols, recording)
            self.count_reads |= {stack: False for stack, is_direct in count_reads[reads_before:] if is_direct}
            if isinstance(exported, ir.Raised):
                return self._guarded(region, exported)
            trace = self._guarded(region, ir.Returned(exported.spec, (), ()))
            if not is_symbolic:
                return trace
            self._check_not_pinned(trace)
            exported.module = without_complex(recording, exported.module, list(exported.inputs.values()))
            rewrite(exported.module, TRACED)
            with without_tf32(recording.exact):
                replace_operators(recording, exported.module)
        with untraced():
            recording.steps.settle(exported.module)
        with inductor_settings(recording.steps.opaque), without_tf32(recording.exact), torch._C._DisableAutocast():
            return self._lower(region, exported)

    def _lower(self, region: _Region, exported: Exported) -> ir.Trace:
        recording, inputs = region.recording, list(exported.inputs)
        functional = functionalize(
            recording,
            exported.module,
            list(exported.inputs.values()),
            quick_activations(select_decomp_table()) | VIEW_REPLACEMENTS,
        )
        sources = [
            *(ir.Buffer(0, input=one) for one in inputs),
            *(ir.Buffer(0, tensor=one) for one in functional.roots),
        ]
        rewrite(functional.module, FUNCTIONAL)
        with scheduled(functional.module, recording.problems) as graph:
            schedule = Schedule(graph, sources, recording.steps, self._tools)
            views = [schedule.view(node) for node in graph.graph_outputs]
            schedule.spoil_after_fault(views)
        if any(schedule.buffers[view.pointer.buffer].tensor is not None for view in views):
            raise DrydockError("Inductor put a result in one of the model's own tensors. Please report this.")
        written = [sources[at] for at in functional.written]
        launches = (launch for step in schedule.steps for choice in step for launch in choice)
        used = {schedule.buffers[pointer.buffer].tensor for launch in launches for pointer in launch.pointers}
        with untraced():
            for root in functional.roots:
                if root in used:
                    self._declaration.use(root, ir.Buffer(0, tensor=root) in written)
        tensors = iter(views)
        outputs = tuple(
            next(tensors)
            if isinstance(one, torch.Tensor)
            else ir.Scalar(SCALAR_KINDS[type(one)], region.symbols.expression(one))
            for one in exported.outputs.values()
        )
        trace = self._guarded(region, ir.Returned(exported.spec, tuple(exported.outputs), outputs))
        changed = {buffer.input for buffer in written if buffer.input is not None}
        # An input is traced at the start of its storage, so an offset that was not counted from its own needs it there.
        counted = set() if recording.has_read_offset else recording.counted_from_start
        checks: list[Any] = [(at, "storage_offset") for at, one in exported.inputs.items() if storages(one) & counted]
        checks += [(at, "version") for at in changed]
        trace = replace(
            trace,
            buffers=tuple(schedule.buffers),
            steps=tuple(schedule.steps),
            rejections=(*trace.rejections, *_overlaps(self._example.signature, schedule.buffers, changed)),
            checks=frozenset(self._example.check(*one) for one in checks),
        )
        only_read = set(sources) - set(written)
        unwritten = {
            at for at, one in enumerate(trace.buffers) if ir.Buffer(0, one.input, tensor=one.tensor) in only_read
        }
        return with_dependent_launches(trace, self._tools.side_table, unwritten)


class ModelFrontEnd:
    """One for the script, since its models share kernels and may share tensors."""

    def __init__(self, request: CaptureRequest, announce: Callable[[str], None]) -> None:
        self.tensors = ModelTensors()
        self._kernels = Kernels(request.folder)
        self._announce = announce

    def trace(
        self,
        name: str,
        weights: Any,
        example: Example,
        solver: Solver,
        budget: int | None,
        interceptor: Interceptor,
        recorder: Recorder,
    ) -> Traced:
        signature = example.signature
        with lifted():
            declaration = self.tensors.declare(name, example.fn, weights)
            for argument, value in example.fixed.items():
                if reachable_from([value]).tensors:
                    raise DrydockError(
                        f"{argument} is a {type(value).__name__} that holds tensors, which a call could not pass. Pass "
                        "them in a tuple, list, dict or dataclass, or let the function reach the object by itself."
                    )
        tools = Tools(self._kernels, interceptor, SideTable(nullcontext), declaration.report, current_line())
        tracer = ModelTracer(
            example,
            declaration,
            tools,
            recorder,
            lambda sizes: self._announce(f"Lowering {name} at {sizes}".removesuffix(" at ")),
        )
        tracer.budget = budget or MODEL_BUDGET
        wanted = [
            size if size > 1 or signature.is_float(index) else max(one.least, min(_TYPICAL_SIZE, one.most))
            for index, (size, one) in enumerate(zip(signature.example, signature.dimensions, strict=True))
        ]
        traces = cover(signature, tracer, solver, tracer.budget, lambda: solver.nearest(wanted))
        self._announce(f"Compiling {name}")
        return Traced(traces, tools.side_table.call_at, tracer.count_reads)
