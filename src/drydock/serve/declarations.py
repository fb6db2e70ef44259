"""Meets a script's calls of `drydock.function`, for `verify` and `tune`. Only a whole model makes it import torch."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from drydock.schema import declaration
from drydock.schema.errors import DrydockError
from drydock.schema.function import PLAN_KERNEL_PREFIX, Function, ValueKind
from drydock.schema.kernel import Contents
from drydock.serve.findings import Findings, Measured

if TYPE_CHECKING:
    from drydock.serve.models.declared import Declared

_COPY_KERNEL = f"{PLAN_KERNEL_PREFIX}move@"


def is_whole_model(function: Function) -> bool:
    """A plain wrapper has only the script's own kernels, and copies."""
    kernels = (launch.kernel for plan in function.plans for launch in plan.launches)
    return bool(function.model) or any(
        kernel.startswith(PLAN_KERNEL_PREFIX) and not kernel.startswith(_COPY_KERNEL) for kernel in kernels
    )


def _may_hold_indices(function: Function) -> bool:
    """A build never runs a wrapper's example, so it may be `torch.empty`, and a wild index would end the script."""
    inputs = (spec for plan in function.plans for spec in plan.inputs if spec.kind == ValueKind.TENSOR)
    return any(spec.dtype in ("i16", "u16", "i32", "u32", "i64", "u64") for spec in inputs)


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
        self.met: set[str] = set()  # the names of the functions that the script has declared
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
    def _listening(
        self, numbers: Mapping[str, int], meet: Callable[["Declared"], None], refuse: Callable[[str, str], None]
    ) -> Iterator[None]:
        def listen(fn: Any, args: Any, kwargs: Any, dynamic_shapes: Any, name: Any, weights: Any) -> None:
            if name not in numbers or self._is_busy:
                return
            self.met.add(name)
            self._is_busy = True
            try:
                with self._aside():
                    meet(self._declarations.join(numbers[name], (fn, args, kwargs, dynamic_shapes), weights))
            except DrydockError as error:  # the script might catch it
                refuse(name, str(error))
            finally:
                self._is_busy = False

        declaration.listeners.append(listen)
        try:
            yield
        finally:
            declaration.listeners.remove(listen)

    @contextmanager
    def checking(self, with_eager: bool = True) -> Iterator[None]:
        @functools.cache
        def checker() -> Any:
            from drydock.serve.models.check import Checker

            return Checker(self._launcher, self.findings, with_eager)

        def refuse(name: str, reason: str) -> None:
            self.findings.faults.append(f"{name}: {reason}")

        with self._listening(self._numbers, lambda declared: checker().check(declared), refuse):
            yield
        unmet = (name for name in self._numbers if name not in self.met)
        self.findings.faults += (f"{name} was not checked, since the script did not declare it." for name in unmet)

    @contextmanager
    def timing(self) -> Iterator[Measured]:
        """The result grows with each declaration. A wrapper that cannot be timed is no fault."""
        timers, times = list[Any](), Measured()
        models = {one.name for one in self._contents.functions if is_whole_model(one)}

        def meet(declared: "Declared") -> None:
            from drydock.serve.models.timing import StepTimer

            timers[:] = timers or [StepTimer(self._launcher)]
            function = declared.stored.function
            try:
                timed = list(timers[0].time(declared, function.name in models))
            except RuntimeError as error:  # such as too little memory
                raise error if function.name in models else DrydockError(str(error).partition("\n")[0]) from None
            times.timings[:] = timers[0].timings()
            for call, profile in timed:
                number = next(at for at, plan in enumerate(function.plans) if plan is call.plan)
                found = times.profiles.setdefault((function.name, number, call.region), [])
                found += [profile] * all(other.point != profile.point for other in found)

        def refuse(name: str, reason: str) -> None:
            if name in models:
                self.findings.faults.append(f"{name}: {reason}")
            else:
                times.notes.append(f"{name} was not timed: {reason}")

        numbers = {}
        for number, function in enumerate(self._contents.functions):
            if function.name in models or not _may_hold_indices(function):
                numbers[function.name] = number
            else:
                refuse(function.name, "it takes a tensor of integers, and its example's may be no valid indices.")
        with self._listening(numbers, meet, refuse):
            yield times
