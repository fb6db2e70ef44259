"""Receives a script's calls of `drydock.function`, in the capture process."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from drydock.capture.journal import journal
from drydock.capture.multiprocessors import count_reads
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.jit.tracing import start_triton
from drydock.compiler.live import running_release
from drydock.jobs.assemble import assemble
from drydock.jobs.recorder import Recorder
from drydock.jobs.request import CaptureRequest
from drydock.schema import declaration
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function
from drydock.schema.kernel import Kernel
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, check_builds_models, is_at_least

if TYPE_CHECKING:
    from drydock.plan.compile import Compilation
    from drydock.plan.models import ModelFrontEnd
    from drydock.plan.tracer.example import Example


@contextmanager
def _naming_declaration(name: str, location: str) -> Iterator[None]:
    try:
        yield
    except DrydockError as error:
        where, is_located, reason = str(error).partition(": error: ")
        raise DrydockError(
            f"{where}: error: {name} cannot be exported: {reason}\n{location}: note: it was declared here"
            if is_located and where != location
            else f"{location}: error: {name} cannot be exported: {reason or where}"
        ) from None


class FunctionBuilder:
    def __init__(
        self,
        request: CaptureRequest,
        hooks: Callable[[], tuple[Interceptor, Recorder] | None],
        announce: Callable[[str], None],
    ) -> None:
        self._request = request
        self._hooks = hooks
        self._announce = announce
        self._models: ModelFrontEnd | None = None
        self._declared: list[tuple[Compilation, str, str | None]] = []  # and where, and where it read the SM count
        self._uncached_reads: set[tuple[str, ...]] = set()  # the call stacks that read the SM count anew in each call
        self._cached_reads: list[str] = []  # where a declared function read it in only some calls, and so may keep it
        self._is_declaring = False
        self._failure: DrydockError | None = None
        self.warnings: list[str] = []

    def listen(self) -> None:
        """A build of one kernel has no use for functions."""
        declaration.listeners[:] = [] if self._request.options.kernel else [self._declare]

    def _declare(self, fn: Any, args: Any, kwargs: Any, dynamic_shapes: Any, name: Any, weights: Any) -> None:
        if self._is_declaring:  # the function being traced declares another, or imports a module that does
            return
        location = journal.current_location()
        self._is_declaring = True
        try:
            with _naming_declaration(name if isinstance(name, str) else "the function", location):
                self._add(fn, args, kwargs, dynamic_shapes, name, weights, location)
        except DrydockError as error:
            self._failure = self._failure or error  # in case the script catches it
            raise
        finally:
            self._is_declaring = False

    def _add(
        self, fn: Any, args: Any, kwargs: Any, dynamic_shapes: Any, name: Any, weights: Any, location: str
    ) -> None:
        if not callable(fn) or not isinstance(name, str) or not name.isidentifier():
            raise DrydockError("it must be callable and have a name that is an identifier. Pass name=... for a lambda.")
        if "torch" not in sys.modules:
            raise DrydockError("its example must be of torch tensors, and the script has not imported torch.")
        start_triton()
        from drydock.plan.tracer.example import Example

        earlier = [
            stack[0]
            for stack, is_direct in count_reads
            if is_direct and not any(stack[: len(uncached)] == uncached for uncached in self._uncached_reads)
        ]
        declared = self._compile(name, Example(fn, args, kwargs, dynamic_shapes), weights)
        self._uncached_reads |= {stack for stack, is_repeated in declared.count_reads.items() if is_repeated}
        self._cached_reads += sorted(stack[0] for stack, is_repeated in declared.count_reads.items() if not is_repeated)
        reads = [*sorted(stack[0] for stack in declared.count_reads), *earlier, *self._cached_reads]
        self._declared.append((declared, location, next(iter(reads), None)))

    def _compile(self, name: str, example: "Example", weights: Any) -> "Compilation":
        """A wrapper keeps the plan that its own launches make. Anything more is a model."""
        from drydock.plan.compile import Compilation, trace_wrapper
        from drydock.plan.export.values.objects import reachable_from
        from drydock.plan.export.values.snapshot import Snapshot
        from drydock.plan.tracer.memory import NeedsInductor

        hooks = self._hooks()
        assert hooks
        if weights is None and not example.has_weights:
            before = Snapshot(reachable_from(example.fn))
            try:
                return Compilation(name, example, trace_wrapper, self._request, *hooks)
            except NeedsInductor:
                before.restore()  # the attempt may have left its fake tensors in the script's objects
                if not is_at_least(OLDEST_FOR_COMPILE):
                    raise
        check_builds_models(running_release())
        from drydock.plan.models import ModelFrontEnd

        self._models = self._models or ModelFrontEnd(self._request, self._announce)
        return Compilation(name, example, partial(self._models.trace, name, weights), self._request, *hooks)

    def _multiprocessors(self, name: str, read: str | None) -> int:
        count = self._request.device.multiprocessors
        if self._request.gpu:  # a real GPU answers unobserved, so any plan may rely on the count
            return count
        if read:
            self.warnings.append(f"{read}: note: the SM count is read here, so {name} runs only on a GPU with {count}.")
        return count if read else 0

    def finish(self, parts: Sequence[Kernel]) -> tuple[Function, ...]:
        if self._failure:
            raise self._failure
        kernels = {kernel.qualified_name: kernel for kernel in assemble(parts)} if self._declared else {}
        functions, models = [], iter(self._models.tensors.finish() if self._models else ())
        for declared, location, read in self._declared:
            name, (model, indices) = declared.name, next(models) if declared.is_model else (None, {})
            with _naming_declaration(name, location):
                functions.append(declared.finish(kernels, self._multiprocessors(name, read), model, indices))
            self.warnings += declared.warnings
        return tuple(functions)
