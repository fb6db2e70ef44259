"""Meets a script's calls of `drydock.function`, for `verify` and `tune`. Only a whole model makes it import torch."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from drydock.schema import declaration
from drydock.schema.errors import DrydockError
from drydock.schema.function import PLAN_KERNEL_PREFIX, Function
from drydock.schema.kernel import Contents
from drydock.serve.findings import Findings, Timing

if TYPE_CHECKING:
    from drydock.serve.models.declared import Declared

_COPY_KERNEL = f"{PLAN_KERNEL_PREFIX}move@"


def is_whole_model(function: Function) -> bool:
    """A plain wrapper has only the script's own kernels, and copies."""
    kernels = (launch.kernel for plan in function.plans for launch in plan.launches)
    return bool(function.model) or any(
        kernel.startswith(PLAN_KERNEL_PREFIX) and not kernel.startswith(_COPY_KERNEL) for kernel in kernels
    )


class Meeting:
    """Each function is met while the script waits, since its weights, state and settings are then those of the build.

    `aside` is entered meanwhile. Launches go to the GPU unless `launcher()` gives something else.
    """

    def __init__(
        self,
        path: str,
        contents: Contents,
        aside: Callable[[], AbstractContextManager[object]] = nullcontext,
        launcher: Callable[[], Any] | None = None,
        is_wanted: Callable[[Function], bool] = is_whole_model,
    ) -> None:
        self.findings = Findings()
        self._path, self._contents, self._aside, self._new_launcher = path, contents, aside, launcher
        self._numbers = {one.name: number for number, one in enumerate(contents.functions) if is_wanted(one)}
        self._is_busy = False

    @functools.cached_property
    def _launcher(self) -> Any:
        from drydock.serve.models.gpu import GpuLauncher

        return self._new_launcher() if self._new_launcher else GpuLauncher(self._path)

    @functools.cached_property
    def _declarations(self) -> Any:
        from drydock.serve.models.declared import Declarations

        return Declarations(self._path, self._contents, self._launcher)

    @contextmanager
    def _listening(self, meet: Callable[["Declared"], None], needs_all: bool) -> Iterator[None]:
        unmet = dict(self._numbers)

        def listen(fn: Any, args: Any, kwargs: Any, dynamic_shapes: Any, name: Any, weights: Any) -> None:
            if name not in self._numbers or self._is_busy:
                return
            unmet.pop(name, None)
            self._is_busy = True
            try:
                with self._aside():
                    meet(self._declarations.join(self._numbers[name], (fn, args, kwargs, dynamic_shapes), weights))
            except DrydockError as error:  # the script might catch it
                self.findings.faults.append(f"{name}: {error}")
            finally:
                self._is_busy = False

        declaration.listeners.append(listen)
        try:
            yield
        finally:
            declaration.listeners.remove(listen)
        for name in unmet if needs_all else ():
            self.findings.faults.append(f"{name} was not checked, since the script did not declare it.")

    def checking(self, with_eager: bool = True) -> AbstractContextManager[None]:
        @functools.cache
        def checker() -> Any:
            from drydock.serve.models.check import Checker

            return Checker(self._launcher, self.findings, with_eager)

        return self._listening(lambda declared: checker().check(declared), needs_all=True)

    @contextmanager
    def timing(self) -> Iterator[Sequence[Timing]]:
        """The list is filled when the block ends."""
        timers, timings = list[Any](), list[Timing]()

        def meet(declared: "Declared") -> None:
            from drydock.serve.models.timing import StepTimer

            timers[:] = timers or [StepTimer(self._launcher)]
            timers[0].time(declared)

        with self._listening(meet, needs_all=False):
            yield timings
        timings += (timing for timer in timers for timing in timer.timings())
