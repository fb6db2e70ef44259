"""What is in force while a model is traced and lowered."""

import importlib
import math
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
from torch._export.utils import _compiling_state_context
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.nn.modules import transformer

from drydock.capture.fake_gpu.patching import native
from drydock.capture.inductor.reports import unreported
from drydock.plan import operators
from drydock.plan.export.control import cond
from drydock.plan.export.recording import is_composite
from drydock.plan.operators.table import REPLACEMENTS
from drydock.plan.tracer.run import faking
from drydock.plan.tracer.symbols import Symbols

for _module in pkgutil.iter_modules(operators.__path__):  # each adds its replacements to the table
    importlib.import_module(f"{operators.__name__}.{_module.name}")


@contextmanager
def _reaching_modes_whole(operator: Any) -> Iterator[None]:
    """Autograd takes a composite operator apart before any mode sees it."""

    def below_autograd(*args: Any, **kwargs: Any) -> Any:
        with native._AutoDispatchBelowAutograd():
            return operator(*args, **kwargs)

    keys = (native.DispatchKey.AutogradCUDA, native.DispatchKey.AutogradCPU)
    operator._dispatch_cache.clear()
    try:
        with mock.patch.dict(operator.py_kernels, dict.fromkeys(keys, below_autograd)):
            yield
    finally:
        operator._dispatch_cache.clear()


def _check_tensor(_error: type, condition: torch.Tensor, message: Callable[[], str] | None = None) -> None:
    torch._assert_async(condition.all(), message() if message else "a check of a tensor failed")


def _is_all_true(condition: torch.Tensor) -> bool:
    """`torch.distributions` raises if it is not."""
    _check_tensor(ValueError, condition, lambda: "a distribution was given a value that is out of its range")
    return True


def _sqrt(number: Any, stock: Callable[[Any], float] = math.sqrt) -> Any:
    return torch.sym_sqrt(number) if isinstance(number, torch.SymInt | torch.SymFloat) else stock(number)


def _is_called_causal(_mask: Any, is_causal: bool | None = None, _size: Any = None) -> bool:
    return is_causal is True


@contextmanager
def exporting(says_compiling: bool) -> Iterator[None]:
    """Around the model's own Python, and the replacements'."""
    with ExitStack() as stack:
        if says_compiling:
            stack.enter_context(_compiling_state_context())
        # torch would pick cuDNN's operators, and ask the GPU about them.
        stack.callback(native._set_cudnn_enabled, native._get_cudnn_enabled())
        native._set_cudnn_enabled(False)
        stack.enter_context(mock.patch.multiple(torch, cond=cond, _check_tensor_all_with=_check_tensor))
        stack.enter_context(mock.patch.object(torch, "_is_all_true", _is_all_true))
        stack.enter_context(mock.patch.object(math, "sqrt", _sqrt))
        # torch would read the mask on the host, only to choose a kernel.
        stack.enter_context(mock.patch.object(transformer, "_detect_is_causal_mask", _is_called_causal))
        for operator in filter(is_composite, REPLACEMENTS):
            stack.enter_context(_reaching_modes_whole(operator))
        stack.enter_context(_NonStrictTorchFunctionHandler())
        yield


@contextmanager
def without_tf32(settings: Iterable[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for setting in settings:
            if setting.fp32_precision == "tf32":
                stack.callback(setattr, setting, "fp32_precision", "tf32")
                setting.fp32_precision = "ieee"
        yield


@contextmanager
def compiling(symbols: Symbols) -> Iterator[None]:
    with faking(symbols), enable_python_dispatcher(), _use_lazy_graph_module(True), unreported():
        yield
