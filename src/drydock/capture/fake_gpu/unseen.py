"""Follows uncomputed data while the script has turned dispatch modes off, as libraries do around a self-check."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _python_dispatch

from drydock.capture.checks.reads import note_uncomputed_read
from drydock.capture.fake_gpu.patching import native, replace
from drydock.capture.files import is_user_code
from drydock.capture.storage import set_device, state_of, tensors_in

_READS = {"item", "equal", "allclose", "is_nonzero", "__bool__", "__int__", "__float__", "__index__", "__contains__"}


def install() -> None:
    disable: Callable[[], Any] = _python_dispatch._disable_current_modes

    @contextlib.contextmanager
    def disable_all_but_ours() -> Iterator[list[Any]]:
        with disable() as modes, contextlib.ExitStack() as stack:
            ours = [mode for mode in modes if type(mode).__module__.startswith(f"{__package__}.")]
            for mode in ours:
                native._push_on_torch_dispatch_stack(mode)
                stack.callback(native._pop_torch_dispatch_stack, None)
            yield [mode for mode in modes if mode not in ours]

    @functools.wraps(disable)
    def disable_for_caller() -> Any:
        return disable_all_but_ours() if is_user_code(sys._getframe(1).f_code.co_filename) else disable()

    replace(_python_dispatch, _disable_current_modes=disable_for_caller)


def follow(func: Any, arguments: tuple[object, ...], result: object, on_gpu: bool | None) -> None:
    """Under `no_dispatch` no mode sees the operators, so this does their part for a whole call of torch's."""
    if not native._dispatch_tls_is_dispatch_key_excluded(torch.DispatchKey.Python):
        return
    sources = [state_of(tensor) for tensor in tensors_in(arguments)]
    name = getattr(func, "__name__", "")
    if name in _READS and any(source.uncomputed for source in sources):
        note_uncomputed_read()
    for tensor in tensors_in([result]):
        if on_gpu and state_of(tensor) not in sources:
            set_device(tensor, True)
        if not (name.endswith("_like") or name.startswith("new_")):
            state_of(tensor).inherit(sources)
