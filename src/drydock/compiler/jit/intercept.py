"""Replaces Triton's launch with a report of the call. It is for the capture process only."""

import functools
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from drydock.compiler.adapters import Adapter
from drydock.compiler.adapters.compiles import compiling_by
from drydock.compiler.adapters.options import option_fault
from drydock.compiler.hooks import cache_key, global_hooks, hooks_set
from drydock.compiler.import_stubs import stubbed_imports
from drydock.compiler.jit.calls import Call, with_config
from drydock.compiler.jit.keys import key_of
from drydock.compiler.jit.launch_sites import passed_literals
from drydock.compiler.wrappers import config_kwargs, depends_on_call, innermost, tuning_key
from drydock.schema.constants import to_value
from drydock.schema.errors import DrydockError, suggestion
from drydock.schema.kernel import Win
from drydock.schema.tensors import is_descriptor, is_tensor


class Listener(Protocol):
    def launch(self, call: Call, is_warmup: bool) -> object:
        """Record the call, and return a fake compiled kernel. That reports its own launches."""

    def fits(self, call: Call) -> bool:
        """Whether the call's autotune config can run on the target."""

    def try_config(self, call: Call) -> None:
        """Record the call if its autotune config turns out to fit, without waiting to know."""


@dataclass
class _Wrapper:
    """An autotuner or a heuristic that the current launch is passing through."""

    owner: Any
    trial: Any = None  # the config being tried
    found_fit: bool = False


class _Wrappers(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Wrapper] = []

    @contextmanager
    def within(self, owner: Any) -> Iterator[None]:
        self.stack.append(_Wrapper(owner))
        try:
            yield
        finally:
            self.stack.pop()


class _TrialEnded(BaseException):
    """Ends a config's trial at the innermost launch. Its argument says whether the config fits."""


def _with_config(call: Call, tuner: Any, config: Any, won_on: str | None) -> Call:
    key = tuning_key(tuner, call.values) if won_on or depends_on_call(tuner) else ()
    return with_config(call, tuner, config, [key], Win(won_on, key) if won_on else None)


def _traits(value: Any) -> object:
    """All of an argument that a specialisation or a heuristic is likely to look at."""
    if isinstance(value, tuple):
        return tuple(map(_traits, value))
    if is_descriptor(value):
        return (_traits(value.base), tuple(value.block_shape))
    if is_tensor(value):
        return (str(value.dtype), value.data_ptr() % 16, tuple(getattr(value, "shape", ())))
    return to_value(value)


class Interceptor:
    def __init__(
        self,
        adapter: Adapter,
        listener: Listener,
        options: Mapping[str, Any],
        all_configs: bool,
        gpu: str | None = None,
    ) -> None:
        """With the name of a `gpu`, each launch also goes on to it, and autotuning is real."""
        self._gpu = gpu
        self._tuned_calls: set[object] = set()
        self._chosen: dict[Any, dict[Any, Any]] = defaultdict(dict)  # configs, by autotuner and key
        self._handles: dict[object, tuple[Any, Any]] = {}  # with the function, so that its id is never another's
        self._all_configs = all_configs
        self._adapter = adapter
        self._listener = listener
        self._wrappers = _Wrappers()
        self._defaults = adapter.parse_options({})
        self._option_names = list(self._defaults)
        self._options = options
        self.overruled: dict[str, str] = {}  # an option from the command line, and a kernel whose launch set another
        for name in options.keys() - self._option_names:
            release, target = adapter.release.version, adapter.target.name
            raise DrydockError(
                f"Triton {release} has no option {name} for {target}.{suggestion(name, self._option_names)} "
                f"Its options are {', '.join(sorted(self._option_names))}."
            )

    def install(self) -> None:
        from triton.runtime import autotuner, jit

        def run(function: Any, /, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> object:
            return self._launch(function, args, kwargs, grid, warmup)

        def bench(tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
            if not self._gpu:
                return [0.0 if self._is_first_fit(tuner, config, args, kwargs) else float("inf")] * 3
            with self._wrappers.within(tuner):
                self._wrappers.stack[-1].trial = config
                return stock_bench(tuner, *args, config=config, **kwargs)

        stock_bench, self._stock_tuned_run = autotuner.Autotuner._bench, autotuner.Autotuner.run
        jit.JITFunction.run = run
        autotuner.Autotuner._bench = bench
        for wrapper in (autotuner.Autotuner, autotuner.Heuristics):
            wrapper.run = self._tracking(wrapper.run)

    def _tracking(self, stock_run: Any) -> Any:
        @functools.wraps(stock_run)
        def run(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            with self._wrappers.within(owner), self._choosing_again(owner, args, kwargs):
                return stock_run(owner, *args, **kwargs)

        return run

    @contextmanager
    def _choosing_again(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[None]:
        """Calls with one autotune key may still need different variants, and then each needs every config.

        Only the build's own choices are forgotten. A winner that the code put in the cache stays.
        """
        if not self._all_configs or self._gpu or len(getattr(tuner, "configs", ())) < 2:
            yield
            return
        call = (tuner, _traits((*args, *(item for item in kwargs.items() if item[0] != "grid"))))
        key, chosen = cache_key(self._stock_tuned_run, tuner, args, kwargs), self._chosen[tuner]
        if call not in self._tuned_calls and key in tuner.cache and tuner.cache[key] is chosen.get(key):
            del tuner.cache[key]
        self._tuned_calls.add(call)
        is_new = key not in tuner.cache
        yield
        if is_new and key in tuner.cache:
            chosen[key] = tuner.cache[key]

    def _is_first_fit(self, tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Nothing can be timed, so the first config that fits the target wins."""
        stack = self._wrappers.stack
        if not stack or stack[-1].owner is not tuner:  # a subclass with a `run` of its own
            with self._wrappers.within(tuner):
                return self._is_first_fit(tuner, config, args, kwargs)
        wrapper = stack[-1]
        had_fit = wrapper.found_fit
        if had_fit and not self._all_configs:
            return False
        settings = config_kwargs(config)
        if conflicts := kwargs.keys() & config.kwargs.keys():
            raise ValueError(f"{', '.join(sorted(conflicts))}: set both by the launch and by its autotune config")
        if config.pre_hook:
            config.pre_hook({**dict(zip(tuner.arg_names, args, strict=False)), **kwargs, **settings})
        wrapper.trial = config
        try:
            tuner.fn.run(*args, **{**kwargs, **settings})
        except _TrialEnded as ended:
            wrapper.found_fit = had_fit or ended.args[0]
        finally:
            wrapper.trial = None
        return wrapper.found_fit and not had_fit

    def bind(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        names = function.arg_names
        if self._adapter.release.number == (2, 2):  # only 2.2 takes a stream and a device at a launch
            kwargs = {name: kwargs[name] for name in kwargs if name not in ("stream", "device", "device_type")}
        for name in kwargs.keys() - names - set(self._option_names):
            raise TypeError(
                f"{function.__name__} has no argument or option named {name}."
                f"{suggestion(name, names + self._option_names)}"
            )
        try:
            bound = function.signature.bind(*args, **{name: value for name, value in kwargs.items() if name in names})
        except TypeError as error:
            raise TypeError(f"{function.__name__}: {error}") from None
        bound.apply_defaults()
        given = {name: value for name, value in kwargs.items() if name in self._option_names and value is not None}
        for name in given.keys() & self._options.keys():
            if to_value(given[name]) != to_value(self._options[name]):
                self.overruled.setdefault(name, function.__name__)
        forced = frozenset(self._options.keys() - given.keys())
        call = Call(function, dict(bound.arguments), {**self._options, **given}, forced_options=forced)
        return replace(call, default_options=self._options, literals=passed_literals(function, args, kwargs))

    def _record_real(self, call: Call, trials: Sequence[_Wrapper]) -> None:
        if not trials:
            self._listener.launch(call, is_warmup=True)
        elif self._all_configs and not trials[-1].found_fit:
            trials[-1].found_fit = True  # a config is launched many times while it is timed
            self._listener.try_config(call)

    def _launch(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any, is_warmup: bool
    ) -> object:
        call = self.bind(function, args, kwargs)
        trials = []
        for wrapper in {id(wrapper.owner): wrapper for wrapper in self._wrappers.stack}.values():
            if innermost(wrapper.owner) is not function:
                continue
            if hasattr(wrapper.owner, "configs"):
                config = wrapper.trial or wrapper.owner.best_config
                call = _with_config(call, wrapper.owner, config, None if wrapper.trial else self._gpu)
                trials += [wrapper] if wrapper.trial else []
            else:
                call = replace(call, computed=call.computed | frozenset(wrapper.owner.values))
        if self._gpu:
            self._record_real(call, trials)
            return self._adapter.stock_run(function, *args, grid=grid, warmup=is_warmup, **{**kwargs, **call.options})
        if trials:
            if self._all_configs:
                self._listener.try_config(call)
            raise _TrialEnded(trials[-1].found_fit or self._listener.fits(call))
        return self._through_jit(call, args, kwargs, grid, is_warmup)

    def _handle_for(self, call: Call) -> Any:
        """A benchmark may repeat a launch a million times, and only the first has anything to record."""
        known = key_of(call)
        key = (id(call.function), known, call.config, call.config_options, call.computed, *call.literals.items())
        if known and key in self._handles:
            return self._handles[key][1]
        handle = self._listener.launch(call, is_warmup=True)
        if known and handle is not None:
            self._handles[key] = call.function, handle
        return handle

    def _through_jit(
        self, call: Call, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any, is_warmup: bool
    ) -> object:
        """The stock JIT runs its hooks, fills its caches and makes its futures, with a handle for what it compiles."""
        function, adapter, handles = call.function, self._adapter, []

        def compile_(*_args: object, **_kwargs: object) -> Any:
            handles.append(self._handle_for(call))
            return handles[0]

        if option_fault(call.options, self._defaults, adapter.target):
            self._handle_for(call)  # the listener has a better message than Triton's
        keywords = adapter.jit_options({name: value for name, value in call.options.items() if name in kwargs})
        keywords |= {name: value for name, value in kwargs.items() if name in call.values}
        keywords |= {"device_type": "cuda"} if adapter.release.number == (2, 2) else {}
        with compiling_by(compile_), stubbed_imports():
            kernel = adapter.stock_run(function, *args, grid=(1,), warmup=True, **keywords)
        if type(kernel).__name__ == "FutureKernel":
            if is_warmup:
                return kernel
            kernel.result()
        if kernel is None and not handles and hooks_set(global_hooks()):  # one of them has stopped it
            return None
        handle = handles[0] if handles else self._handle_for(call)
        if handle is not None and not is_warmup:
            handle.launch_as_jit(grid, call.values)
        return handle
