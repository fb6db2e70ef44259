"""Decodes a function's tables into the schema."""

import json
from collections.abc import Iterator, Sequence
from struct import Struct
from typing import Any, get_args

from drydock import _native
from drydock.bundle import records
from drydock.bundle.blocks import BlockReader, dtype_numbered
from drydock.bundle.limits import MAX_JSON_BYTES, Budget
from drydock.bundle.records import FunctionTable as Table
from drydock.bundle.records import VariantFlag
from drydock.schema.function import (
    MAX_RANK,
    Dimension,
    Function,
    IOFlag,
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
from drydock.schema.input_checks import InputCheck, Question

_SHORT_NAME = 200  # views cut formulas to about this length, so a shorter name costs nothing extra


def _tree_spec(found: Any, depth: int) -> TreeSpec:
    match found:
        case ["port" | "fixed" as kind, str(text), [], []]:
            return TreeSpec(kind, text)
        case ["tuple" | "list" | "dict" | "record" as kind, "", list(items), list(keys)] if (
            depth <= _native.MAX_NESTING
            and all(isinstance(key, str) for key in keys)
            and (len(set(keys)) == len(keys) == len(items) or (kind in ("tuple", "list") and not keys))
        ):
            return TreeSpec(kind, "", tuple(_tree_spec(item, depth + 1) for item in items), tuple(keys))
    raise ValueError(found)


def _check_result(spec: TreeSpec) -> None:
    """A constant in a result must be the JSON of None or of a string."""
    if spec.kind == "fixed" and spec.text != "null":
        if not spec.text.startswith('"'):
            raise ValueError(spec.text)
        json.loads(spec.text)
    for item in spec.items:
        _check_result(item)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if len(text) <= MAX_JSON_BYTES else None
    except RecursionError:
        return None


def _input_check(found: Any, input_count: int) -> InputCheck:
    match found:
        case [int(index), question, str(name), str(answer)] if 0 <= index < input_count and question in get_args(
            Question
        ):
            return InputCheck(index, question, name, answer)
    raise ValueError(found)


def _checks(text: str, parameters: TreeSpec) -> tuple[tuple[str, ...], tuple[InputCheck, ...]]:
    match _parsed(text):
        case [list(required), list(checks)] if {*map(repr, required)} <= {*map(repr, parameters.keys)}:
            count = parameters.leaf_count
            return tuple(required), tuple(_input_check(found, count) for found in checks)
    raise ValueError(text)


def _signature(text: str) -> tuple[TreeSpec, int, TreeSpec, str]:
    """The runtime does not read the Python signature, so it is checked here."""
    match _parsed(text):
        case [["dict", _, list(items), _] as parameters, result, int(positional), str(doc)] if (
            0 <= positional <= len(items)
        ):
            # Format 1 allows a result one level more than the writer does, and such bundles must keep opening.
            return _tree_spec(parameters, 0), positional, _tree_spec(result, 0), doc
    raise ValueError(text)


class FunctionDecoder(BlockReader):
    def __init__(self, tables: Sequence[bytes], budget: Budget, with_regions: bool) -> None:
        super().__init__(tables, budget)
        self._with_regions = with_regions
        self._callees = [self._string(name) for (name,) in records.CALLEE.iter_unpack(tables[Table.CALLEES])]

    def function(self, name: str, origin: str) -> Function:
        """Raises ValueError if the part that only Python reads is malformed."""
        input_count, output_count, python = records.HEAD.unpack(self._tables[Table.HEAD])
        names = tuple(self._string(row[0]) for row in records.ARGUMENT.iter_unpack(self._tables[Table.MEMORIES]))
        parameters, positional, result, doc = _signature(self._string(python))
        if (parameters.leaf_count, result.leaf_count) != (input_count, output_count):
            raise ValueError(python)
        _check_result(result)
        self._charge_for_names(name, origin, *names, *self._callees)
        plans = tuple(map(self._plan, records.PLAN.iter_unpack(self._tables[Table.PLANS])))
        texts = [self._string(offset) for (offset,) in records.CALLEE.iter_unpack(self._tables[Table.CHECKS])]
        required, checks = _checks(texts[0], parameters) if texts else ((), ())
        inputs, outputs = names[:input_count], names[input_count:-1]
        return Function(name, origin, inputs, outputs, parameters, positional, result, plans, doc, required, checks)

    @property
    def model_position(self) -> int | None:
        return next((position for (position,) in records.CALLEE.iter_unpack(self._tables[Table.MODEL])), None)

    def _charge_for_names(self, *names: str) -> None:
        """A view may print a name for each register or memory that a record refers to, and each takes two bytes."""
        dimensions = [self._string(row[0]) for row in records.DIMENSION.iter_unpack(self._tables[Table.DIMENSIONS])]
        users = sum(map(len, self._tables[Table.PLANS :])) // 2 if self._with_regions else 0
        self._budget.spend(users * max(max(map(len, (*names, *dimensions))) - _SHORT_NAME, 0))

    def _rows(self, table: Table, record: Struct, first: int, count: int) -> Iterator[tuple[int, ...]]:
        return record.iter_unpack(self._tables[table][first * record.size : (first + count) * record.size])

    def _operations(self, *run: int) -> tuple[Operation, ...]:
        return tuple(
            Operation(Opcode(opcode), *rest) for opcode, *rest in self._rows(Table.OPERATIONS, records.OPERATION, *run)
        )

    def _io_specs(self, *run: int) -> tuple[IOSpec, ...]:
        specs = []
        for kind, dtype, rank, flags, memory, offset, size, *axes in self._rows(Table.IO_SPECS, records.IO_SPEC, *run):
            layout = (tuple(axes[:rank]), tuple(axes[MAX_RANK:][:rank]))
            specs.append(IOSpec(ValueKind(kind), dtype_numbered(dtype), *layout, IOFlag(flags), memory, offset, size))
        return tuple(specs)

    def _operand(self, rows: Iterator[tuple[int, ...]]) -> Operand:
        kind, dtype, count, memory, register, size, flags, extra = next(rows)
        if kind == ValueKind.CONSTANT:
            return Operand(ValueKind.CONSTANT, self._value(extra))
        if kind not in (ValueKind.TUPLE, ValueKind.DESCRIPTOR):
            return Operand(ValueKind(kind), register=register, dtype=dtype_numbered(dtype), memory=memory, size=size)
        items = tuple(self._operand(rows) for _ in range(count))
        if kind == ValueKind.TUPLE:
            return Operand(ValueKind.TUPLE, items=items, fields=extra)
        return Operand(ValueKind.DESCRIPTOR, items=items, flags=flags, layout=self._string(extra))

    def _steps(self, *run: int) -> Iterator[Step]:
        step: list[tuple[Launch, ...]] = []
        choice: list[Launch] = []
        for callee, first, count, options, location, x, y, z, arguments, flags in self._rows(
            Table.LAUNCHES, records.LAUNCH, *run
        ):
            rows, named = self._rows(Table.OPERANDS, records.OPERAND, first, count), self._value(options).items
            operands = tuple(self._operand(rows) for _ in range(arguments))
            pairs = tuple((name.text, value) for name, value in zip(named[::2], named[1::2], strict=True))
            choice.append(Launch(self._callees[callee], operands, pairs, (x, y, z), self._string(location)))
            if flags & records.ENDS_CHOICE:
                step, choice = [*step, tuple(choice)], []
            if flags & records.ENDS_STEP:
                yield tuple(step)
                step = []

    def _region(self, row: tuple[int, ...]) -> Region:
        bounds = tuple((least, most) for least, most in self._rows(Table.BOUNDS, records.BOUND, *row[:2]))
        work = (tuple(self._steps(*row[4:6])), self._io_specs(*row[6:8]), row[8])
        return Region(bounds, self._operations(*row[2:4]), *work, self._string(row[9]))

    def _plan(self, row: tuple[int, ...]) -> Plan:
        target, _, _, flags, multiprocessors = row[:5]
        dimensions = tuple(
            Dimension(self._string(name), least, most, source, axis, scale, shift)
            for name, source, axis, least, most, scale, shift in self._rows(
                Table.DIMENSIONS, records.DIMENSION, *row[5:7]
            )
        )
        regions = self._rows(Table.REGIONS, records.REGION, *row[11:13]) if self._with_regions else iter(())
        return Plan(
            self._string(target),
            dimensions,
            self._operations(*row[9:11]),
            self._io_specs(*row[7:9]),
            tuple(map(self._region, regions)),
            multiprocessors,
            arch_specific=bool(flags & VariantFlag.ARCH_SPECIFIC),
        )
