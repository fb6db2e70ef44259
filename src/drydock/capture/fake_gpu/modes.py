"""Keeps our two modes in force wherever a script's code runs: in threads, backward passes and custom operators."""

import builtins
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._subclasses import fake_tensor, meta_utils
from torch.utils._python_dispatch import TorchDispatchMode

from drydock.capture import threads
from drydock.capture.fake_gpu import autocast
from drydock.capture.fake_gpu.device_mode import DeviceMode, destination, is_faking, output_device
from drydock.capture.fake_gpu.execution import override_of, overrides, python_kernels
from drydock.capture.fake_gpu.operators import run_higher_order, run_operator
from drydock.capture.fake_gpu.patching import GPU, do_nothing, names_gpu, native, replace
from drydock.capture.storage import set_device, state_of, tensors_in


class _OperatorMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True


def _dispatch(_mode: object, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = kwargs or {}
    if is_faking(types):
        with native.DisableTorchFunction():
            return operator(*args, **kwargs)
    if subclass := next(filter(_is_library_subclass, types), None):
        if destination.on_gpu and kwargs.get("device") is not None:
            kwargs["device"] = GPU
        with _on_fake_gpu():
            return subclass.__torch_dispatch__(operator, types, args, kwargs)
    with native.DisableTorchFunction():
        if not hasattr(operator, "_schema"):
            return run_higher_order(operator, args, kwargs)
        if types or not _is_composite(operator) or (overrides and _is_overridden(operator.name(), args, kwargs)):
            return run_operator(operator, args, kwargs)
        # Autograd splits these into their parts, but it is skipped in inference mode and inside custom operators.
        native._push_on_torch_dispatch_stack(_OPERATOR_MODE)
        try:
            return operator._op_dk(native.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        finally:
            native._pop_torch_dispatch_stack(None)


def _is_library_subclass(kind: type) -> bool:
    return not kind.__module__.startswith("torch.")


def _is_overridden(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    return bool(override_of(name)) and any(state_of(one).on_gpu for one in tensors_in((*args, *kwargs.values())))


@functools.cache
def _is_composite(operator: Any) -> bool:
    name, has_kernel = operator.name(), native._dispatch_has_kernel_for_dispatch_key
    return bool(
        native._dispatch_has_kernel(name)
        and has_kernel(name, "CompositeImplicitAutograd")
        and not has_kernel(name, "CPU")
        and (name, "CUDA") not in python_kernels
    )


# torch would wrap a method in the class body in one that imports torch._dynamo, which takes seconds.
replace(_OperatorMode, __torch_dispatch__=_dispatch)
_DEVICE_MODE, _OPERATOR_MODE = DeviceMode(), _OperatorMode()  # type: ignore[no-untyped-call]
_entered = threading.local()
_lifts = threading.local()


def install() -> None:
    _enter_permanently()
    threads.thread_contexts.append(_in_new_thread)
    if threading.active_count() > 1:
        _enter_at_next_import()
    variable: Any = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
    _wrap_custom_kernels()
    _wrap_saved_tensor_hooks()
    _patch_wrapper_subclasses()
    _fake_as_gpu_tensors()


def _push_missing_modes() -> list[Callable[[], object]]:
    """Push whichever of our modes this thread lacks. Return the calls that pop them."""
    undo: list[Callable[[], object]] = []
    if are_lifted():
        return undo
    if _DEVICE_MODE not in map(native._get_function_stack_at, range(native._len_torch_function_stack())):
        native._push_on_torch_function_stack(_DEVICE_MODE)
        undo.append(native._pop_torch_function_stack)
    if _OPERATOR_MODE not in map(native._get_dispatch_stack_at, range(native._len_torch_dispatch_stack())):
        native._push_on_torch_dispatch_stack(_OPERATOR_MODE)
        undo.append(functools.partial(native._pop_torch_dispatch_stack, None))
    return undo


@contextmanager
def _on_fake_gpu() -> Iterator[None]:
    with ExitStack() as stack:
        for undo in _push_missing_modes():
            stack.callback(undo)
        stack.enter_context(native._EnableTorchFunction())
        stack.enter_context(output_device(None))
        yield


def are_lifted() -> bool:
    return bool(vars(_lifts))


@contextmanager
def lifted() -> Iterator[None]:
    """Take our modes off this thread, for torch's compiler, which works on fake CUDA tensors."""
    if are_lifted():
        yield
        return
    functions = [native._pop_torch_function_stack() for _ in range(native._len_torch_function_stack())][::-1]
    operators = [native._pop_torch_dispatch_stack(None) for _ in range(native._len_torch_dispatch_stack())][::-1]
    _set_modes(
        [mode for mode in functions if mode is not _DEVICE_MODE],
        [mode for mode in operators if mode is not _OPERATOR_MODE],
    )
    _lifts.active = True
    try:
        yield
    finally:
        del _lifts.active
        _set_modes(functions, operators)


def _set_modes(functions: list[Any], operators: list[Any]) -> None:
    while native._len_torch_function_stack():
        native._pop_torch_function_stack()
    while native._len_torch_dispatch_stack():
        native._pop_torch_dispatch_stack(None)
    for mode in functions:
        native._push_on_torch_function_stack(mode)
    for mode in operators:
        native._push_on_torch_dispatch_stack(mode)


def _enter_permanently() -> None:
    if not vars(_entered):
        _entered.done = True
        autocast.enter_thread()
        _push_missing_modes()


@contextmanager
def _in_new_thread() -> Iterator[None]:
    _entered.done = True
    autocast.enter_thread()
    with _on_fake_gpu():
        yield


def _enter_at_next_import() -> None:
    """Modes are per thread. A thread that started before torch was imported enters them at its next `import`."""
    stock_import = builtins.__import__

    def import_and_enter(name: str, *args: Any, **kwargs: Any) -> Any:
        module = stock_import(name, *args, **kwargs)
        _enter_permanently()
        return module

    replace(builtins, __import__=import_and_enter)


class _Engine:
    """Wraps autograd's engine to restore the device mode, which torch has popped because `backward` is a torch call."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        on_gpu = any(state_of(root).on_gpu for root in tensors_in(args[:2]))
        with _on_fake_gpu(), output_device(None, without_inputs=on_gpu):
            return self._engine.run_backward(*args, **kwargs)


def _override(register: Callable[..., None], library: Any, name: str, fn: Any, with_keyset: bool) -> None:
    """The dispatcher sees only CPU tensors, and so would never choose a kernel that is registered for CUDA."""
    keys = (native.DispatchKeySet(native.DispatchKey.CUDA),) if with_keyset else ()
    kernel = _on_fake_gpu()(functools.partial(fn, *keys))
    packet, _, overload = name.removeprefix("aten::").partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    is_split_early = _is_composite(operator) and not override_of(name)
    overrides.setdefault(name, []).append((weakref.ref(library), kernel))

    def before_splitting(*args: Any, **kwargs: Any) -> Any:
        if _is_overridden(name, args, kwargs) and (override := override_of(name)):
            return override(*args, **kwargs)
        return operator._op_dk(native.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)

    if is_split_early:  # autograd splits a composite operator into its parts before any mode sees it
        register(library, operator, before_splitting, "AutogradCPU")


def _wrap_custom_kernels() -> None:
    register: Callable[..., None] = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        name = op_name if isinstance(op_name, str) else op_name.name()
        name = name if "::" in name else f"{library.ns}::{name}"
        if name.startswith("aten::") and key == "CUDA" and fn is not torch.library.fallthrough_kernel:
            _override(register, library, name.removesuffix(".default"), fn, options.get("with_keyset", False))
        if name.startswith(("aten::", "prims::")) or key == "Meta" or fn is torch.library.fallthrough_kernel:
            register(library, op_name, fn, dispatch_key, **options)
            return
        register(library, op_name, _on_fake_gpu()(fn), dispatch_key, **options)
        python_kernels[name.removesuffix(".default"), key] = fn

    replace(torch.library.Library, impl=impl)


def _wrap_saved_tensor_hooks() -> None:
    """The hooks run inside operators, yet must see "cuda": checkpointing compares their devices with backward's."""
    push = native._autograd._push_saved_tensors_default_hooks

    def push_wrapped(*hooks: Callable[..., Any]) -> None:
        push(*(_on_fake_gpu()(hook) for hook in hooks))

    replace(native._autograd, _push_saved_tensors_default_hooks=push_wrapped)


def _fake_as_gpu_tensors() -> None:
    """A FakeTensor can be on "cuda" with no GPU, so the one that stands for a tensor of ours is put there."""
    describe = meta_utils.MetaTensorDescriber.describe_tensor

    def describe_tensor(describer: Any, tensor: Any, **options: Any) -> Any:
        description = describe(describer, tensor, **options)
        is_ours = description.device.type == "cpu" and state_of(tensor).on_gpu
        return dataclasses.replace(description, device=GPU) if is_ours else description

    replace(meta_utils.MetaTensorDescriber, describe_tensor=describe_tensor)
    replace(fake_tensor, init_gpu_context=do_nothing)
    replace(fake_tensor.FakeTensorMode, avoid_device_init=True)


def _patch_wrapper_subclasses() -> None:
    make: Callable[..., Any] = torch.Tensor._make_wrapper_subclass

    def make_on_fake_gpu(cls: type, *args: Any, **kwargs: Any) -> Any:
        if not (_is_library_subclass(cls) and names_gpu(kwargs.get("device"))):
            return make(cls, *args, **kwargs)
        wrapper = make(cls, *args, **kwargs | {"device": "cpu"})
        set_device(wrapper, True)
        return wrapper

    replace(torch.Tensor, _make_wrapper_subclass=staticmethod(make_on_fake_gpu))
