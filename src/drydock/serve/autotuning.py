"""Autotuner.run under `install`. It differs from Triton's only where that would time the configs."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from drydock.compiler import hooks, live
from drydock.compiler.wrappers import config_kwargs, innermost, key_names
from drydock.launch.loaded import Kernel
from drydock.schema.constants import to_value
from drydock.schema.errors import Refusal
from drydock.schema.identity.watch import snapshot
from drydock.schema.kernel import Guard, GuardKind
from drydock.schema.tensors import is_descriptor

_MAX_KEYS = 100_000
_DTYPE, _NONE = repeat("dtype"), repeat(None)


class Selection(NamedTuple):
    """The variant that a call would launch."""

    variant: int
    distance: float  # between the call's autotune key and the nearest tuned key
    device: str
    kernel: Kernel


class Serving(Protocol):
    is_strict: bool
    jit_run: Callable[..., Any]
    stock_tuned_run: Callable[..., Any]

    def miss(self, function: Any, refusal: Refusal) -> None: ...
    def find(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Kernel, Kernel, Any]: ...
    def check_before_hooks(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool: ...
    def foresees_error(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool: ...
    def detoured(self, function: Any, run: Callable[..., Any]) -> AbstractContextManager[None]: ...


class _FailedInBuild(Refusal):
    """The script caught the error that this config raised."""


class _Reached(BaseException):
    """Carries a trial's arguments out from the innermost function."""


def _reach(function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    raise _Reached(args, kwargs)


def _shaped(value: Any, guard: Guard) -> Any:
    if guard.kind != GuardKind.DESCRIPTOR or not is_descriptor(value):
        return value
    shaped = copy.copy(value)
    vars(shaped).update(block_shape=list(guard.value.plain), **({"layout": guard.layout} if guard.layout else {}))
    return shaped


def _after_pre_hook(
    kernel: Kernel, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
    """A `pre_hook` may set the block shapes of descriptors. It must not run yet, so those that were built are tried."""
    tables = kernel._decoded()
    tuned = {name: to_value(value) for name, value in config.kwargs.items()}
    for variant in tables.variants:
        guards = {argument.name: guard for argument, guard in zip(tables.arguments, variant.guards, strict=True)}
        if all(guards[name].value == value for name, value in tuned.items() if _is_constant(guards.get(name))):
            yield (
                [_shaped(value, guard) for value, guard in zip(args, variant.guards, strict=False)],
                {name: _shaped(value, guards[name]) if name in guards else value for name, value in kwargs.items()},
            )


def _is_constant(guard: Guard | None) -> bool:
    return guard is not None and guard.kind == GuardKind.CONSTANT


class Autotuning:
    def __init__(self, server: Serving) -> None:
        self._server = server
        self._functions = live.launch_classes()[0]
        self._settings: dict[int, tuple[Any, dict[str, Any], Any]] = {}  # a snapshot, the keywords and the config
        self._keys: dict[tuple[Any, ...], Any] = {}  # Triton's key, by one that is quicker to make and no coarser
        self._choices: list[tuple[Any, Any, Any]] = []  # the autotuner, key and config of each that was not timed

    def forget_choices(self) -> None:
        """Let the JIT time what was chosen without timing."""
        for tuner, key, config in self._choices:
            if key in tuner.cache and tuner.cache[key] is config:
                del tuner.cache[key]
        self._choices.clear()

    def select(
        self, tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any], logs_miss: bool = False
    ) -> Selection | Refusal:
        """Try the config, with no hook and no launch. Heuristics run, as they do while a config is timed."""
        function = innermost(tuner)
        try:
            try:
                with self._server.detoured(function, _reach):
                    tuner.fn.run(*args, **{**kwargs, "warmup": True}, **config_kwargs(config))
            except _Reached as reached:
                return self._select_or_foresee(function, config, reached.args[0], reached.args[1], logs_miss)
            return Refusal(f"{function.__name__}: a wrapper in the autotuner does not call the kernel.")
        except Refusal as refusal:
            return refusal
        except Exception as error:  # the JIT raises it again, if it is the caller's
            return Refusal(f"{function.__name__}: {type(error).__name__}: {error}")

    def _select_or_foresee(
        self, function: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any], logs_miss: bool
    ) -> Selection | Refusal:
        try:
            return self._select_reached(function, config, args, kwargs, logs_miss)
        except Refusal as refusal:
            is_foreseen = self._server.is_strict and self._server.foresees_error(function, args, kwargs)
            return _FailedInBuild(*refusal.args) if is_foreseen else refusal

    def _select_reached(
        self, function: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any], logs_miss: bool
    ) -> Selection:
        served, kernel, kwargs = self._server.find(function, args, kwargs)
        may_change = config.pre_hook and any(map(is_descriptor, (*args, *kwargs.values())))
        calls = (may_change and list(_after_pre_hook(kernel, config, args, kwargs))) or [(args, kwargs)]
        for args, kwargs in calls[:-1]:
            try:
                return Selection(*kernel._select(*args, **kwargs), served)
            except Refusal:
                continue
        args, kwargs = calls[-1]
        if logs_miss:
            kernel[0,](*args, **kwargs)
        return Selection(*kernel._select(*args, **kwargs), served)

    def _best_config(self, tuner: Any, allowed: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The best tuned config that the bundle has for the call, or else None after a miss."""
        trials = [self.select(tuner, config, args, kwargs) for config in allowed]
        ranks = [(trial.distance, index) for index, trial in enumerate(trials) if isinstance(trial, Selection)]
        if ranks:
            return allowed[min(ranks)[1]]
        for config, trial in zip(allowed, trials, strict=True):
            if isinstance(trial, _FailedInBuild):  # its launch raises Triton's error
                return config
        if self._server.is_strict:  # otherwise the launch of the JIT's winner is logged
            self.select(tuner, allowed[0], args, kwargs, logs_miss=True)
        assert isinstance(trials[0], Refusal)
        self._server.miss(innermost(tuner), trials[0])
        return None

    def _run_new_key(self, tuner: Any, key: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Triton's own `run` prunes, fills the cache and resets outputs. The bundle's choice stands in for timing."""
        server, function = self._server, innermost(tuner)
        if not isinstance(function, self._functions):  # interpreted
            return server.stock_tuned_run(tuner, *args, **kwargs)
        allowed: list[Any] = []

        def prune_configs(given: Any) -> list[Any]:
            allowed.extend(tuner.prune_configs(given))
            return allowed

        @functools.cache
        def best() -> Any:
            if (config := self._best_config(tuner, allowed, args, kwargs)) is not None:
                self._choices.append((tuner, key, config))
                vars(untimed)["configs_timings"] = {}  # so that the autotuner itself gets no made-up ones
            return config

        def bench(*given: Any, config: Any, **named: Any) -> Any:
            if best() is not None:
                return [0.0 if config is best() else math.inf] * 3
            try:
                with server.detoured(function, server.jit_run):
                    return tuner._bench(*given, config=config, **named)
            except Exception:  # a server with no compiler will have no winner to log
                self.select(tuner, config, args, kwargs, logs_miss=True)
                raise

        def check_disk_cache(stored_key: Any, configs: Any, benchmark: Callable[[], None]) -> Any:
            if hooks.load_stored_winner(type(tuner).check_disk_cache, tuner, stored_key, configs):
                return True
            return tuner.check_disk_cache(stored_key, configs, benchmark) if best() is None else benchmark()

        untimed = hooks.StandIn(tuner, prune_configs=prune_configs, _bench=bench, check_disk_cache=check_disk_cache)
        return server.stock_tuned_run(untimed, *args, **kwargs)

    def run(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        named = tuner.nargs = dict(zip(tuner.arg_names, args))  # noqa: B905  (the keyword would double its cost)
        if len(tuner.configs) > 1:
            given = {**named, **kwargs}
            quick = (tuner, *kwargs, *map(given.get, key_names(tuner)), *map(getattr, given.values(), _DTYPE, _NONE))
            try:
                key = self._keys[quick]
            except (KeyError, TypeError):
                key = self._learn_key(quick, tuner, args, kwargs)
            if key not in tuner.cache:
                return self._run_new_key(tuner, key, args, kwargs)
            config = tuner.best_config = tuner.cache[key]
        else:
            config = tuner.best_config = tuner.configs[0]
        known = self._settings.get(id(config))
        if known is None or not known[0].holds():  # libraries change their configs in place
            known = self._learn_settings(config)
        settings = known[1]
        if config.pre_hook is not None:
            if self._server.is_strict and isinstance(tuner.fn, self._functions):
                own = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
                self._server.check_before_hooks(tuner.fn, args, own | settings)
            config.pre_hook({**named, **kwargs, **settings})
        launched = tuner.fn.run(*args, **kwargs, **settings)
        tuner.nargs = None
        return launched

    def _learn_key(self, quick: tuple[Any, ...], tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        key = hooks.cache_key(self._server.stock_tuned_run, tuner, args, kwargs)
        if len(self._keys) >= _MAX_KEYS:
            self._keys.clear()
        with suppress(TypeError):  # a dtype that cannot be hashed
            self._keys[quick] = key
        return key

    def _learn_settings(self, config: Any) -> tuple[Any, dict[str, Any], Any]:
        known = (snapshot((), [vars(config), config.kwargs]), config_kwargs(config), config)
        if len(self._settings) >= _MAX_KEYS:
            self._settings.clear()
        if type(config).__module__.startswith("triton."):  # a subclass may work its keywords out anew each time
            self._settings[id(config)] = known
        return known
