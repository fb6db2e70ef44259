"""Triton 3.0 and later, where each vendor's backend brings a driver and a stage table."""

import importlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import triton
from triton._C import libtriton
from triton.backends import compiler as backend_interface
from triton.compiler import compiler

from drydock.compiler.adapters.base import Adapter, Request, run_stage_table
from drydock.compiler.adapters.ptxas_log import noting_warnings
from drydock.compiler.job import LATE_SHORT_POINTERS, Compiled


def _call_by_name(function: Callable[..., Any], **offered: Any) -> Any:
    """Pass only the arguments that this release's function takes. Releases add parameters, but rename none."""
    return function(*(offered[name] for name in inspect.signature(function).parameters))


class Triton3Adapter(Adapter):
    @cached_property
    def gpu_target(self) -> Any:
        return backend_interface.GPUTarget(self.target.backend, self.target.arch, self.target.warp_size)

    @cached_property
    def backend(self) -> Any:
        return compiler.make_backend(self.gpu_target)

    def install_fake_driver(self, driver_parts: Mapping[str, Any]) -> None:
        # Inductor replaces any driver that is not an instance of the vendor's class.
        vendor, name = ("nvidia", "CudaDriver") if self.target.backend == "cuda" else ("amd", "HIPDriver")
        stock = getattr(importlib.import_module(f"triton.backends.{vendor}.driver"), name)
        driver: Any = object.__new__(type("FakeDriver", (stock,), {}))
        vars(driver).update(driver_parts, get_current_target=lambda: self.gpu_target)
        config = triton.runtime.driver
        config.set_active(driver)
        setattr(config, "_default" if hasattr(config, "_default") else "default", driver)

    def _options(self, given: Mapping[str, Any]) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.backend.parse_options(dict(given))

    def parse_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return dict(vars(self._options(given)))

    def _context(self) -> Any:
        context = libtriton.ir.context()
        libtriton.ir.load_dialects(context)
        self.backend.load_dialects(context)
        return context

    def front_end(self, request: Request) -> str:
        options = self._options(request.options)
        module = _call_by_name(
            request.native.make_ir,
            target=self.gpu_target,
            options=options,
            codegen_fns=_call_by_name(self.backend.get_codegen_implementation, options=options),
            module_map=getattr(self.backend, "get_module_map", dict)(),
            context=self._context(),
        )
        return str(module)

    def set_up_process(self, as_first: bool) -> None:
        libtriton.llvm.init_targets()
        if self.target.backend != "cuda":
            return
        if hasattr(libtriton.nvidia, "set_short_ptr"):
            libtriton.nvidia.set_short_ptr()
        elif self.release.number in LATE_SHORT_POINTERS and not as_first:
            # LLVM's flag cannot be unset, so a job that must do without it is given a new process.
            libtriton.llvm.translate_to_asm("", "nvptx64-nvidia-cuda", "sm_80", "", ["nvptx-short-ptr"], False, False)

    def back_end(self, path: str, after_stage: str, is_gluon: bool, options: Mapping[str, Any]) -> Compiled:
        parsed, context = self._options(options), self._context()
        table: dict[str, Callable[[Any, dict[str, Any]], Any]] = {}
        language = getattr(getattr(backend_interface, "Language", None), "GLUON" if is_gluon else "TRITON", None)
        _call_by_name(self.backend.add_stages, stages=table, options=parsed, language=language)
        if "cubin" in table:
            table["cubin"] = noting_warnings(table["cubin"])

        def read(stage: str, file: str) -> Any:
            if stage in ("cubin", "hsaco"):
                return Path(file).read_bytes()
            if stage not in ("source", "ttir", "glir", "ttgir"):
                return Path(file).read_text(encoding="utf-8")
            module = libtriton.ir.parse_mlir_module(file, context)
            module.context = context
            return module

        override = getattr(parsed, "ir_override", None) or ""
        if (overridden := override.rpartition(".")[2]) in table:
            stock_stage = table[overridden]  # still run, for the metadata that it fills in
            table[overridden] = lambda module, metadata: (stock_stage(module, metadata), read(overridden, override))[1]
        metadata = {
            "hash": "",
            "target": self.gpu_target,
            **vars(parsed),
            **libtriton.get_cache_invalidating_env_vars(),
        }
        compiled = run_stage_table(table, read(after_stage, path), after_stage, metadata)
        metadata["target"] = dict(vars(self.gpu_target))
        del metadata["hash"]
        return compiled
