"""`drydock.install`: existing `@triton.jit` calls launch from a bundle."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from drydock.compiler import live
from drydock.compiler.wrappers import config_kwargs, innermost, key_names
from drydock.launch.loaded import Kernel, load
from drydock.model.errors import DrydockError, Refusal
from drydock.model.identity import Identity

_logger = logging.getLogger("drydock")
_MOST_LOGGED = 1000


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
    """Nothing is launched. The variant, its distance from a tuned key and the device's name are returned."""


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
                Refusal(f"{function.__name__}: the caller uses the compiled kernel, which only the JIT has.")
            )
            self._compiled = self._server.jit_run(function, *args, grid=(1,), warmup=True, **kwargs)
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
        self.bundle = load(path, skip_pre_hooks=True)
        self.misses: dict[str, None] = {}
        self._strict = strict
        self._served: dict[int, tuple[Any, Identity, Kernel | None]] = {}
        self._configs: dict[tuple[Any, ...], Any] = {}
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

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def miss(self, refusal: Refusal) -> None:
        if self._strict:
            raise Refusal(f"{refusal} (Strict serving does not fall back to the JIT.)") from None
        if str(refusal) not in self.misses and len(self.misses) < _MOST_LOGGED:
            self.misses[str(refusal)] = None
            _logger.warning("drydock: falling back to the JIT. %s", refusal)

    def kernel_for(self, function: Any) -> Kernel:
        """By the function's identity as it is now, so that an edited kernel never gets the old binary."""
        known = self._served.get(id(function))
        if known is None or not known[1].still_holds():
            identity = Identity(function)
            known = self._served[id(function)] = (function, identity, self._find(function.__name__, identity.digest))
        if known[2] is None:
            state = (
                "has changed since the bundle was built" if function.__name__ in self.bundle else "is not in the bundle"
            )
            raise Refusal(
                f"{function.__name__}, or something that it uses, {state}. Build {self.path} with a call of it."
            )
        return known[2]

    def _find(self, name: str, digest: str) -> Kernel | None:
        if f"{name}@{digest}" in self.bundle:
            return self.bundle[f"{name}@{digest}"]
        for label in self.bundle:
            if label.partition("@")[0] == name and digest in self.bundle[label]._decoded().other_ids.values():
                return self.bundle[label]
        if log := os.environ.get("DRYDOCK_MISSES"):
            with suppress(OSError), open(log, "a") as file:
                file.write(json.dumps({"kernel": name, "id": digest, "outcome": "absent"}) + "\n")
        return None

    def launch(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.kernel_for(function)[grid](*args, **kwargs)

    def _plain_route(self) -> Callable[..., Any]:
        def run(function: Any, /, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
            route = type(grid)
            if route is Probe:
                return self.kernel_for(function)._select(*args, **kwargs)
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
                    self.miss(refusal)
                    return self.jit_run(function, *args, grid=grid, warmup=False, **kwargs)
            return _LazyHandle(self, (function, args, kwargs))

        return run

    def run_config(self, tuner: Any, config: Any, route: Routed, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        settings = {**kwargs, **config_kwargs(config)}
        if config.pre_hook:
            config.pre_hook({**dict(zip(tuner.arg_names, args, strict=False)), **settings})
        return tuner.fn.run(*args, **{**settings, "grid": route})

    def probe(
        self, tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[int, float, str] | None:
        try:
            found: tuple[int, float, str] = self.run_config(tuner, config, Probe(kwargs["grid"]), args, kwargs)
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
        if key in self._configs:
            with suppress(Refusal):  # another config may have been built for this call
                tuner.best_config = self._configs[key]
                return self.run_config(tuner, tuner.best_config, route, args, kwargs)
        try:
            self.kernel_for(innermost(tuner))
            config = tuner.best_config = self._configs[key] = self._best_config(tuner, args, kwargs)
            return self.run_config(tuner, config, route, args, kwargs)
        except Refusal as refusal:
            if route is grid:
                raise
            self.miss(refusal)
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
