"""The operations of a `ttir` or `ttgir` stage, with their operands and regions."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from drydock.schema.stages import Origin
from drydock.views.source_lines import location_reader

_OPERATION = re.compile(r'(?:(%[^=]{1,2000}?) = )?"?(?:\w+\.)?([\w.^]+)"?(.*)')
_NAME = re.compile(r"(%[\w$.-]+)(?:#(\d{1,4}))?( = |: )?")
_TENSOR = re.compile(r"tensor<((?:\d{1,9}x){1,8})(?:!tt\.ptr<(\w+)[^>]{0,8}>|(\w+))(?:, (#[\w.]+))?")
_LOOPS = ("for", "while")


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # of what it points to, if it holds pointers
    layout: str  # such as `#blocked1` or `#ttg.dot_op`

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        return bits_of(self.dtype)


def bits_of(dtype: str) -> int:
    found = re.search(r"\d{1,2}", dtype)
    return max(int(found[0]), 8) if found else 64


class Value(NamedTuple):
    op: "Op"
    place: int
    role: str  # "result", "argument" if the operation's own line declares it, or "block"


@dataclass(eq=False)
class Op:
    name: str  # without its dialect, which releases rename
    text: str  # the rest of its first line
    parent: "Op | None"
    last_line: str
    operands: list[Value] = field(default_factory=list)
    body: list["Op"] = field(default_factory=list)

    @cached_property
    def tensors(self) -> list[Tensor]:
        """The tensor types in its text, in order."""
        return [
            Tensor(tuple(map(int, shape.split("x")[:-1])), pointee or dtype, layout)
            for shape, pointee, dtype, layout in _TENSOR.findall(self.text)
        ]

    @cached_property
    def loops(self) -> tuple["Op", ...]:
        """The loops around it, innermost first."""
        parent = self.parent
        return () if parent is None else (parent, *parent.loops) if parent.name in _LOOPS else parent.loops

    def numbers(self, attribute: str) -> list[int]:
        """An attribute that is an integer or a list of them."""
        found = re.search(rf"\b{attribute} = (?:dense<\[?|array<i32: )?([-\d, ]{{1,99}})", self.text + self.last_line)
        return list(map(int, re.findall(r"-?\d+", found[1]))) if found else []


class Ir:
    def __init__(self, text: str) -> None:
        self.ops: list[Op] = []
        self._lines = text.splitlines()
        values: dict[str, Value] = {}  # MLIR uses a name again only once its region has ended
        parent = None
        for line in map(str.strip, self._lines):
            if line.startswith("}") and parent:
                parent.last_line = line
                parent = parent if line.endswith("{") else parent.parent
            elif found := _OPERATION.match(line):
                op = Op(found[2], found[3], parent, line)
                owner, role = (parent, "block") if parent and line.startswith("^") else (op, "argument")
                declared = 0
                for name, number, mark in _NAME.findall(op.text):
                    if mark:
                        values[name] = Value(owner, declared, role)
                        declared += 1
                    elif value := values.get(name):
                        op.operands.append(value._replace(place=int(number)) if number else value)
                for place, name in enumerate(found[1].split(", ") if found[1] else ()):
                    values[name.partition(":")[0]] = Value(op, place, "result")
                self.ops.append(op)
                if parent:
                    parent.body.append(op)
                parent = op if line.endswith("{") else parent

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]

    @cached_property
    def outer_loops(self) -> set[Op]:
        return {loop for op in self.named(*_LOOPS) for loop in op.loops}

    def inner_loop_of(self, op: Op) -> Op | None:
        """The loop around the operation, if it holds no other loop."""
        return next((loop for loop in op.loops[:1] if loop not in self.outer_loops), None)

    def origin(self, op: Op) -> Origin:
        return self._read_location(op.last_line)

    @cached_property
    def _read_location(self) -> Callable[[str], Origin]:
        return location_reader(self._lines)


def constant_of(value: Value) -> int | None:
    """An integer, or a tensor that holds one integer throughout."""
    found = value.op.name == "constant" and re.search(r"(?:^|\}) (?:dense<)?(-?\d{1,20})>? :", value.op.text)
    return int(found[1]) if found else None


def trip_count(loop: Op) -> int | None:
    start, stop, step = map(constant_of, loop.operands[:3]) if loop.name == "for" else (None, None, None)
    return None if start is None or stop is None or not step else -((start - stop) // step)
