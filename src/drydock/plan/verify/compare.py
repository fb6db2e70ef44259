"""Compares a dry run of the stored plan in the C runtime with a trace of the wrapper at the same plain sizes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from drydock import _native
from drydock.plan import ir
from drydock.plan.passes.memory import SLOT_ALIGNMENT
from drydock.schema.dtypes import DTYPES
from drydock.schema.errors import Refusal
from drydock.schema.expressions import evaluate, scalar_value
from drydock.schema.function import Function, Launch, ValueKind

_SPACING = 2**54  # between the made-up addresses of two memories


def _tensor_address(index: int) -> int:
    return 2**63 + index * 2**44


class Difference(Exception):
    pass


class _DryLaunch(NamedTuple):
    stored: Launch
    arguments: Any  # a tuple, in the form that `_without_addresses` reads
    grid: tuple[int, ...]
    variant: int | str  # its number, or why none takes the call


def _expect(what: str, planned: object, actual: object) -> None:
    if repr(planned) != repr(actual):  # so that 1, 1.0 and True differ, and NaN equals itself
        raise Difference(f"{what} is {planned!r} in the plan, and {actual!r} in the wrapper")


def _without_addresses(argument: Any) -> Any:
    """An argument from the runtime, as `_comparable` gives the wrapper's."""
    kind, dtype, content = argument
    if kind == ValueKind.DESCRIPTOR:
        return (_without_addresses(content[0]), *content[1:])
    if kind == ValueKind.TUPLE:
        return tuple(map(_without_addresses, content))
    return f"*{DTYPES[dtype]}" if kind == ValueKind.POINTER else content


def _comparable(operand: ir.Operand) -> Any:
    if isinstance(operand, ir.Descriptor):
        rest = (operand.shape, operand.strides, operand.block_shape, operand.flags, operand.layout)
        return (_comparable(operand.base), *rest)
    if isinstance(operand, ir.Tuple):
        return tuple(map(_comparable, operand.items))
    if isinstance(operand, ir.Scalar):
        return scalar_value(operand.kind, evaluate(operand.expression, ()))
    return f"*{operand.dtype}" if isinstance(operand, ir.Pointer) else operand.plain


def _addresses(argument: Any) -> Iterator[int]:
    kind, _, content = argument
    if kind == ValueKind.POINTER:
        yield content
    for item in content if kind == ValueKind.TUPLE else content[:1] if kind == ValueKind.DESCRIPTOR else ():
        yield from _addresses(item)


def _compare_choice(planned: Sequence[_DryLaunch], actual: ir.Choice) -> None:
    _expect(f"the count of launches at {actual[-1].location}", len(planned), len(actual))
    for dry, launch in zip(planned, actual, strict=True):
        name = launch.kernel.partition("@")[0]
        _expect(f"the kernel launched at {launch.location}", dry.stored.kernel, launch.kernel)
        for given, argument in zip(dry.arguments[2], launch.arguments, strict=True):
            _expect(f"argument {argument.name} of {name}", _without_addresses(given), _comparable(argument.operand))
        _expect(f"the options of {name}", dry.stored.options, launch.options)
        _expect(f"the grid of {name}", dry.grid, launch.grid)


def _matching_choice(planned: Sequence[_DryLaunch], step: ir.Step) -> ir.Choice:
    """If none matches, the difference reported is that of a config with the same options."""
    differences = []
    for choice in sorted(step, key=lambda choice: choice[-1].options != planned[-1].stored.options):
        try:
            _compare_choice(planned, choice)
        except Difference as difference:
            differences.append(difference)
        else:
            return choice
    raise differences[0]


def overlap_while_live(spans: Mapping[int, tuple[int, int]], lifetimes: Mapping[int, tuple[int, int]]) -> bool:
    """Whether two buffers share a byte and a step. A span's end is excluded, and a lifetime's is included."""
    events = [(lifetimes[buffer][is_end], is_end, span) for buffer, span in spans.items() for is_end in (0, 1)]
    live: list[tuple[int, int]] = []  # sorted, and disjoint
    for _, is_end, (low, high) in sorted(event for event in events if event[2][0] < event[2][1]):
        at = bisect_left(live, (low, high))
        if is_end:
            del live[at]
        elif (at and live[at - 1][1] > low) or (at < len(live) and live[at][0] < high):
            return True
        else:
            live.insert(at, (low, high))
    return False


class Comparison:
    """Of one call. `cannot_build` says whether a launch is known to have no variant under the JIT either."""

    def __init__(self, wrapper: ir.Trace, cannot_build: Callable[[ir.Launch, ir.Trace], bool]) -> None:
        self._wrapper = wrapper
        self._cannot_build = cannot_build
        self._starts: dict[int, int] = {}  # the plan's address for each of the wrapper's buffers
        self._lifetimes: dict[int, tuple[int, int]] = {}  # and the first and last step that is given it

    def _size(self, buffer: int) -> int:
        return int(evaluate(self._wrapper.buffers[buffer].size, ()))

    def _check_address(self, what: str, address: int, pointer: ir.Pointer) -> None:
        start = address - evaluate(pointer.offset, ())
        if self._size(pointer.buffer) and self._starts.setdefault(pointer.buffer, start) != start:
            raise Difference(f"{what} points to other memory in the plan than in the wrapper")

    def _fails_under_jit(self, step: ir.Step) -> bool:
        return all(any(self._cannot_build(launch, self._wrapper) for launch in choice) for choice in step)

    def _compare_steps(self, steps: Sequence[Sequence[Sequence[_DryLaunch]]]) -> None:
        planned = [step for step in steps if any(all(dry.grid) for choice in step for dry in choice)]
        actual = [step for step in self._wrapper.steps if any(all(launch.grid) for choice in step for launch in choice)]
        _expect("the count of launches", len(planned), len(actual))
        for time, (choices, step) in enumerate(zip(planned, actual, strict=True)):
            refusals = []
            for choice in choices:
                for dry, launch in zip(choice, _matching_choice(choice, step), strict=True):
                    for address, pointer in zip(_addresses(dry.arguments), launch.pointers, strict=True):
                        self._check_address(f"an argument of {launch.kernel.partition('@')[0]}", address, pointer)
                        self._lifetimes[pointer.buffer] = (self._lifetimes.get(pointer.buffer, (time,))[0], time)
                refusals.append(
                    next((dry.variant for dry in choice if all(dry.grid) and isinstance(dry.variant, str)), "")
                )
            if all(refusals) and not self._fails_under_jit(step):
                raise Difference(f"the plan has no variant: {refusals[0]}")

    def _compare_outputs(self, planned: Sequence[Any], actual: ir.Returned, bases: Sequence[int], inputs: int) -> None:
        for row, name, output in zip(planned, actual.names, actual.outputs, strict=True):
            data, shape, strides, size, offset, within_input, within_output = row
            if isinstance(output, ir.Scalar):
                _expect(name, _without_addresses(data), _comparable(output))
                continue
            _expect(name, (_without_addresses(data), shape), (_comparable(output.pointer), output.shape))
            if all(shape):
                axes = [axis for axis, length in enumerate(shape) if length > 1]
                _expect(f"the strides of {name}", *([one[axis] for axis in axes] for one in (strides, output.strides)))
                base = bases[within_input if within_input >= 0 else inputs + within_output]
                self._check_address(name, base + offset, output.pointer)
            if size:
                _expect(f"the bytes under {name}", size, self._size(output.pointer.buffer))

    def _check_memory(self, outcome: ir.Returned, bases: Sequence[int], workspace: int) -> None:
        returned = {output.pointer.buffer for output in outcome.outputs if isinstance(output, ir.View)}
        spans = {buffer: (at, at + self._size(buffer)) for buffer, at in self._starts.items()}
        for buffer, (low, high) in list(spans.items()):
            if (tensor := self._wrapper.buffers[buffer].tensor) is not None:
                is_right = low == _tensor_address(tensor)
                del spans[buffer]  # equal constants are one tensor
            elif self._wrapper.buffers[buffer].input is None and buffer not in returned:
                is_right = not low % SLOT_ALIGNMENT and bases[-1] <= low and high <= bases[-1] + workspace
            else:
                is_right = low in bases[:-1]
                self._lifetimes[buffer] = (0, len(self._wrapper.steps))
            if not is_right:
                raise Difference("an allocation lies outside its memory in the plan")
        if overlap_while_live(spans, self._lifetimes):
            raise Difference("two allocations that are in use together overlap in the plan")

    def _inputs(self, signature: ir.Signature, bases: Sequence[int]) -> Iterator[Any]:
        buffers = {buffer.input: number for number, buffer in enumerate(self._wrapper.buffers)}
        for index, given in enumerate(signature.inputs):
            shape = tuple(evaluate(size, self._wrapper.point) for size in given.shape)
            if given.kind != ValueKind.TENSOR:
                yield scalar_value(given.kind, shape[0])
                continue
            size = 0
            if index in buffers:  # a model that raises has none
                self._starts[buffers[index]], size = bases[index], self._size(buffers[index])
            strides = tuple(evaluate(stride, self._wrapper.point) for stride in given.strides)
            yield DTYPES.index(given.dtype), max(size, 1), shape, strides

    def run(self, bundle: _native.Bundle, function: Function, signature: ir.Signature) -> None:
        """The bundle has this function alone, with one plan."""
        outcome, plan = self._wrapper.outcome, function.plans[0]
        bases = [_SPACING * (index + 1) for index in range(len(function.inputs) + len(function.outputs) + 1)]
        inputs = list(self._inputs(signature, bases))
        tensors = map(_tensor_address, range(len(function.model.tensors) if function.model else 0))
        try:
            _, region, outputs, workspace, launches = bundle.dry_run(0, plan.target, inputs, [*bases, *tensors])
        except Refusal as refusal:
            if "over 2**53" in str(refusal) or "overflows 64 bits" in str(refusal):  # Python's integers have no end
                return
            if isinstance(outcome, ir.Raised) or any(map(self._fails_under_jit, self._wrapper.steps)):
                return
            raise Difference(f"the wrapper runs, and the plan refuses: {refusal}") from None
        if isinstance(outcome, ir.Raised):
            raise Difference(f"the plan runs, and the wrapper raises {outcome.summary}")
        _expect("the form of the result", function.result, outcome.spec)
        dry, steps = iter(launches), plan.regions[region].steps
        self._compare_steps([[[_DryLaunch(one, *next(dry)) for one in choice] for choice in step] for step in steps])
        self._compare_outputs(outputs, outcome, bases, len(inputs))
        self._check_memory(outcome, bases, workspace)
