"""Builds the variants that the JIT would use at any size that a trace covers, and drops the configs that have none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.tracing import hinted_divisors
from drydock.jobs.recorder import Recorder
from drydock.jobs.reporting import as_warning
from drydock.plan import ir
from drydock.plan.solver import Solver
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Expression, all_of, apply, evaluate, is_multiple, known_divisor, negated
from drydock.schema.function import Opcode, ValueKind
from drydock.schema.target import backend_of

# The front end's answer to "what would the JIT be asked for this launch over these buffers, at these sizes?"
CallAt = Callable[[ir.Launch, tuple[ir.Buffer, ...], ir.Point], Call]


@dataclass
class _Case:
    """A step of a trace, at one point that stands for all those which the JIT specialises alike."""

    trace: int
    step: int
    point: ir.Point
    built: list[int] = field(default_factory=list)  # the step's choices that compiled and fit
    failure: str = ""
    alike: list[int] = field(default_factory=list)  # later steps that need the same variants


def _is_multiple(value: Expression, divisor: int) -> Expression:
    """The solver is slow on products of sizes, so it is not asked what is plain."""
    return is_multiple(value, divisor) if known_divisor(value) % divisor else 1


def _specialisation_tests(launch: ir.Launch, trace: ir.Trace, target: str) -> Iterator[Expression]:
    """All that the JIT may specialise on. The JIT itself says which of these matter."""
    for argument in launch.arguments:
        for leaf in ir.leaves([argument.operand]):
            if isinstance(leaf, ir.Pointer):
                yield _is_multiple(leaf.offset, 16)
                if backend_of(target) == "hip":
                    yield apply(Opcode.LESS, trace.buffers[leaf.buffer].size, 2**31)
            elif isinstance(leaf, ir.Scalar) and leaf.kind != ValueKind.FLOAT:
                value = leaf.expression
                if not argument.do_not_specialize or isinstance(argument.operand, ir.Tuple):
                    yield apply(Opcode.EQUAL, value, 1) if known_divisor(value) == 1 else 0
                    yield from (_is_multiple(value, divisor) for divisor in hinted_divisors())
                if not argument.is_annotated:
                    yield from (apply(Opcode.LESS, value, 2**31), apply(Opcode.LESS, value, -(2**31)))


@dataclass
class VariantBuilder:
    signature: ir.Signature
    traces: Sequence[ir.Trace]
    call_at: CallAt
    recorder: Recorder
    target: str
    budget: int
    all_configs: bool
    is_model: bool = False  # its many launches get a general variant only if they are given an input
    points: list[ir.Point] = field(default_factory=list)  # at least one for each variant
    warnings: list[str] = field(default_factory=list)
    _failed: set[object] = field(default_factory=set)  # the variants that cannot be built, from `Recorder.begin`

    def cannot_build(self, launch: ir.Launch, trace: ir.Trace) -> bool:
        """Whether the variant for this launch, at the trace's own point, is known to fail under the JIT too."""
        return self.recorder.begin(self.call_at(launch, trace.buffers, trace.point)) in self._failed

    def _check_budget(self, count: int) -> None:
        if count > self.budget:
            raise DrydockError(
                f"it needs over {self.budget} variants across its declared sizes, which is the budget. "
                "Narrow its Dims, declare a size that is a multiple of 16 as 16 * Dim(...), or raise --budget."
            )

    def _points_apart(self, solver: Solver, tests: Sequence[Expression], condition: Expression) -> list[ir.Point]:
        """One point for each way in which `tests` can come out under the condition."""
        found: dict[tuple[int, ...], ir.Point] = {}
        with solver.assuming([condition]):
            while (point := solver.find()) is not None:
                answers = tuple(evaluate(test, point) for test in tests)
                found[answers] = point
                self._check_budget(len(found) // 8)  # several points may share a variant
                pairs = zip(tests, answers, strict=True)
                solver.assume(negated(all_of(test if holds else negated(test) for test, holds in pairs)))
        return [found[answers] for answers in sorted(found)]

    def _may_be_unaligned(self, launches: Sequence[ir.Launch], trace: ir.Trace) -> bool:
        buffers = (trace.buffers[pointer.buffer] for launch in launches for pointer in launch.pointers)
        return not self.is_model or any(buffer.input is not None for buffer in buffers)

    def _cases(self, solver: Solver, number: int) -> Iterator[_Case]:
        trace = self.traces[number]
        known: dict[object, list[ir.Point]] = {}
        by_form: dict[object, list[_Case]] = {}
        with solver.assuming(trace.conditions(self.signature)):
            for index, step in enumerate(trace.steps):
                launches = [launch for choice in step for launch in choice]
                found = (test for launch in launches for test in _specialisation_tests(launch, trace, self.target))
                tests = tuple(test for test in dict.fromkeys(found) if not isinstance(test, int))
                grids = dict.fromkeys(all_of(apply(Opcode.LESS, 0, axis) for axis in one.grid) for one in launches)
                has_programs = negated(all_of(map(negated, grids)))
                forms = tuple(tuple(launch.form for launch in choice) for choice in step)
                form = (forms, has_programs, self._may_be_unaligned(launches, trace), self._sizes_seen(launches, trace))
                for case in by_form.get(form, ()):
                    case.alike.append(index)
                if form in by_form:
                    continue
                if not tests and evaluate(has_programs, trace.point):
                    known[tests, has_programs] = [trace.point]
                elif (tests, has_programs) not in known:
                    known[tests, has_programs] = self._points_apart(solver, tests, has_programs)
                by_form[form] = [_Case(number, index, point) for point in known[tests, has_programs]]
                yield from by_form[form]

    def _sizes_seen(self, launches: Sequence[ir.Launch], trace: ir.Trace) -> object:
        """Only on AMD does a variant depend on the size of an allocation."""
        pointers = (pointer for launch in launches for pointer in launch.pointers if backend_of(self.target) == "hip")
        return tuple(trace.buffers[pointer.buffer].size for pointer in pointers)

    def _choices(self, case: _Case) -> range:
        return range(len(self.traces[case.trace].steps[case.step]))

    def _calls(self, case: _Case, choice: int) -> list[Call]:
        trace = self.traces[case.trace]
        return [self.call_at(launch, trace.buffers, case.point) for launch in trace.steps[case.step][choice]]

    def _fits(self, case: _Case, choice: int) -> bool:
        for call in self._calls(case, choice):
            if failure := self.recorder.failure_of(call):
                self._failed.add(self.recorder.begin(call))
                case.failure = case.failure or failure
                return False
        return True

    def _compile(self, cases: Sequence[_Case]) -> None:
        """In rounds, a config at a time, so that all cases compile at once."""
        begun: set[object] = set()
        for choice in range(max((len(self._choices(case)) for case in cases), default=0)):
            waiting = [case for case in cases if choice in self._choices(case) and (self.all_configs or not case.built)]
            for case in waiting:
                begun.update(map(self.recorder.begin, self._calls(case, choice)))
                self._check_budget(0 if choice or self.is_model else len(begun))
            for case in waiting:
                if self.all_configs and choice + 1 in self._choices(case):
                    list(map(self.recorder.begin, self._calls(case, choice + 1)))
                if self._fits(case, choice):
                    case.built.append(choice)
                    trace = self.traces[case.trace]
                    for call in self._calls(case, choice):
                        self.recorder.keep(call, self._may_be_unaligned(trace.steps[case.step][choice], trace))

    def _report(self, failed: Sequence[_Case]) -> None:
        """A failure at the example's own sizes fails the build. At other sizes it is a warning."""
        example = self.signature.example
        number = next(number for number, trace in enumerate(self.traces) if trace.point == example)
        for step in dict.fromkeys(case.step for case in failed if case.trace == number):
            case = _Case(number, step, example)
            if not any(self._fits(case, choice) for choice in self._choices(case)):
                raise DrydockError(case.failure)
        for failure, case in {case.failure: case for case in reversed(failed)}.items():
            consequence = f"sizes such as {self.signature.sizes_text(case.point)} have no variant, as under the JIT"
            self.warnings.append(as_warning(failure, consequence))

    def run(self, solver: Solver) -> list[ir.Trace]:
        """The traces, with only the configs that were built, and without the steps whose grid is always empty."""
        returning = [number for number, trace in enumerate(self.traces) if isinstance(trace.outcome, ir.Returned)]
        cases = [case for number in returning for case in self._cases(solver, number)]
        self.points += [case.point for case in cases]
        self._compile(cases)
        self._report([case for case in cases if not case.built])
        built: list[dict[int, set[int]]] = [{} for _ in self.traces]
        for case in cases:
            for step in (case.step, *case.alike):
                built[case.trace].setdefault(step, set()).update(case.built)
        return [
            replace(
                trace, steps=tuple(tuple(trace.steps[at][one] for one in sorted(steps[at])) for at in sorted(steps))
            )
            for trace, steps in zip(self.traces, built, strict=True)
        ]
