"""Triton takes any object's `data_ptr()` and `dtype`. These say when an exchange table can answer in their place."""

import functools
import sys
from typing import Any

from drydock.schema.dtypes import DTYPES
from drydock.schema.tensors import dtype_name, is_tensor

DL_CPU, DL_CUDA, DL_ROCM, DL_CUDA_MANAGED = 1, 2, 10, 13  # DLPack's device types
NO_DTYPE = "has a dtype that Triton has no pointer to. View it as one that it has."
NO_MEMORY = "is a tensor with no memory (a fake or meta tensor?). Pass a real one."
_LAYOUT = ("shape", "size", "stride", "numel")

Pointer = tuple[int, int]  # an address, and a dtype's number


class Unreadable(Exception):
    """Its text follows the name of the argument in a refusal."""


@functools.cache
def _dtype_number(name: str) -> int:
    return DTYPES.index(dtype_name(name) or "")


def own_pointer(tensor: Any) -> Pointer:
    try:
        address, dtype = tensor.data_ptr(), _dtype_number(str(tensor.dtype))
        lacks_memory = not address and hasattr(tensor, "numel") and tensor.numel()
    except Exception as error:
        raise Unreadable(f"is a tensor whose memory cannot be read. Pass a dense one on the GPU. ({error})") from error
    if not isinstance(address, int) or not 0 <= address < 2**64:
        raise Unreadable(f"has a data_ptr() of {address!r}. Return an address as an int.")
    if not dtype or lacks_memory:
        raise Unreadable(NO_MEMORY if dtype else NO_DTYPE)
    return address, dtype


def _overridden(cls: type) -> tuple[bool, set[str]]:
    """Whether it is a torch tensor's class, and what it defines otherwise than the class that its table describes."""
    torch = sys.modules.get("torch")
    is_torch = issubclass(cls, getattr(torch, "Tensor", ()))
    if torch and is_torch:
        described = torch.Tensor.__mro__[-2]  # the native class, which cannot be patched
        plain = (torch.Tensor, torch.nn.Parameter)
        hooks = {
            name
            for name in ("__torch_function__", "__torch_dispatch__")
            if all(_definition(cls, name) is not _definition(base, name) for base in plain)
        }
    else:
        described = next((base for base in cls.__mro__ if "__dlpack_c_exchange_api__" in vars(base)), cls)
        hooks = set()
    names = ("data_ptr", "dtype", "__getattribute__", *_LAYOUT)
    return is_torch, hooks | {name for name in names if _definition(cls, name) is not _definition(described, name)}


def _definition(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def examine(cls: type) -> tuple[bool, bool]:
    """Whether it is a torch tensor's class, and whether it may disagree with its table."""
    is_torch, names = _overridden(cls)
    return is_torch, bool(names)


def input_fault(tensor: Any, read: Pointer, replaces_operators: bool) -> str | None:
    """Why a function cannot take an array that may disagree with its table, which gave `read`."""
    names = _overridden(type(tensor))[1]
    changed = names & {*_LAYOUT, "__torch_dispatch__", *(["__torch_function__"] if replaces_operators else [])}
    try:
        if is_tensor(tensor) and (own := own_pointer(tensor)) != read and own[0]:
            changed.add("dtype" if own[0] == read[0] else "data_ptr")
    except Unreadable as fault:
        return str(fault)
    if not changed:
        return None
    return (
        f"is a {type(tensor).__name__} with its own {min(changed)}, which a plan cannot follow. "
        "Pass a plain tensor that holds its values."
    )


def describe_torch_tensor(tensor: Any) -> tuple[int, int, int, int, tuple[int, ...], tuple[int, ...]]:
    """The address, dtype, DLPack device, shape and strides, as torch's table would give them if it had one."""
    torch = sys.modules["torch"]
    native = torch.Tensor.__mro__[-2]
    with torch._C.DisableTorchFunction():
        address, dtype = native.data_ptr(tensor), _dtype_number(str(native.dtype.__get__(tensor)))
        kind = (DL_ROCM if torch.version.hip else DL_CUDA) if tensor.is_cuda else DL_CPU if tensor.is_cpu else 0
        return address, dtype, kind, max(tensor.get_device(), 0), native.size(tensor), native.stride(tensor)


def is_traced(value: object) -> bool:
    """Whether it stands for an array under one of JAX's transformations."""
    return isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ()))
