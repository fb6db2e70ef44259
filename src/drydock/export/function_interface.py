"""The typed signature of a declared function, which each host then spells in its own language.

Its inputs and outputs are flat, as the runtime takes them. A type says only what all plans agree on, and the runtime
checks the rest. An argument that was fixed at the build is left out only if it has the wrapper's own default.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drydock.schema.constants import to_value
from drydock.schema.function import Function, IOFlag, IOSpec, Opcode, Plan, Region, TreeSpec, ValueKind
from drydock.schema.values import Kind, Value


@dataclass(frozen=True)
class IOType:
    """One input or output, across all plans and regions. `name` is not yet spelt for a language."""

    name: str
    kind: ValueKind
    dtypes: tuple[str, ...]
    ranks: tuple[int, ...]
    group: int | None  # with several dtypes, the column of `FunctionInterface.combinations` that gives this one's
    written: bool  # a kernel may write this input
    memories: tuple[int, ...]  # the memories that may hold this output, numbered as in a plan
    owns_memory: bool  # this output needs an allocation of its own at some sizes


@dataclass(frozen=True)
class Checked:
    """A number, string or None that was fixed at the build. The caller passes it, and any other value is refused."""

    path: str  # as in Python: "window[0]"
    value: Value

    @property
    def name(self) -> str:
        return _word(self.path)


@dataclass(frozen=True)
class FunctionInterface:
    function: Function
    inputs: tuple[IOType, ...]
    checked: tuple[Checked, ...]
    outputs: tuple[IOType, ...]
    has_workspace: bool  # true if any region needs one
    combinations: tuple[tuple[str, ...], ...]  # a row for each set of dtypes that was built, a column for each group


def _word(path: str) -> str:
    """`kv_0` for `kv[0]`, and `cache_keys` for `cache['keys']`."""
    return re.sub(r"""\[['"]?|\.""", "_", re.sub(r"""['"]?\]""", "", path))


def _result_words(spec: TreeSpec, prefix: str = "") -> Iterator[str]:
    if spec.kind == "port":
        yield prefix or "result"
    for index, item in enumerate(spec.items):
        step = spec.keys[index] if index < len(spec.keys) else str(index) if prefix else f"result_{index}"
        yield from _result_words(item, f"{prefix}_{step}" if prefix else step)


def _value_of(text: str) -> Value:
    """The constant that prints as this text. Any object, such as `torch.float16`, is known by the text alone."""
    try:
        value = to_value(float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return Value(Kind.SYMBOL, text=text)
    return value if str(value) == text else Value(Kind.SYMBOL, text=text)


def _items(path: str, value: Value) -> Iterator[Checked]:
    if value.kind != Kind.TUPLE:
        yield Checked(path, value)
    for index, item in enumerate(value.items):
        yield from _items(f"{path}[{index}]", item)


def _fixed_in(path: str, spec: TreeSpec) -> Iterator[Checked]:
    if spec.kind == "fixed":
        yield from _items(path, _value_of(spec.text))
    for index, item in enumerate(spec.items):
        yield from _fixed_in(f"{path}[{spec.keys[index] if spec.kind in ('dict', 'record') else index!r}]", item)


def _checked(function: Function) -> Iterator[Checked]:
    for name, spec in zip(function.parameters.keys, function.parameters.items, strict=True):
        if name in function.required or spec.leaf_count:  # what comes with a tensor came from the example
            yield from _fixed_in(name, spec)


def _has_workspace(plan: Plan, region: Region) -> bool:
    index = region.workspace - len(plan.dimensions)
    return index < 0 or region.operations[index].code != Opcode.CONSTANT or region.operations[index].constant != 0


def function_interface(function: Function) -> FunctionInterface:
    served = [(plan, region) for plan in function.plans for region in plan.served_regions]
    rows = [(*plan.inputs, *region.outputs) for plan, region in served] or [plan.inputs for plan in function.plans]
    count = len(function.inputs)
    groups: dict[tuple[str, ...], int] = {}

    def io_type(index: int, name: str, specs: Sequence[IOSpec]) -> IOType:
        dtypes = tuple(spec.dtype for spec in specs)
        memories = {spec.memory for spec in specs if index >= count and spec.kind == ValueKind.TENSOR}
        return IOType(
            name,
            specs[0].kind,
            dtypes=tuple(sorted(set(dtypes))),
            ranks=tuple(sorted({len(spec.shape) for spec in specs})),
            group=groups.setdefault(dtypes, len(groups)) if len(set(dtypes)) > 1 else None,
            written=any(spec.flags & IOFlag.MAY_BE_WRITTEN for spec in specs),
            memories=tuple(sorted(memories)),
            owns_memory=index in memories,
        )

    names = (*map(_word, function.inputs), *_result_words(function.result))
    columns = zip(names, zip(*rows, strict=True), strict=False)  # a wrapper that rejects every size has no outputs
    io_types = tuple(io_type(index, name, specs) for index, (name, specs) in enumerate(columns))
    return FunctionInterface(
        function,
        io_types[:count],
        tuple(_checked(function)),
        io_types[count:],
        has_workspace=any(_has_workspace(plan, region) for plan, region in served),
        combinations=tuple(dict.fromkeys(zip(*groups, strict=True))),
    )
