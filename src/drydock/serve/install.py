"""`drydock.install`: existing `@triton.jit` calls launch from a bundle."""

import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from drydock import _native
from drydock.compiler import hooks, live
from drydock.launch.loaded import Kernel
from drydock.schema.copies import shared
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.tensors import is_descriptor
from drydock.serve.autotuning import Autotuning, Selection
from drydock.serve.bundles import Bundles, Installed
from drydock.serve.compiled import errors
from drydock.serve.compiled.compiles import Compiles
from drydock.serve.compiled.handles import Handles, LaunchHandle, PackedCall, bound, unpacked
from drydock.serve.compiled.inductor import Inductor
from drydock.serve.lookup import Lookup
from drydock.serve.refusals import as_refusal
from drydock.serve.rules import came_from_allocator

__all__ = ["Installation", "Selection", "Server", "install"]

_logger = logging.getLogger("drydock")
_installing = threading.RLock()
_MAX_LOGGED = 1000
_SERVED_HOOKS = ("launch_", "kernel_load_", "kernel_unload_")

# A launch that did not happen: the error, and what the grid function was given and returned, if it has run.
Miss = tuple[Exception, dict[str, Any] | None, Any]


class _Thread(threading.local):
    detour: tuple[Any, Callable[..., Any]] | None = None  # a function, and what its calls go to


def _repeating(meta: Mapping[str, Any], axes: Any) -> Callable[[dict[str, Any]], Any]:
    """A grid function with the effect of one that has already run."""
    return lambda values: values.update(meta) or axes


def _on_other_threads(hook: Callable[..., object]) -> Callable[..., object]:
    this = threading.get_ident()
    return lambda *args, **kwargs: threading.get_ident() == this or hook(*args, **kwargs)


def _device_properties(device: int) -> dict[str, int] | None:
    fields = {
        "max_shared_mem": "shared_memory_per_block_optin",
        "max_num_regs": "regs_per_multiprocessor",
        "multiprocessor_count": "multi_processor_count",
        "warpSize": "warp_size",
        "sm_clock_rate": "clock_rate",
        "mem_clock_rate": "memory_clock_rate",
        "mem_bus_width": "memory_bus_width",
    }
    try:
        known = sys.modules["torch"].cuda.get_device_properties(device)
        return {ours: getattr(known, theirs) for ours, theirs in fields.items()}
    except (KeyError, AttributeError):  # an older torch
        return None


class Server:
    """Patches Triton's launch, until `undo`. One serves all the bundles that are installed."""

    _installed: "Server | None" = None
    path: str
    serves_inductor = True

    def __init__(self, path: str | os.PathLike[str], strict: bool) -> None:
        functions, tuners = live.launch_classes()
        if Server._installed:
            raise DrydockError(f"{Server._installed.path} is already installed. Undo that first.")
        self.path, self.is_strict = os.fspath(path), strict  # it is strict if any bundle is
        self.bundle = Bundles()
        self.first = self.bundle.add(self.path, strict)
        self.lookup = Lookup(self.bundle)
        self.jit_run: Callable[..., Any] = functions.run
        self.stock_tuned_run: Callable[..., Any] = tuners.run
        self._autotuning = Autotuning(self)
        self.handles = Handles(self)
        self._hooks = hooks.global_hooks()
        self._unhooked: list[_native.Snapshot] = []  # from when no hook was set
        self._left_to_jit: dict[int, Any] = {}  # functions, by id
        self._logged: set[str] = set()
        self._thread, self._detours = _Thread(), list[None]()
        self._unhooking = threading.RLock()
        self._route = self._new_route()
        self._patches = ExitStack()
        self._patches.callback(self._autotuning.forget_choices)
        live.patch(self._patches, functions, "run", self._route)
        run_tuned = self._autotuning.run if type(self).run_tuned is Server.run_tuned else self.run_tuned
        live.patch(self._patches, tuners, "run", lambda tuner, /, *args, **kwargs: run_tuned(tuner, args, kwargs))
        self._compiles = Compiles(self, self._patches)
        live.defer_c_compiler(self._patches, _device_properties)
        self.handles.show_in_caches(self._patches)
        inductor = Inductor(self, self._patches)
        inductor.repeat_choices()
        if self.serves_inductor:
            inductor.serve_kernels()
        Server._installed = self
        shared("install", _install)  # an exported package's copy must add to this server

    def _new_route(self) -> _native.Route:
        ready = self.lookup.ready if type(self).launch is Server.launch else {}  # so that an overridden launch runs
        constexpr = hooks.constexpr_class()
        return _native.Route(self, ready, self._unhooked, self._detours, LaunchHandle, constexpr, self.is_strict)

    def _follow_bundles(self) -> None:
        self.lookup.forget()
        if self.is_strict != self.bundle.is_strict():
            self.is_strict, functions = not self.is_strict, live.launch_classes()[0]
            earlier, self._route = self._route, self._new_route()
            if functions.run is earlier:  # or other code has wrapped it
                functions.run = self._route

    def add(self, path: str | os.PathLike[str], strict: bool) -> Installed:
        added = self.bundle.add(os.fspath(path), strict)
        self._follow_bundles()
        return added

    def remove(self, installed: Installed) -> None:
        if self.bundle.installed == (installed,):
            self.undo()
        elif installed in self.bundle.installed:
            self.bundle.remove(installed)
            self._autotuning.forget_choices()
            self._follow_bundles()

    def undo(self) -> None:
        """Give Triton its own launch back. The bundle's kernels stay loaded, since a graph may hold them."""
        self._patches.close()
        if Server._installed is self:
            Server._installed = None

    @contextmanager
    def standing_aside(self) -> Iterator[None]:
        """Meanwhile Triton launches and autotunes by itself."""
        functions, tuners = live.launch_classes()
        with (
            live.patched(functions, "run", self.jit_run),
            live.patched(tuners, "run", self.stock_tuned_run),
            live.patched(self._compiles, "stands_aside", True),
        ):
            yield

    def miss(self, function: Any, refusal: Refusal) -> None:
        """Raise the refusal, unless the call may fall back to the JIT."""
        if self.is_strict and self.lookup.is_strict(function):
            raise Refusal(f"{refusal} (Strict serving does not fall back to the JIT.)") from refusal.__cause__
        if self.lookup.was_edited(function):
            raise Refusal(f"{refusal} (An edited kernel does not fall back to unedited code.)") from refusal.__cause__
        if str(refusal) not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(str(refusal))
            _logger.warning("drydock: falling back to the JIT. %s", refusal)

    def leave_to_jit(self, function: Any) -> None:
        """The code may have given the JIT's module some state, which the bundle's module lacks."""
        self._left_to_jit[id(function)] = function
        self.lookup.ready.pop(id(function), None)

    def still_has(self, kernel: Kernel, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the call's code is still that kernel's."""
        try:
            return self.lookup.find(function, args, kwargs)[0] is kernel
        except Refusal:
            return False
        finally:
            if id(function) in self._left_to_jit:
                self.leave_to_jit(function)  # `find` has made it ready again

    def check_hooks(self, function: Any) -> None:
        if not any(taken.holds() for taken in self._unhooked):
            taken = hooks.snapshot_of(self._hooks)
            self._unhooked[:] = [] if hooks.hooks_set(self._hooks) else [taken]
        names = () if self._unhooked else hooks.hooks_set(self._hooks)
        if names := [name for name in names if not name.startswith(_SERVED_HOOKS)]:
            if not self.lookup.is_strict(function):
                self.leave_to_jit(function)
            raise Refusal(f"{function.__name__}: Triton's {names[0]} is set, and only the JIT calls it. Unset it.")
        if id(function) in self._left_to_jit:
            raise Refusal(f"{function.__name__}: a hook may have set up the module that the JIT loaded.")

    def find(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Kernel, Kernel, Mapping[str, Any]]:
        """The function's kernel, that kernel as this call may use it, and the keywords. Any error is a refusal."""
        try:
            self.check_hooks(function)
            kernel, kwargs = self.lookup.find(function, args, kwargs)
            if (chosen := self.bundle.choose(kernel, function, args, kwargs)) is not kernel:
                self.lookup.confirm(function, chosen, args, kwargs)
            self.handles.note_use(function, kernel)
            return kernel, chosen, kwargs
        except Exception as error:
            raise as_refusal(function, error)  # noqa: B904  (it has its cause)

    def _check(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
        """Refuse the call, and log it, if its launch would be."""
        served, kernel, kwargs = self.find(function, args, kwargs)
        if missed := self._route.launch(kernel, (0,), *args, **kwargs):
            raise as_refusal(function, missed[0])
        return served

    def check_before_hooks(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Return False after a miss. A descriptor is not checked yet, since hooks are where its shapes are set."""
        try:
            if any(map(is_descriptor, (*args, *kwargs.values()))):
                self.check_hooks(function)
            else:
                self._check(function, args, kwargs)
        except Refusal as refusal:
            self._raise_as_built(function, args, kwargs)
            self.miss(function, refusal)
            return False
        return True

    def foresees_error(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        return errors.of_launch(self, function, args, kwargs) is not None

    def _raise_as_built(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if foreseen := errors.of_launch(self, function, args, kwargs):
            foreseen.raise_()

    @contextmanager
    def detoured(self, function: Any, run: Callable[..., Any]) -> Iterator[None]:
        """Send this thread's calls of the function to `run`."""
        self._detours.append(None)
        try:
            with live.patched(self._thread, "detour", (function, run)):
                yield
        finally:
            self._detours.pop()

    def launch(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel | Miss | None:
        """Return the kernel that ran. A subclass may raise a refusal in place of returning a miss."""
        served, kernel, kwargs = self.find(function, args, kwargs)
        if self._unhooked:
            return self._route.launch(kernel, grid, *args, **kwargs) or served
        try:
            kernel._select(*args, **kwargs)
        except Exception as error:
            return self._route.launch(kernel, (0,), *args, **kwargs) or (error, None, None)  # which logs it
        self.handles.of_call(function, served, args, kwargs).launch_as_jit(grid, bound(function, args, kwargs))
        return served

    def launch_kernel(
        self, function: Any, kernel: Kernel, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> bool:
        """For a compiled kernel's own launcher. Return False after a miss."""
        if missed := self._route.launch(kernel, grid, *args, **kwargs):
            self._report(function, missed[0])
        return not missed

    def unhooked_jit_run(
        self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], warmup: bool = False
    ) -> Any:
        """Run the JIT without `pre_run_hooks`, which have already run. Calls on other threads still get the hooks."""
        with ExitStack() as undo:
            if getattr(function, "pre_run_hooks", ()):
                undo.enter_context(self._unhooking)
                live.patch(undo, function, "pre_run_hooks", list(map(_on_other_threads, function.pre_run_hooks)))
            return self.jit_run(function, *args, grid=grid, warmup=warmup, **kwargs)

    def run_plain(self, function: Any, /, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        """JITFunction.run, for the calls that the extension does not launch itself."""
        if self._detours and (detour := self._thread.detour) and detour[0] is function:
            return detour[1](function, *args, grid=grid, warmup=warmup, **kwargs)
        if warmup:
            return self._warm_up(function, grid, args, kwargs)
        if getattr(function, "pre_run_hooks", ()) and not self.check_before_hooks(function, args, kwargs):
            return self.jit_run(function, *args, grid=grid, warmup=warmup, **kwargs)
        self._call_pre_run_hooks(function, args, kwargs)
        try:
            served = self.launch(function, grid, args, kwargs)
        except Refusal as refusal:
            served = (refusal, None, None)
        if isinstance(served, tuple):
            return self._go_on_in_jit(served, function, args, kwargs, grid)
        return LaunchHandle((self, served, tuple(kwargs), function, *args, *kwargs.values()))

    def _call_pre_run_hooks(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if pre_run_hooks := getattr(function, "pre_run_hooks", ()):
            keywords = hooks.hook_keywords(self.jit_run, function, args, kwargs)
            for hook in pre_run_hooks:
                hook(*args, **keywords)

    def _warm_up(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        foreseen, handle = None, None
        try:
            handle = self.handles.of_call(function, self._check(function, args, kwargs), args, kwargs)
        except Refusal as refusal:
            if not (foreseen := errors.of_launch(self, function, args, kwargs)):
                if not self.lookup.is_strict(function):  # strict serving raises only if the handle is used
                    self.miss(function, refusal)
                    return self.jit_run(function, *args, grid=grid, warmup=True, **kwargs)
                handle = LaunchHandle((self, refusal, (), function))  # type: ignore[assignment]
        self._call_pre_run_hooks(function, args, kwargs)
        compile_now = functools.partial(self.unhooked_jit_run, function, grid, args, kwargs, warmup=True)
        return hooks.compiled_as_asked(lambda: foreseen.compiled(compile_now) if foreseen else handle)

    def fall_back(self, missed: Miss, call: PackedCall) -> Any:
        """The extension calls this when its launch did not happen."""
        return self._go_on_in_jit(missed, *unpacked(call))

    def _report(self, function: Any, error: Exception) -> None:
        if came_from_allocator(error):
            raise error
        self.miss(function, as_refusal(function, error))

    def _go_on_in_jit(
        self, missed: Miss, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any
    ) -> Any:
        error, meta, axes = missed
        self._raise_as_built(function, args, kwargs)
        self._report(function, error)
        return self.unhooked_jit_run(function, grid if meta is None else _repeating(meta, axes), args, kwargs)

    def select(self, tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Selection | None:
        found = self._autotuning.select(tuner, config, args, kwargs)
        return found if isinstance(found, Selection) else None

    def run_tuned(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._autotuning.run(tuner, args, kwargs)


class Installation:
    """What `drydock.install` returns. Also a context manager."""

    def __init__(self, server: Server, installed: Installed | None = None) -> None:
        self._server, self._installed = server, installed

    def undo(self) -> None:
        """Stop serving this bundle. With the last, Triton gets its own launch back."""
        with _installing:
            self._server.remove(self._installed) if self._installed else self._server.undo()

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def _install(bundle: str | os.PathLike[str], *, strict: bool) -> Installation:
    live.launch_classes()  # under `drydock run`, a subprocess installs as it imports Triton
    with _installing:
        if server := Server._installed:
            return Installation(server, server.add(bundle, strict))
        server = Server(bundle, strict)
        return Installation(server, server.first)


def install(bundle: str | os.PathLike[str], *, strict: bool = False) -> Installation:
    """Make existing `@triton.jit` calls launch from the bundle, with no compile and no autotuning.

    A call that the bundle cannot serve falls back to the JIT and is logged, or with `strict` raises DrydockError.
    Several bundles may be installed at once. A strict miss raises before any hook or grid function has run, unless it
    depends on a heuristic, a descriptor's shapes or the grid. No hook or grid function runs twice for one call.

    Autotuning:

    - A winner in the autotuner's `cache`, or one stored by `cache_results`, runs or is a miss.
    - For a new key, pruning runs, and heuristics run for each config that is tried. The best tuned config in the bundle
      is chosen, or else the first. It stays in `cache` until `undo`, and is never written to disk. `reset_to_zero` or
      the autotuner's `pre_hook` runs once, as it does after timing.
    - A subclass of `Autotuner` that times in its own `run` times served launches, so build with `--configs all`.

    These are misses, as are calls that no variant accepts:

    - A call that omits an option, if the variant was built with anything but Triton's default.
    - `tl.constexpr(...)` for a plain argument, unless the script made such a call.
    - Tensors that are not on the current device.
    - A launch while a compile hook or listener is set. That kernel then stays with the JIT.
    - Any error inside Drydock.

    The rest of Triton:

    - Scratch comes from `triton.set_allocator`, which must be set wherever the JIT needs it.
    - Launch and load hooks, such as Proton's, are called. Launches then go through Python, which is slower.
    - `warmup` compiles nothing if the bundle has the call, or under `strict`. That includes `AsyncCompileMode`.
    - From Triton 3.0, `triton.compile(ASTSource(...))` is served if the script compiled that source with those options.
    - From Triton 3.0, a kernel's `preload` is served if the bundle has that exact specialisation.
    - Under `strict` any other compile raises, even through a reference to `triton.compile` taken before `install`.
    - A call whose error the script caught during the build raises that error again.
    - With `TRITON_INTERPRET`, kernels are interpreted as usual.
    """
    return shared("install", _install)(bundle, strict=strict)
