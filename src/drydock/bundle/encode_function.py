"""Encodes one function as the block of tables that the runtime reads in place."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from drydock import _native
from drydock.bundle import limits, records
from drydock.bundle.blocks import BlockWriter, backend_and_capability, tuple_of, within_limit
from drydock.bundle.records import FunctionTable as Table
from drydock.bundle.records import VariantFlag
from drydock.schema.dtypes import DTYPES
from drydock.schema.function import (
    MAX_RANK,
    Function,
    IOSpec,
    Launch,
    Opcode,
    Operand,
    Operation,
    Plan,
    Region,
    Step,
    TreeSpec,
    ValueKind,
)
from drydock.schema.values import OMITTED, Kind, Value


def _depth(spec: TreeSpec) -> int:
    return 0 if spec.kind in ("port", "fixed") else 1 + max(map(_depth, spec.items), default=0)


def _launches_with_flags(steps: Sequence[Step]) -> Iterator[tuple[Launch, int]]:
    for step in steps:
        for choices_left, choice in zip(reversed(range(len(step))), step, strict=True):
            yield from ((launch, 0) for launch in choice[:-1])
            yield choice[-1], records.ENDS_CHOICE | (0 if choices_left else records.ENDS_STEP)


class _Encoder(BlockWriter):
    def __init__(self, function: Function) -> None:
        super().__init__(f"function {function.name}", len(Table))
        self._max_registers = _native.MAX_MODEL_REGISTERS if function.model else _native.MAX_REGISTERS
        self._max_launches = _native.MAX_MODEL_LAUNCHES if function.model else _native.MAX_LAUNCHES

    def span(self, table: Table, rows: Sequence[bytes]) -> tuple[int, int]:
        return self.append(table, rows), len(rows)

    def io_row(self, spec: IOSpec) -> bytes:
        self.limit(len(spec.shape), MAX_RANK, "dimensions in one tensor")
        padding = (0,) * (MAX_RANK - len(spec.shape))
        head = (spec.kind, DTYPES.index(spec.dtype), len(spec.shape), spec.flags, spec.memory, spec.offset, spec.size)
        return records.IO_SPEC.pack(*head, *spec.shape, *padding, *spec.strides, *padding)

    def operations(self, plan: Plan, operations: Sequence[Operation]) -> tuple[int, int]:
        self.limit(len(plan.dimensions) + len(operations), self._max_registers, "operations on one path")
        rows = [records.OPERATION.pack(one.code, one.left, one.right, one.constant) for one in operations]
        return self.span(Table.OPERATIONS, rows)

    def operand_rows(self, operand: Operand, depth: int = 0) -> list[bytes]:
        if operand.kind == ValueKind.TUPLE:
            self.limit(depth + 1, _native.MAX_NESTING, "levels of tuples")
        extra = operand.fields
        if operand.kind == ValueKind.CONSTANT:
            extra = self.value(operand.value)
        elif operand.kind == ValueKind.DESCRIPTOR:
            rank = len(operand.items) // 3  # the base, then its shape, strides and block
            self.limit(rank, records.DESCRIPTOR_RANK, "dimensions in one descriptor")
            extra = self.strings.add(operand.layout)
        head = (operand.kind, DTYPES.index(operand.dtype), len(operand.items), operand.memory)
        row = records.OPERAND.pack(*head, operand.register, operand.size, operand.flags, extra)
        return [row, *(inner for item in operand.items for inner in self.operand_rows(item, depth + 1))]

    def launch_row(self, launch: Launch, flags: int) -> bytes:
        operands = [row for operand in launch.operands for row in self.operand_rows(operand)]
        self.limit(len(operands), _native.MAX_GUARDS, "arguments and items in one launch")
        self.limit(len(launch.options), _native.MAX_OPTIONS, "options in one launch")
        descriptors = sum(row[0] == ValueKind.DESCRIPTOR for row in operands)
        self.limit(descriptors, _native.MAX_DESCRIPTORS, "descriptors in one launch")
        callee = self.run(Table.CALLEES, [records.CALLEE.pack(self.strings.add(launch.kernel))])
        options = [item for name, value in launch.options for item in (Value(Kind.STRING, text=name), value)]
        references = (
            *self.span(Table.OPERANDS, operands),
            self.value(tuple_of(options)),
            self.strings.add(launch.location),
        )
        return records.LAUNCH.pack(callee, *references, *launch.grid, len(launch.operands), flags)

    def region_row(self, plan: Plan, region: Region) -> bytes:
        launches = [self.launch_row(launch, flags) for launch, flags in _launches_with_flags(region.steps)]
        self.limit(len(launches), self._max_launches, "launches on one path")
        return records.REGION.pack(
            *self.span(Table.BOUNDS, [records.BOUND.pack(*bound) for bound in region.bounds]),
            *self.operations(plan, region.operations),
            *self.span(Table.LAUNCHES, launches),
            *self.span(Table.IO_SPECS, list(map(self.io_row, region.outputs))),
            region.workspace,
            self.strings.add(region.rejection),
        )

    def plan_row(self, plan: Plan) -> bytes:
        dimensions = [
            records.DIMENSION.pack(
                self.strings.add(one.name), one.input, one.axis, one.least, one.most, one.scale, one.shift
            )
            for one in plan.dimensions
        ]
        return records.PLAN.pack(
            self.strings.add(plan.target),
            *backend_and_capability(plan.target),
            VariantFlag.ARCH_SPECIFIC * plan.arch_specific,
            plan.multiprocessors,
            *self.span(Table.DIMENSIONS, dimensions),
            *self.span(Table.IO_SPECS, list(map(self.io_row, plan.inputs))),
            *self.operations(plan, plan.operations),
            *self.span(Table.REGIONS, [self.region_row(plan, region) for region in plan.regions]),
        )


def check_signature(name: str, io_count: int, dimension_count: int, specs: Sequence[TreeSpec]) -> None:
    """A build calls this too, before it compiles a function's kernels."""
    owner = f"function {name}"
    within_limit(owner, io_count, _native.MAX_IO_SPECS, "inputs and outputs")
    within_limit(owner, dimension_count, _native.MAX_DIMENSIONS, "dynamic dimensions")
    within_limit(owner, max(map(_depth, specs), default=0), _native.MAX_NESTING, "levels of tuples, lists and dicts")


def encode_function(function: Function, model_position: int = 0) -> bytes:
    encoder = _Encoder(function)
    dimension_count = max((len(plan.dimensions) for plan in function.plans), default=0)
    io_count = len(function.inputs) + len(function.outputs)
    check_signature(function.name, io_count, dimension_count, (*function.parameters.items, function.result))
    encoder.limit(sum(len(plan.regions) for plan in function.plans), _native.MAX_REGIONS, "regions")
    for name in (*function.inputs, *function.outputs, "the workspace"):
        encoder.append(Table.MEMORIES, [records.ARGUMENT.pack(encoder.strings.add(name), 0, encoder.value(OMITTED), 0)])
    specs = [dataclasses.astuple(spec) for spec in (function.parameters, function.result)]
    signature = json.dumps([*specs, function.positional, function.doc], separators=(",", ":"))
    encoder.limit(len(signature), limits.MAX_JSON_BYTES, "bytes of parameters and docstring")
    python = encoder.strings.add(signature)
    encoder.append(Table.HEAD, [records.HEAD.pack(len(function.inputs), len(function.outputs), python)])
    encoder.append(Table.PLANS, [encoder.plan_row(plan) for plan in function.plans])
    opcodes = {one.code for plan in function.plans for region in plan.regions for one in region.operations}
    if function.required or function.input_checks or Opcode.ADDRESS in opcodes:
        checks = json.dumps([function.required, function.input_checks], separators=(",", ":"))
        encoder.limit(len(checks), limits.MAX_JSON_BYTES, "bytes of checks")
        encoder.append(Table.CHECKS, [records.CALLEE.pack(encoder.strings.add(checks))])
    if function.model:
        encoder.append(Table.MODEL, [records.CALLEE.pack(model_position)])
    else:  # a runtime that lacks these tables can still run a function that needs neither
        del encoder.rows[Table.MODEL if encoder.rows[Table.CHECKS] else Table.CHECKS :]
    return encoder.block()
