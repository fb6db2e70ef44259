"""Keeps our two modes in force wherever a script's code runs: in threads, backward passes and custom operators."""

import builtins
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from drydock.capture import threads
from drydock.capture.gpu import autocast
from drydock.capture.gpu.execution import python_cuda_kernels
from drydock.capture.gpu.operators import OperatorMode
from drydock.capture.gpu.patching import native, replace
from drydock.capture.gpu.placement import PlacementMode, placing
from drydock.capture.storage import state_of, tensors_in

_PLACEMENT, _OPERATORS = PlacementMode(), OperatorMode()  # type: ignore[no-untyped-call]
_entered = threading.local()


def install() -> None:
    _enter_for_good()
    threads.thread_contexts.append(_in_new_thread)
    if threading.active_count() > 1:
        _enter_at_next_import()
    variable: Any = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
    _wrap_custom_kernels()


def _push_missing_modes() -> list[Callable[[], object]]:
    """Return the calls that undo it."""
    undo = []
    if _PLACEMENT not in map(native._get_function_stack_at, range(native._len_torch_function_stack())):
        native._push_on_torch_function_stack(_PLACEMENT)
        undo.append(native._pop_torch_function_stack)
    if _OPERATORS not in map(native._get_dispatch_stack_at, range(native._len_torch_dispatch_stack())):
        native._push_on_torch_dispatch_stack(_OPERATORS)
        undo.append(functools.partial(native._pop_torch_dispatch_stack, None))
    return undo


@contextmanager
def _standing_in() -> Iterator[None]:
    with ExitStack() as stack:
        for undo in _push_missing_modes():
            stack.callback(undo)
        stack.enter_context(native._EnableTorchFunction())
        stack.enter_context(placing(None))
        yield


def _enter_for_good() -> None:
    if not vars(_entered):
        _entered.done = True
        autocast.enter_thread()
        _push_missing_modes()


@contextmanager
def _in_new_thread() -> Iterator[None]:
    _entered.done = True
    autocast.enter_thread()
    with _standing_in():
        yield


def _enter_at_next_import() -> None:
    """Modes belong to a thread, and those that were running before torch was imported can only enter by themselves."""
    stock_import = builtins.__import__

    def import_and_enter(name: str, *args: Any, **kwargs: Any) -> Any:
        module = stock_import(name, *args, **kwargs)
        _enter_for_good()
        return module

    replace(builtins, __import__=import_and_enter)


class _Engine:
    """Autograd's engine. `backward` is itself a torch call, so the placement mode has been lifted when it gets here."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        on_gpu = any(state_of(root).on_gpu for root in tensors_in(args[:2]))
        with _standing_in(), placing(None, without_inputs=on_gpu):
            return self._engine.run_backward(*args, **kwargs)


def _wrap_custom_kernels() -> None:
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        name = op_name if isinstance(op_name, str) else op_name.name()
        name = name if "::" in name else f"{library.ns}::{name}"
        if name.startswith(("aten::", "prims::")) or key == "Meta" or fn is torch.library.fallthrough_kernel:
            register(library, op_name, fn, dispatch_key, **options)
            return
        register(library, op_name, _standing_in()(fn), dispatch_key, **options)
        if key == "CUDA":
            python_cuda_kernels.add(name.removesuffix(".default"))

    replace(torch.library.Library, impl=impl)
