"""Takes a call through the front end and the back end, while the script goes on."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from drydock.compiler.adapters import Request
from drydock.compiler.jit.calls import TIERS, Call, Unsupported
from drydock.compiler.job import Compiled, Failure, Fault, Job, Parsed, Result, compiler_environment
from drydock.compiler.outcomes.errors import back_end_error
from drydock.compiler.stages.locations import at_definition, located
from drydock.jobs.front_ends import FrontEnds
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Kernel


@dataclass(frozen=True)
class Task:
    """What to compile for one call in one tier."""

    key: object  # equal for the calls of a kernel that share a binary
    request: Request
    finish: Callable[[Parsed, Compiled], Any]  # makes the product, a variant or a listing, or returns a `Failure`
    prepare: Callable[[], None] = lambda: None  # completes the request, which only a new task needs


@dataclass(eq=False)
class Pending:
    """A task that has been started. Its result is its product and what the compiler gave."""

    name: str
    definition: tuple[str, int]
    source: Any = None  # Triton's ASTSource
    result: "Future[tuple[Any, Compiled] | Failure]" = field(default_factory=Future)


@contextmanager
def _forwarding_errors(pending: Pending) -> Iterator[None]:
    """Pass an exception to the thread that waits for the result, which would otherwise wait for ever."""
    try:
        yield
    except Exception as error:
        pending.result.set_exception(error)


class Pipeline:
    """One thread at a time may start calls."""

    def __init__(
        self,
        task_for: Callable[[Call, str], Task | None],
        front_ends: FrontEnds,
        submit: "Callable[[Job], Future[Result]]",
        on_progress: Callable[[int, int], None] = lambda finished, started: None,
    ) -> None:
        self._task_for = task_for
        self._front_ends = front_ends
        self._submit = submit
        self._on_progress = on_progress
        self._counting = threading.Lock()
        self._started = self._finished = 0
        self.pending: dict[object, Pending] = {}

    def start(
        self, kernel: Kernel, definition: tuple[str, int], call: Call, tiers: Sequence[str]
    ) -> dict[str, Pending]:
        """Start the call's task in each tier, unless an equal one has been started."""
        by_tier: dict[str, Pending] = {}
        new: dict[object, Pending] = {}
        requests, receivers = [], []
        environment = tuple(compiler_environment().items())
        for tier in tiers:
            try:
                task = self._task_for(call, tier)
            except Unsupported as error:
                raise DrydockError(at_definition(definition, f"{kernel.name}: {error}.")) from None
            if task is None:
                break
            key = (kernel.id, task.key, environment)
            if not (pending := self.pending.get(key) or new.get(key)):
                pending = new[key] = Pending(kernel.name, definition, task.request.native)
                task.prepare()
                requests.append(task.request)
                receivers.append(partial(self._parsed, pending, task.finish))
            by_tier[tier] = pending
        if requests:
            self._count(started=len(requests))
            self._front_ends.start(requests, receivers, kernel.id)
        self.pending |= new  # only now: after an error that the script catches, they would be awaited for ever
        return by_tier

    def key_of(self, call: Call) -> object:
        """Equal for the calls of a kernel that share their exact variant. Nothing is started."""
        return (task := self._task_for(call, TIERS[0])) and task.key

    def _count(self, started: int = 0, finished: int = 0) -> None:
        with self._counting:
            self._started += started
            self._finished += finished
            self._on_progress(self._finished, self._started)

    def _parsed(self, pending: Pending, finish: Callable[[Parsed, Compiled], Any], parsed: Parsed | Failure) -> None:
        def settle(result: Result) -> None:
            product = finish(parsed, result) if isinstance(parsed, Parsed) and isinstance(result, Compiled) else result
            self._count(finished=1)
            if isinstance(product, Failure):
                paths = parsed.paths if isinstance(parsed, Parsed) else {}
                pending.result.set_result(located(product, pending.definition, paths))
            else:
                assert isinstance(result, Compiled)
                pending.result.set_result((product, result))

        def compiled(future: "Future[Result]") -> None:
            with _forwarding_errors(pending):
                result = future.result()
                if isinstance(result, Failure) and result.fault in (Fault.ERROR, Fault.UNFIT):
                    result = replace(result, raised=back_end_error(result.message, result.fault == Fault.UNFIT))
                settle(result)

        with _forwarding_errors(pending):
            if isinstance(parsed, Failure):
                settle(parsed)
            elif parsed.compiled:
                settle(parsed.compiled)
            else:
                self._submit(parsed.job).add_done_callback(compiled)
