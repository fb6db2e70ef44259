"""Puts on the CPU what a script asks to have on the GPU, and answers "cuda" when asked where it is."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from drydock.capture.checks.reads import note_uncomputed_read
from drydock.capture.fake_gpu import no_data, recipes, unseen
from drydock.capture.fake_gpu.patching import GPU, names_gpu, native
from drydock.capture.storage import set_device, state_of, storage_of, tensors_in

Function = Callable[..., Any]
Tensor: Any = torch.Tensor


class _Destination(threading.local):
    """Where the torch call in progress puts new tensors. None leaves that to each operator's inputs."""

    on_gpu: bool | None = None
    # Autograd makes zero gradients from no input at all.
    on_gpu_without_inputs = False


destination = _Destination()


@contextmanager
def output_device(on_gpu: bool | None, *, without_inputs: bool = False) -> Iterator[None]:
    previous = destination.on_gpu, destination.on_gpu_without_inputs
    destination.on_gpu, destination.on_gpu_without_inputs = on_gpu, without_inputs
    try:
        yield
    finally:
        destination.on_gpu, destination.on_gpu_without_inputs = previous


def is_faking(types: Iterable[type]) -> bool:
    """Whether the call is on FakeTensors, which need no help to be on "cuda"."""
    return FakeTensor in types or native._get_dispatch_mode(native._TorchDispatchModeKey.FAKE) is not None


class DeviceMode(TorchFunctionMode):
    """Sees each call of torch's Python interface. torch pops the mode meanwhile, so callees see CPU tensors."""

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _ANSWERS_ON_GPU:
            return _ANSWERS_ON_GPU[func] if state_of(args[0]).on_gpu else func(*args, **kwargs)
        if func in _UNAFFECTED:
            return func(*args, **kwargs)
        if is_faking(map(type, args[:1])):
            return _call_on_fakes(func, *args, **kwargs)
        if func in (Tensor.numpy, Tensor.__array__) and state_of(args[0]).on_gpu and not kwargs.get("force"):
            raise TypeError(f"can't convert {GPU} device type tensor to numpy. Use Tensor.cpu() first.")
        if func in _READS and state_of(args[0]).uncomputed:
            _note_read(func, args[0])
        elif func in _PRINTS and state_of(args[0]).left_out:
            note_uncomputed_read(left_out=True)
        if any(map(_has_own_handler, types)) and native._is_torch_function_enabled():
            # The subclass goes first, so that its code too runs under this mode.
            return NotImplemented
        if handler := _HANDLERS.get(func):
            return handler(func, *args, **kwargs)
        return _call(func, *args, **kwargs)


def _call_on_fakes(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The GPU is named in full, since torch would ask CUDA which is current."""
    if names_gpu(kwargs.get("device")):
        kwargs["device"] = GPU
    if func is Tensor.cuda:
        return Tensor.to(args[0], **kwargs | {"device": GPU})
    if func is Tensor.to and any(map(names_gpu, args[1:2])):
        args = (args[0], GPU, *args[2:])
    return func(*args, **kwargs)


def _note_read(func: Function, tensor: Any) -> None:
    state = state_of(tensor)
    if state.has_no_memory:
        no_data.check_readable(tensor.nbytes, "tolist" if func is Tensor.tolist else "conversion to an array")
    note_uncomputed_read(left_out=state.left_out)


def _has_own_handler(kind: Any) -> bool:
    handler = getattr(kind.__torch_function__, "__func__", None)
    return handler is not None and handler is not Tensor.__torch_function__.__func__


def _call(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    device = _requested_device(func, kwargs)
    on_gpu: bool | None
    if device is None:
        on_gpu = any(state_of(tensor).on_gpu for tensor in tensors_in((*args, *kwargs.values()))) or None
    elif on_gpu := names_gpu(device):
        kwargs["device"] = "cpu"
    if pinned := kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    with output_device(on_gpu):
        result = func(*args, **kwargs)
    unseen.follow(func, (*args, *kwargs.values()), result, on_gpu)
    if pinned:
        state_of(result).pinned = True
    return result


def _requested_device(func: Function, kwargs: dict[str, Any]) -> object:
    if kwargs.get("device") is not None:
        return kwargs["device"]
    # torch keeps the default device's mode at the bottom of the stack, where it would act after this one.
    if not native._len_torch_function_stack() or not (devices := sys.modules.get("torch.utils._device")):
        return None
    bottom = native._get_function_stack_at(0)
    applies = isinstance(bottom, devices.DeviceContext) and func in devices._device_constructors()
    return bottom.device if applies else None


def move(tensor: Any, on_gpu: bool, dtype: torch.dtype | None = None, copy: bool = False, **options: Any) -> Any:
    """Like `Tensor.to`: a change of device copies, and gradients flow back to where the tensor was."""
    was_on_gpu = state_of(tensor).on_gpu
    with output_device(on_gpu):
        result = Tensor.to(tensor, "cpu", dtype, copy=copy or on_gpu != was_on_gpu, **options)
    if on_gpu != was_on_gpu and result.grad_fn:
        result.grad_fn.register_hook(lambda gradients, _: tuple(_copy_to(g, was_on_gpu) for g in gradients))
    return result


def _copy_to(gradient: Any, on_gpu: bool) -> Any:
    with native.DisableTorchFunction(), output_device(on_gpu):
        return None if gradient is None else gradient.clone()


def _to(func: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    other = args[0] if args else kwargs.pop("other", None)
    if isinstance(other, Tensor):
        args = (GPU if state_of(other).on_gpu else other.device, other.dtype, *args[1:])
    names = ["device", "dtype", "non_blocking", "copy"]
    if args and isinstance(args[0], (torch.dtype, type)):
        names.remove("device")
    options = dict(zip(names, args, strict=False)) | kwargs
    device = options.pop("device", None)
    if device is None:
        return _call(func, tensor, *args, **kwargs)
    if names_gpu(device) or torch.device(device).type == "cpu":
        return move(tensor, names_gpu(device), **options)
    return func(tensor, *args, **kwargs)


def _cuda(_: Function, tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    if device is not None and not names_gpu(device):
        raise RuntimeError("Invalid device, must be cuda device")
    return move(tensor, True, **options)


def _type(func: Function, tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        name = func(tensor)
        return name.replace("torch.", "torch.cuda.") if state_of(tensor).on_gpu else name
    if isinstance(dtype, torch.dtype):
        return _call(func, tensor, dtype, *args, **kwargs)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    kind = getattr(torch, name.rpartition(".")[2])
    return move(tensor, ".cuda." in name, torch.get_default_dtype() if kind is Tensor else kind.dtype)


def _from_data(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`torch.tensor` and its kin work below the operators, and may hand back the memory that they were given."""
    sources = list(tensors_in((*args[func in (Tensor.new, Tensor.new_tensor) :], *kwargs.values())))
    if (device := _requested_device(func, kwargs)) is not None:
        on_gpu = names_gpu(device)
    else:
        on_gpu = bool(args) and isinstance(args[0], Tensor) and state_of(args[0]).on_gpu
    if on_gpu:
        kwargs["device"] = "cpu"
    pinned = kwargs.pop("pin_memory", False)
    with output_device(None):
        result = func(*args, **kwargs)
    if storage_of(result) is None:
        if result.is_meta and not sources:
            _keep_values(func, result, args, kwargs)
        return result
    if state_of(result).on_gpu != on_gpu:
        if func in (torch.as_tensor, torch.asarray):
            result = move(result, on_gpu)
        else:
            set_device(result, on_gpu)
    state = state_of(result)
    state.pinned |= pinned
    state.inherit(map(state_of, sources))
    return result


def _keep_values(func: Function, meta: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """torch drops the numbers that a tensor on the meta device is made of, before any operator sees them."""
    if func in (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor):
        with native.DisableTorchFunction(), native._DisableTorchDispatch():
            recipes.keep(meta, func(*args, **kwargs | {"device": "cpu"}).detach())


def _deepcopy(func: Function, tensor: Any, memo: Any) -> Any:
    if state_of(tensor).has_no_memory:  # torch would allocate the copy below the operators
        storage = storage_of(tensor)
        memo.setdefault("torch", {}).setdefault(storage._cdata, no_data.reserve(storage.nbytes()))
    result = _call(func, tensor, memo)
    set_device(result, state_of(tensor).on_gpu)
    copy, original = state_of(result), state_of(tensor)
    recipe = original.recipe if original.uncomputed else copy.recipe
    copy.inherit([original])
    copy.recipe, copy.is_uninitialised = recipe, original.is_uninitialised
    return result


def _pin_memory(_: Function, tensor: Any, device: object = None) -> Any:
    if state_of(tensor).on_gpu:
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    pinned = tensor if state_of(tensor).pinned else tensor.clone()
    state_of(pinned).pinned = True
    return pinned


def _repr(_: Function, tensor: Any, **options: Any) -> Any:
    text = Tensor.__repr__(tensor, **options)
    if not state_of(tensor).on_gpu:
        return text
    suffixes = [at for name in (" dtype=", " grad_fn=", " requires_grad=") if (at := text.find(name)) >= 0]
    if not suffixes:
        return f"{text[:-1]}, device='{GPU}')"
    return f"{text[: min(suffixes)]} device='{GPU}',{text[min(suffixes) :]}"


def _with_float_statistics(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For 16-bit input, CUDA returns a norm's mean and inverse deviation in float32."""
    result, *statistics = _call(func, *args, **kwargs)
    if state_of(result).on_gpu and result.dtype in (torch.float16, torch.bfloat16):
        statistics = [statistic.float() for statistic in statistics]
    return (result, *statistics)


_ANSWERS_ON_GPU: dict[Function, object] = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
    torch.get_device: 0,
}
_UNAFFECTED = {
    torch.device,
    native._nn._parse_to,
    Tensor.shape.__get__,
    Tensor.dtype.__get__,
    Tensor.data_ptr,
    Tensor.stride,
    Tensor.size,
}
# These reach the data without an operator.
_READS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__}
_PRINTS = {Tensor.__repr__, Tensor.__format__}
_HANDLERS: dict[Function, Function] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda _, tensor, **options: move(tensor, False, **options),
    Tensor.type: _type,
    Tensor.type_as: lambda _, tensor, other: _to(Tensor.to, tensor, other),
    Tensor.pin_memory: _pin_memory,
    Tensor.is_pinned: lambda _, tensor, device=None: state_of(tensor).pinned,
    Tensor.__deepcopy__: _deepcopy,
    Tensor.__repr__: _repr,
    Tensor.new: _from_data,
    Tensor.new_tensor: _from_data,
    torch.tensor: _from_data,
    torch.as_tensor: _from_data,
    torch.asarray: _from_data,
    torch.sparse_coo_tensor: _from_data,
    torch.sparse_csr_tensor: _from_data,
    torch.native_layer_norm: _with_float_statistics,
    torch.native_batch_norm: _with_float_statistics,
}
