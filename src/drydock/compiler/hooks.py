"""What a launch consults in Triton besides its kernel: hooks, the allocator, and winners on disk."""

import glob
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import Context, ContextVar
from typing import Any, NoReturn

from drydock import _native
from drydock.compiler import live
from drydock.schema.identity.watch import snapshot


class _Stopped(BaseException):
    """Ends one of Triton's methods early, past any `except Exception`. It carries the callback's arguments."""


def _stop(*args: Any, **kwargs: Any) -> NoReturn:
    raise _Stopped(args, kwargs)


class StandIn:
    """Takes an object's place as `self` in one of its methods, with some attributes replaced."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self._original, name, value)


def global_hooks() -> tuple[tuple[Any, str], ...]:
    """The owner and name of each. They are found by name, so that a new release's count too."""
    import triton

    knobs = vars(triton.knobs).values() if hasattr(triton, "knobs") else ()
    groups = [group for group in knobs if type(group).__name__.endswith("_knobs")]
    return tuple(
        (owner, name)
        for owner in groups or (triton.JITFunction, triton.compiler.CompiledKernel)
        for name in dir(owner)
        if name.endswith(("_hook", "listener")) and not name.startswith(("_", "add_pre_run"))
    )


def is_set(hook: Any) -> bool:
    """A hook that is not set is None, or a chain with no `calls`."""
    return hook is not None and getattr(hook, "calls", None) != []


def hooks_set(hooks: Sequence[tuple[Any, str]]) -> list[str]:
    return [name for owner, name in hooks if is_set(getattr(owner, name))]


def async_mode() -> Any:
    """The `triton.AsyncCompileMode` that is in force, if one is."""
    module = sys.modules.get("triton.runtime._async_compile")
    return module.active_mode.get() if module else None


def compiled_as_asked(compile_: Callable[[], Any]) -> Any:
    """The kernel, or under `triton.AsyncCompileMode` a future of it."""
    if not (mode := async_mode()):
        return compile_()
    callbacks = [lambda _: None] * (len(inspect.signature(mode.submit).parameters) - 2)
    return mode.submit(object(), compile_, *callbacks)


def snapshot_of(hooks: Sequence[tuple[Any, str]]) -> _native.Snapshot:
    """It holds until a hook is replaced, or added to a chain. A group of knobs keeps what is set in its `vars`."""
    on_classes = [(owner, name, getattr(owner, name)) for owner, name in hooks if isinstance(owner, type)]
    groups = {id(owner): vars(owner) for owner, _ in hooks if not isinstance(owner, type)}
    chains = [chain for owner, name in hooks if hasattr(chain := getattr(owner, name), "calls")]
    bindings = [*on_classes, *((vars(chain), "calls", chain.calls) for chain in chains)]
    return snapshot(bindings, [*groups.values(), *(chain.calls for chain in chains)])


def modules_with_compile() -> tuple[Any, ...]:
    import triton

    return triton, triton.compiler, triton.compiler.compiler


def before_each_compile(undo: ExitStack, check: Callable[[Any], None]) -> None:
    """`check` gets the function, or None for a file of IR. No reference to `compile`, however old, gets past it."""
    module = modules_with_compile()[-1]
    stock = module.get_cache_manager

    def get_cache_manager(key: str) -> Any:
        if (caller := sys._getframe(1)).f_globals is vars(module):
            names = caller.f_locals
            check(getattr(names["src"], "fn", None) if "src" in names else names.get("fn"))  # 2.2 has no sources
        return stock(key)

    live.patch(undo, module, "get_cache_manager", get_cache_manager)


class Preloading(StandIn):
    """A function whose `preload` stops where it would compile."""

    compile = staticmethod(_stop)

    def _do_compile(self, *args: Any, **kwargs: Any) -> Any:
        return type(self._original)._do_compile(self, *args, **kwargs)


def preloaded_source(stock_preload: Callable[..., Any], function: Any, data: str) -> tuple[Any, Any, Any]:
    """The source, target and options that `preload` would compile.

    Up to 3.4 it calls `triton.compile`, whose patch must pass on to the `compile` of a function that is `Preloading`.
    """
    try:
        Context().run(stock_preload, Preloading(function), data)  # outside any AsyncCompileMode
    except _Stopped as stopped:
        source, target, options = _compile_arguments(*stopped.args[0], **stopped.args[1])
        source.fn = function
        return source, target, options
    raise AssertionError("preload did not compile")


def _compile_arguments(src: Any, target: Any = None, options: Any = None) -> tuple[Any, Any, Any]:
    return src, target, options


def hook_keywords(
    stock_run: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The keywords that `pre_run_hooks` get. The JIT adds some of its own, such as `debug`."""
    try:
        stock_run(StandIn(function, pre_run_hooks=[_stop]), *args, grid=None, warmup=True, **kwargs)
    except _Stopped as stopped:
        return dict(stopped.args[1])
    except Exception:  # the JIT cannot start here, as on AMD with no C compiler
        pass
    return kwargs


def constexpr_class() -> type:
    import triton.language as tl

    return type(tl.constexpr(0))


def current_allocator() -> Callable[[int, int, int], Any]:
    """What `triton.set_allocator` was given, or else Triton's own, which raises."""
    from triton.runtime import _allocation

    held = _allocation._allocator
    allocator: Callable[[int, int, int], Any] = held.get() if isinstance(held, ContextVar) else held
    return allocator


class _KeyProbe:
    def __contains__(self, key: object) -> NoReturn:
        _stop(key)


def cache_key(stock_run: Callable[..., Any], tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The key under which an autotuner with several configs looks the call up in its `cache`."""
    try:
        stock_run(StandIn(tuner, cache=_KeyProbe()), *args, **kwargs)
    except _Stopped as stopped:
        return stopped.args[0][0]
    raise AssertionError("the autotuner did not look in its cache")


def load_stored_winner(check_disk_cache: Callable[..., Any], tuner: Any, key: Any, configs: Sequence[Any]) -> bool:
    """Put the winner that `cache_results` stored in the autotuner's `cache`, if there is one. Nothing is stored."""
    import triton

    knobs = triton.knobs.cache
    is_in_files = knobs.manager_class in (None, triton.runtime.cache.FileCacheManager)
    # Triton hashes all its own files to ask, which is slow, and makes a folder.
    if is_in_files and not glob.glob(os.path.join(glob.escape(knobs.dir), "*", "*.autotune.json")):
        return False
    try:
        check_disk_cache(tuner, key, configs, _stop)
    except _Stopped:
        return False
    return True
