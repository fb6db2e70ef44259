"""`drydock.install`: existing `@triton.jit` calls launch from a bundle."""

import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from drydock.compiler import live
from drydock.compiler.wrappers import config_kwargs, innermost, key_names
from drydock.launch.loaded import Kernel
from drydock.launch.lookup import Lookup
from drydock.model.errors import DrydockError, Refusal

_logger = logging.getLogger("drydock")
_MOST_LOGGED = 1000

Probed = tuple[int, float, str, Kernel]  # the variant, its distance from a tuned key, the device's name, the kernel


@dataclass
class Routed:
    """Takes the grid's place on the way through an autotuner and heuristics, to say how the launch is to go."""

    grid: Any

    def __call__(self, meta: Mapping[str, Any]) -> Any:
        return self.grid(meta) if callable(self.grid) else self.grid


class ToBundle(Routed):
    """A refusal is raised."""


class ToJit(Routed):
    """The bundle is passed over."""


class Probe(Routed):
    """Nothing is launched, and a `Probed` is returned."""


class _LazyHandle:
    """In place of the CompiledKernel that a launch returns. To ask it for anything is to compile."""

    __slots__ = ("_call", "_compiled", "_server")

    def __init__(self, server: "Server", call: tuple[Any, Sequence[Any], Mapping[str, Any]]) -> None:
        self._server = server
        self._call = call
        self._compiled: Any = None

    def _kernel(self) -> Any:
        if self._compiled is None:
            function, args, kwargs = self._call
            self._server.miss(
                function, Refusal(f"{function.__name__}: the caller uses the compiled kernel, which only the JIT has.")
            )
            self._compiled = self._server.jit_run(function, *args, grid=(1,), warmup=True, **kwargs)
            self._call = (function, (), {})  # lets the call's tensors go
        return self._compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel()[grid]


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
        return {ours: getattr(known, torchs) for ours, torchs in fields.items()}
    except (KeyError, AttributeError):  # an older torch
        return None


class Server:
    """Patches Triton's launch, until `undo`."""

    _installed: "Server | None" = None
    path: str

    def __init__(self, path: str | os.PathLike[str], strict: bool) -> None:
        if Server._installed:
            raise DrydockError(f"{Server._installed.path} is already installed. Undo that first.")
        self.path = os.fspath(path)
        self.lookup = Lookup(self.path)
        self._logged: set[str] = set()
        self._strict = strict
        self._configs: dict[tuple[Any, ...], Any] = {}  # by autotune key; None where the JIT has taken over
        self._patches = ExitStack()
        functions, tuners = live.launch_classes()
        self.jit_run: Callable[..., Any] = functions.run
        self.stock_tuned_run: Callable[..., Any] = tuners.run
        live.patch(self._patches, functions, "run", self._plain_route())
        live.patch(self._patches, tuners, "run", lambda tuner, /, *args, **kwargs: self.run_tuned(tuner, args, kwargs))
        live.defer_c_compiler(self._patches, _device_properties)
        Server._installed = self

    def undo(self) -> None:
        """Give Triton its own launch back. The bundle's kernels stay loaded, since a graph may hold them."""
        self._patches.close()
        if Server._installed is self:
            Server._installed = None

    def miss(self, function: Any, refusal: Refusal) -> None:
        """Return only if the call may go to the JIT."""
        if self._strict:
            raise Refusal(f"{refusal} (Strict serving does not fall back to the JIT.)") from None
        if self.lookup.was_edited(function):
            raise Refusal(f"{refusal} (An edited kernel does not fall back to unedited code.)") from None
        if str(refusal) not in self._logged and len(self._logged) < _MOST_LOGGED:
            self._logged.add(str(refusal))
            _logger.warning("drydock: falling back to the JIT. %s", refusal)

    def launch(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        kernel, kwargs = self.lookup.find(function, args, kwargs)
        kernel[grid](*args, **kwargs)

    def unhooked_jit_run(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """For a call whose `pre_run_hooks` have run."""
        with live.patched(function, "pre_run_hooks", []) if getattr(function, "pre_run_hooks", ()) else nullcontext():
            return self.jit_run(function, *args, grid=grid, warmup=False, **kwargs)

    def _plain_route(self) -> Callable[..., Any]:
        def run(function: Any, /, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
            route = type(grid)
            if route is Probe:
                kernel, completed = self.lookup.find(function, args, kwargs)
                return (*kernel._select(*args, **completed), kernel)
            if route is ToJit:
                return self.jit_run(function, *args, grid=grid.grid, warmup=warmup, **kwargs)
            if not warmup:
                for hook in getattr(function, "pre_run_hooks", ()):
                    hook(*args, **kwargs)
                try:
                    self.launch(function, grid.grid if route is ToBundle else grid, args, kwargs)
                except Refusal as refusal:
                    if route is ToBundle:
                        raise
                    self.miss(function, refusal)
                    return self.unhooked_jit_run(function, grid, args, kwargs)
            return _LazyHandle(self, (function, args, kwargs))

        return run

    def run_config(self, tuner: Any, config: Any, route: Routed, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        settings = {**kwargs, **config_kwargs(config)}
        if config.pre_hook:
            config.pre_hook({**dict(zip(tuner.arg_names, args, strict=False)), **settings})
        return tuner.fn.run(*args, **{**settings, "grid": route})

    def probe(self, tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Probed | None:
        try:
            found: Probed = self.run_config(tuner, config, Probe(kwargs["grid"]), args, kwargs)
        except Refusal:
            return None
        return found

    def _best_config(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Of the configs that pruning allows and the bundle has, the best tuned. If none, the first allowed."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        allowed = tuner.prune_configs(dict(kwargs)) if len(tuner.configs) > 1 else tuner.configs
        tuner.nargs = None
        probes = ((self.probe(tuner, config, args, kwargs), order) for order, config in enumerate(allowed))
        return allowed[min(((found[1], order) for found, order in probes if found), default=(0, 0))[1]]

    def run_tuned(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        grid = kwargs["grid"]
        if type(grid) is ToJit:
            return self.stock_tuned_run(tuner, *args, **kwargs)
        given = dict(zip(tuner.arg_names, args, strict=False), **kwargs)
        dtypes = [getattr(value, "dtype", None) for value in given.values()]
        key = (tuner, *[given.get(name) for name in key_names(tuner)], *dtypes)
        route = grid if isinstance(grid, Routed) else ToBundle(grid)
        if config := self._configs.get(key):
            with suppress(Refusal):  # another config may have been built for this call
                tuner.best_config = config
                return self.run_config(tuner, config, route, args, kwargs)
        if config or key not in self._configs or route is grid:
            try:
                best = tuner.best_config = self._best_config(tuner, args, kwargs)
                launched = self.run_config(tuner, best, route, args, kwargs)
            except Refusal as refusal:
                if route is grid:
                    raise
                self.miss(innermost(tuner), refusal)
                self._configs[key] = config
            else:
                self._configs[key] = best
                return launched
        return self.stock_tuned_run(tuner, *args, **{**kwargs, "grid": ToJit(grid)})


class Installation:
    """What `drydock.install` returns. Also a context manager."""

    def __init__(self, server: Server) -> None:
        self._server = server

    def undo(self) -> None:
        """Give Triton its own launch back."""
        self._server.undo()

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def install(bundle: str | os.PathLike[str], *, strict: bool = False) -> Installation:
    """Make existing `@triton.jit` calls launch from the bundle, with no compile and no autotuning.

    A call that the bundle cannot serve falls back to the JIT and is logged, or with `strict` raises DrydockError.
    """
    return Installation(Server(bundle, strict))
