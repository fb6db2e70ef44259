"""`torch.compile` runs its function eagerly, and says so."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from drydock.capture.gpu.patching import replace
from drydock.capture.imports import after_import
from drydock.capture.journal import journal

_WARNING = "torch.compile ran eagerly here, so the kernels that Inductor would generate are not in the bundle"


class _EagerModule(torch.nn.Module):
    """Like the module that `torch.compile` returns, it lends its attributes from `_orig_mod`."""

    def __init__(self, module: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self._orig_mod, self.training = module, module.training
        self.forward = call

    def __getattr__(self, name: str) -> Any:
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:
        return functools.partial(_compile, **options)
    if options.get("disable"):
        return model
    uses_inductor = options.get("backend", "inductor") not in ("eager", "aot_eager")

    # At the call, since libraries compile many functions that a script never uses.
    def call(*args: Any, **kwargs: Any) -> Any:
        if uses_inductor:
            journal.warn(_WARNING)
        return model(*args, **kwargs)

    return _EagerModule(model, call) if isinstance(model, torch.nn.Module) else functools.wraps(model)(call)


def _optimize(backend: object = "inductor", **options: Any) -> Any:
    return _compile(backend=backend, **options)


def install() -> None:
    replace(torch, compile=_compile)
    after_import("torch._dynamo", lambda dynamo: replace(dynamo, optimize=_optimize))
