"""Lowers traces to the plan that a bundle stores: buffers become memories and offsets, and expressions registers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drydock.compiler.stages.locations import package_relative
from drydock.plan import ir
from drydock.plan.passes.memory import MemoryPlan
from drydock.plan.stacks import stored_stacks
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Emitter, Expression, add
from drydock.schema.function import IOFlag, IOSpec, Launch, Operand, Plan, Region, Temporary, ValueKind


class _RegionWriter:
    def __init__(self, trace: ir.Trace, memory: MemoryPlan, input_count: int) -> None:
        self._input_count = input_count
        self._trace = trace
        self._memory = memory
        self._emitter = Emitter(len(trace.bounds))

    def _registers(self, expressions: Sequence[Expression]) -> tuple[int, ...]:
        return tuple(map(self._emitter.register, expressions))

    def _operand(self, operand: ir.Operand) -> Operand:
        if isinstance(operand, ir.Pointer):
            memory, start = self._memory.allocations[operand.buffer]
            offset, size = self._registers((add(start, operand.offset), self._trace.buffers[operand.buffer].size))
            return Operand(ValueKind.POINTER, register=offset, dtype=operand.dtype, memory=memory, size=size)
        if isinstance(operand, ir.Scalar):
            return Operand(operand.kind, register=self._emitter.register(operand.expression))
        if isinstance(operand, ir.Descriptor):
            sizes = (
                ir.Scalar(ValueKind.INT, size) for size in (*operand.shape, *operand.strides, *operand.block_shape)
            )
            items = (self._operand(operand.base), *map(self._operand, sizes))
            return Operand(ValueKind.DESCRIPTOR, items=items, flags=operand.flags, layout=operand.layout)
        if isinstance(operand, ir.Tuple):
            return Operand(ValueKind.TUPLE, items=tuple(map(self._operand, operand.items)), fields=operand.fields)
        return Operand(ValueKind.CONSTANT, operand)

    def _launch(self, launch: ir.Launch) -> Launch:
        x, y, z = self._registers(launch.grid)
        operands = tuple(self._operand(argument.operand) for argument in launch.arguments)
        return Launch(launch.kernel, operands, launch.options, (x, y, z), launch.location, stored_stacks(launch.stacks))

    def _output(self, output: ir.View | ir.Scalar) -> IOSpec:
        if isinstance(output, ir.Scalar):
            return IOSpec(output.kind, offset=self._emitter.register(output.expression))
        data = self._operand(output.pointer)
        layout = (self._registers(output.shape), self._registers(output.strides))
        return IOSpec(ValueKind.TENSOR, data.dtype, *layout, memory=data.memory, offset=data.register, size=data.size)

    def region(self) -> Region:
        trace, outcome = self._trace, self._trace.outcome
        for guard in trace.guards:
            self._emitter.require(guard)
        if isinstance(outcome, ir.Raised) or not all(trace.steps):
            rejection = (
                f"{package_relative(outcome.path)}:{outcome.line}: {outcome.summary}"
                if isinstance(outcome, ir.Raised)
                else "a kernel of it does not compile for them, or fit the GPU"
            )
            return Region(trace.bounds, tuple(self._emitter.operations), rejection=rejection)
        steps = tuple(tuple(tuple(map(self._launch, choice)) for choice in step) for step in trace.steps)
        outputs, workspace = tuple(map(self._output, outcome.outputs)), self._emitter.register(self._memory.workspace)
        temporaries = tuple(self._temporaries(self._input_count + len(outputs)))
        return Region(trace.bounds, tuple(self._emitter.operations), steps, outputs, workspace, "", temporaries)

    def _temporaries(self, workspace: int) -> Iterator[Temporary]:
        uses: dict[int, list[int]] = defaultdict(list)
        for at, step in enumerate(self._trace.steps):
            for buffer in dict.fromkeys(one.buffer for choice in step for launch in choice for one in launch.pointers):
                uses[buffer].append(at)
        for buffer, steps in uses.items():
            memory, start = self._memory.allocations[buffer]
            if memory == workspace:
                offset, size = self._registers((start, self._trace.buffers[buffer].size))
                yield Temporary(offset, size, steps[0], steps[-1])


def _rejecting_region(trace: ir.Trace, rejection: ir.Rejection) -> Region:
    emitter = Emitter(len(trace.bounds))
    for truth in (*trace.guards, rejection.condition):
        emitter.require(truth)
    return Region(trace.bounds, tuple(emitter.operations), rejection=rejection.reason)


def _merge_neighbours(regions: Sequence[Region]) -> list[Region]:
    """Regions that do the same work become one where their bounds touch."""
    by_work: dict[Region, list[ir.Bounds]] = {}
    for region in regions:
        by_work.setdefault(replace(region, bounds=()), []).append(region.bounds)
    merged = []
    for work, boxes in by_work.items():
        for axis in range(len(boxes[0])):
            rows: list[ir.Bounds] = []
            for box in sorted(boxes, key=lambda box: (box[:axis], box[axis + 1 :], box[axis])):
                last = rows[-1] if rows else None
                if (
                    last
                    and last[axis][1] + 1 == box[axis][0]
                    and (last[:axis], last[axis + 1 :]) == (box[:axis], box[axis + 1 :])
                ):
                    rows[-1] = (*box[:axis], (last[axis][0], box[axis][1]), *box[axis + 1 :])
                else:
                    rows.append(box)
            boxes = rows
        merged += [replace(work, bounds=box) for box in boxes]
    return sorted(merged, key=lambda region: region.bounds)


def lower(signature: ir.Signature, traces: Sequence[ir.Trace], memories: Sequence[MemoryPlan], target: str) -> Plan:
    """`memories` has the memory plan of each trace."""
    aligned = {buffer.input for trace in traces for buffer in trace.buffers if buffer.is_taken_as_aligned}
    emitter = Emitter(len(signature.dimensions))

    def input_spec(index: int, given: ir.Input) -> IOSpec:
        shape, strides = (tuple(map(emitter.register, sizes)) for sizes in (given.shape, given.strides))
        if given.kind != ValueKind.TENSOR:
            return IOSpec(given.kind, offset=shape[0])
        return IOSpec(ValueKind.TENSOR, given.dtype, shape, strides, IOFlag(IOFlag.ALIGNED * (index in aligned)))

    try:
        pairs = zip(traces, memories, strict=True)
        regions = [_RegionWriter(trace, memory, len(signature.inputs)).region() for trace, memory in pairs]
        # These lie within the others, and so must be tried first.
        rejecting = [
            _rejecting_region(trace, rejection)
            for trace, region in zip(traces, regions, strict=True)
            if not region.rejection
            for rejection in trace.rejections
        ]
        inputs = tuple(input_spec(index, given) for index, given in enumerate(signature.inputs))
    except OverflowError as error:
        raise DrydockError(f"it computes with {error}, which does not fit 64 bits.") from None
    merged = (*_merge_neighbours(rejecting), *_merge_neighbours(regions))
    return Plan(target, signature.dimensions, tuple(emitter.operations), inputs, merged, example=signature.example)
