"""The front end for hand-written wrappers: runs one on fake tensors, and gives its path as a trace of the IR."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from drydock.capture.files import user_frames
from drydock.capture.multiprocessors import count_reads
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.jit.tracing import tracing_launches
from drydock.jobs.recorder import Recorder
from drydock.plan import ir
from drydock.plan.tracer.example import Example
from drydock.plan.tracer.listener import Listener
from drydock.plan.tracer.rewrite import Rewriter
from drydock.plan.tracer.run import Probe, Run
from drydock.plan.tracer.side_table import SideTable
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Expression

_NO_PROBE = Probe()
_Attempt = tuple[Run, list[ir.Step], ir.Returned | ir.Raised | DrydockError]


def _flattened(constant: Any) -> Iterator[Any]:
    if isinstance(constant, tuple | frozenset):
        yield from (inner for item in constant for inner in _flattened(item))
    elif isinstance(constant, int | str):
        yield constant


class Tracer:
    def __init__(self, example: Example, interceptor: Interceptor, recorder: Recorder) -> None:
        self._rewriter = Rewriter()
        self.side_table = SideTable(self._rewriter.paused)
        self.guards_by_location: dict[str, set[Expression]] = defaultdict(set)
        # Each call stack that read the SM count, up to the wrapper itself, and whether it did so at sizes that had
        # been traced already. If it did, the wrapper does not cache the count.
        self.count_reads: dict[tuple[str, ...], bool] = defaultdict(bool)
        self.example = example
        self._interceptor = interceptor
        self._recorder = recorder
        self._traced: set[ir.Point] = set()

    @property
    def words(self) -> set[Any]:
        """The names and constants in the user's code that traces have run."""
        codes = self._rewriter.entered
        return {word for code in codes for word in _flattened((code.co_names, code.co_consts))}

    def _run(self, point: ir.Point, is_symbolic: bool, probe: Probe, truncates_symbolically: bool) -> _Attempt:
        """A function that runs for the first time may need rewriting, and the trace is then made again."""
        while True:
            run = Run(self.example, point, is_symbolic, probe, truncates_symbolically)
            listener, reads_before = Listener(run.memory, point, self.side_table, self._recorder), len(count_reads)
            outcome: ir.Returned | ir.Raised | DrydockError
            try:
                with tracing_launches(self._interceptor, listener):
                    outcome = run.outcome(self._rewriter)
            except DrydockError as error:
                outcome = error
            outer_frames = len(list(user_frames()))
            for stack, _ in count_reads[reads_before:]:
                self.count_reads[stack[: max(len(stack) - outer_frames, 1)]] |= point in self._traced
            self._traced.add(point)
            if not self._rewriter.rewrite_new_functions():
                return run, listener.steps, outcome

    def trace(self, point: ir.Point, *, is_symbolic: bool, probe: Probe = _NO_PROBE) -> ir.Trace:
        """With plain sizes, the trace holds for that point alone and has no guards."""
        run, steps, outcome = self._run(point, is_symbolic, probe, truncates_symbolically=True)
        is_type_error = isinstance(outcome, ir.Raised) and outcome.summary.startswith(("TypeError", "AttributeError"))
        if run.disguise.has_truncated and (is_type_error or isinstance(outcome, DrydockError)):  # it needs a real int
            run, steps, outcome = self._run(point, is_symbolic, probe, truncates_symbolically=False)
        if isinstance(outcome, DrydockError):
            raise outcome
        located = run.symbols.guards()
        for guard, location in located:
            self.guards_by_location[location].add(guard)
        guards, buffers = tuple(guard for guard, _ in located), tuple(run.memory.buffers)
        assumed = tuple(run.symbols.rejections.values()), frozenset(run.disguise.checks)
        return ir.Trace(point, tuple(run.symbols.bounds), guards, buffers, tuple(steps), outcome, *assumed)
