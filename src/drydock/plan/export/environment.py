"""What is in force while a model is traced and lowered."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
from torch._export.utils import _compiling_state_context
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.utils._pytree import tree_map

from drydock.capture.fake_gpu.patching import native
from drydock.capture.inductor.reports import unreported
from drydock.plan import operators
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


def _cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()) -> Any:
    """A plan cannot branch on data. The branches of `torch.cond` have no effects, so both may run."""
    if not isinstance(pred, torch.Tensor):
        return true_fn(*operands) if pred else false_fn(*operands)

    def chosen(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        torch._check(one.shape == other.shape, lambda: "the branches of torch.cond give different shapes")  # type: ignore[no-untyped-call]
        return torch.where(pred.reshape(()).bool(), one, other)

    return tree_map(chosen, true_fn(*operands), false_fn(*operands))


def _check_tensor(_error: type, condition: torch.Tensor, message: Callable[[], str] | None = None) -> None:
    torch._assert_async(condition.all(), message() if message else "a check of a tensor failed")


@contextmanager
def exporting(says_compiling: bool) -> Iterator[None]:
    """Around the model's own Python, and the replacements'."""
    with ExitStack() as stack:
        if says_compiling:
            stack.enter_context(_compiling_state_context())
        # torch would pick cuDNN's operators, and ask the GPU about them.
        stack.callback(native._set_cudnn_enabled, native._get_cudnn_enabled())
        native._set_cudnn_enabled(False)
        stack.enter_context(mock.patch.multiple(torch, cond=_cond, _check_tensor_all_with=_check_tensor))
        for operator in filter(is_composite, REPLACEMENTS):
            stack.enter_context(_reaching_modes_whole(operator))
        stack.enter_context(_NonStrictTorchFunctionHandler())
        yield


@contextmanager
def compiling(symbols: Symbols) -> Iterator[None]:
    with faking(symbols), enable_python_dispatcher(), _use_lazy_graph_module(True), unreported():
        yield
