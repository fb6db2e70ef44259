"""Gives `torch.compile` its kernels from the bundle. Inductor still writes and launches them."""

import copy
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from typing import Any

from drydock.compiler import live
from drydock.compiler.imports import ImportPatches
from drydock.compiler.outcomes import choices, digest_of
from drydock.schema.errors import Refusal
from drydock.schema.kernel import GuardKind
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, is_at_least
from drydock.serve.compiled.kernels import Serving
from drydock.serve.compiled.sources import served_source

_RUNTIME = "torch._inductor.runtime.triton_heuristics"
_SEARCHES = ("coordinate_descent_tuning", "combo_tuning_groups")  # each would compile new configs
_FIXED = ("TEMPLATE", "USER_AUTOTUNE", "FIXED")  # kinds of kernel that take only the configs which they list


class Inductor:
    def __init__(self, server: Serving, undo: ExitStack) -> None:
        self._server, self._undo, self._imports = server, undo, ImportPatches(undo)
        self._served = weakref.WeakSet[Any]()

    def _patch(self, name: str, patch: Callable[[Any], None]) -> None:
        self._imports.add(name, lambda module: patch(module) if is_at_least(OLDEST_FOR_COMPILE) else None)

    def repeat_choices(self) -> None:
        """Timing might choose otherwise than the build did, and Inductor would then write other kernels."""
        outcomes = self._server.bundle.outcomes
        self._patch(choices.PADDING, functools.partial(choices.repeat_padding, self._undo, outcomes))
        self._patch(choices.SELECTION, functools.partial(choices.repeat_selections, self._undo, outcomes))
        self._patch("torch._inductor.codecache", self._keep_graphs_apart)

    def _keep_graphs_apart(self, codecache: Any) -> None:
        """Inductor's cache must not mix graphs that were made under these choices with those of other programs."""
        stock = codecache.FxGraphHashDetails.__init__

        def initialise(details: Any, *args: Any, **kwargs: Any) -> None:
            stock(details, *args, **kwargs)
            outcomes = self._server.bundle.outcomes().items()
            if made := sorted((question, repr(one["choice"])) for question, one in outcomes if "choice" in one):
                details.drydock_choices = digest_of(made)

        live.patch(self._undo, codecache.FxGraphHashDetails, "__init__", initialise)

    def serve_kernels(self) -> None:
        self._patch("torch._inductor.async_compile", self._serve_before_workers)
        self._patch(_RUNTIME, self._serve_on_precompile)

    def _serve_before_workers(self, module: Any) -> None:
        """A miss goes on to Inductor's own workers and caches."""
        stock = module.AsyncCompile.triton

        def compile_kernel(compiler: Any, kernel_name: str, source_code: str, *args: Any, **kwargs: Any) -> Any:
            if os.environ.get("TRITON_INTERPRET") != "1":
                getattr(module, "_set_triton_libdevice_path", lambda: None)()  # a setting that the build had too
                tuner = module._load_triton_kernel_from_source(kernel_name, source_code)
                if self._serves(tuner):
                    return tuner
            return stock(compiler, kernel_name, source_code, *args, **kwargs)

        live.patch(self._undo, module.AsyncCompile, "triton", compile_kernel)

    def _serve_on_precompile(self, runtime: Any) -> None:
        stock = runtime.CachingAutotuner.precompile

        def precompile(tuner: Any, warm_cache_only: bool = False, *args: Any, **kwargs: Any) -> None:
            if warm_cache_only or not self._serves(tuner):
                stock(tuner, warm_cache_only, *args, **kwargs)

        live.patch(self._undo, runtime.CachingAutotuner, "precompile", precompile)

    def _serves(self, tuner: Any) -> bool:
        """Give the tuner its launchers, or else return False after a miss."""
        if tuner.compile_results or tuner.device_props.type not in ("cuda", "hip") or tuner.triton_interpret:
            return tuner in self._served
        try:
            with tuner.lock:
                if not tuner.compile_results:
                    self._fill(tuner)
                    self._served.add(tuner)
        except Exception as error:
            tuner.compile_results, tuner.launchers = [], []
            cause = str(error) if isinstance(error, Refusal) else f"{tuner.fn.__name__}: {error!r}"
            self._server.miss(tuner.fn, Refusal(cause))
            return False
        return True

    def _fill(self, tuner: Any) -> None:
        results = self._found(tuner, tuner.configs)
        is_whole = len(results) == len(tuner.configs)
        if not (results := results or self._found(tuner, self._built_configs(tuner))):
            self._server.check_hooks(tuner.fn)
            raise Refusal(
                f"{tuner.fn.__name__}: the bundle lacks this kernel of Inductor's. Build with a script that calls the "
                "compiled function with such inputs, and with the same torch and settings."
            )
        tuner.compile_results = results
        tuner._make_launchers()
        # For a kernel that takes many registers, this tries one more config.
        vars(tuner)["_precompile_config"] = functools.partial(self._result, tuner)
        try:
            with suppress(Refusal):
                tuner._dynamic_scale_rblock()
        finally:
            del vars(tuner)["_precompile_config"]
        tuner._make_launchers()
        searches = [name for name in _SEARCHES if tuner.inductor_meta.get(name)]
        tuner.inductor_meta = tuner.inductor_meta | dict.fromkeys(searches)
        if searches or not is_whole:  # the winner of a lesser contest must not reach Inductor's cache
            tuner.save_cache_hook = None

    def _found(self, tuner: Any, configs: Any) -> list[Any]:
        results = []
        for config in configs:
            with suppress(Refusal):
                results.append(self._result(tuner, config))
        return results

    def _result(self, tuner: Any, config: Any) -> Any:
        runtime, meta = sys.modules[_RUNTIME], tuner._create_compile_meta(config)
        source = runtime.ASTSource(tuner.fn, meta["signature"], meta["constants"], meta["configs"][0])
        options = tuner._create_compile_options(config, meta)
        target = SimpleNamespace(backend=meta["device_type"], arch=meta["cc"])
        kernel = served_source(
            self._server, lambda: runtime.triton.compile(source, options=options), source, target, options
        )
        return runtime.TritonCompileResult(kernel, config, meta, tuner.inductor_meta)

    def _built_configs(self, tuner: Any) -> Iterator[Any]:
        """A build on a GPU has only the winner, which a search may have found. Each is right for any size."""
        if tuner.heuristic_type.name in _FIXED or tuner.inductor_meta.get("deterministic"):
            return
        model, seen = tuner.configs[0], set()
        for kernel in self._server.bundle.kernels_named(tuner.fn.__name__):
            for variant in kernel._decoded().variants:
                values = {option.name: option.value.plain for option in variant.options}
                pairs = zip(kernel._decoded().arguments, variant.guards, strict=True)
                values |= {one.name: guard.value.plain for one, guard in pairs if guard.kind == GuardKind.CONSTANT}
                wanted = {name: values.get(name) for name in (*model.kwargs, "num_warps", "num_stages")}
                if None not in wanted.values() and (key := tuple(wanted.values())) not in seen:
                    seen.add(key)
                    config = copy.copy(model)
                    config.kwargs = {name: wanted[name] for name in model.kwargs}
                    config.num_warps, config.num_stages = wanted["num_warps"], wanted["num_stages"]
                    yield config
