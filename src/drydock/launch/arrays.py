"""Arrays that have no DLPack exchange table, such as CuPy's, JAX's and Numba's, and objects that wrap an array."""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from drydock.launch.streams import LEGACY_STREAM, PER_THREAD_STREAM, torch_stream
from drydock.launch.tensor_types import (
    DL_CUDA,
    DL_CUDA_MANAGED,
    DL_ROCM,
    NO_MEMORY,
    Pointer,
    Unreadable,
    is_traced,
    own_pointer,
)
from drydock.schema.dtypes import DTYPE_TABLE
from drydock.schema.errors import Refusal
from drydock.schema.tensors import dtype_name, is_tensor

# A typestr is a kind's first letter and a size. It has no spelling for bf16 or an fp8.
_DTYPE_OF_TYPESTR = {
    f"{dtype.kind[0]}{dtype.size}": dtype.number
    for dtype in DTYPE_TABLE
    if dtype.framework_name in ("bool", f"{dtype.kind}{8 * dtype.size}")
}
PROTOCOLS = ("__dlpack__", "__cuda_array_interface__")
_MAX_WRAPPERS = 16


class Reading(NamedTuple):
    pointer: Pointer | None
    layout: tuple[tuple[int, ...], tuple[int, ...] | None] | None  # None if the array must be exported
    stream: int | None  # that works on it
    is_read_only: bool
    is_tensor: bool  # the pointer is its `data_ptr()` and `dtype`, which count before what it exports


def interface_of(array: Any) -> dict[str, Any]:
    try:
        return dict(array.__cuda_array_interface__)
    except Exception:  # libraries raise what they like for a host array or a dtype that the interface lacks
        return {}


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _element_strides(shape: Sequence[int], strides: Sequence[int] | None, size: int) -> tuple[int, ...] | None:
    if strides is None:
        return dense_strides(shape)
    return None if any(stride % size for stride in strides) else tuple(stride // size for stride in strides)


def _is_cupy(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _on_own_device(array: Any) -> AbstractContextManager[object]:
    """CuPy answers with the stream of the current device. That one launches if the array is in managed memory."""
    return array.device if _is_cupy(array) and array.__dlpack_device__()[0] != DL_CUDA_MANAGED else nullcontext()


def _named_stream(array: Any, interface: dict[str, Any]) -> int | None:
    """CuPy may have no interface on ROCm, or be told to give one with no stream."""
    if stream := interface.get("stream"):
        return int(stream)
    return int(sys.modules["cupy"].cuda.get_current_stream().ptr) if _is_cupy(array) else None


def stream_of(array: Any, device: int) -> int | None:
    """The stream on which the array's library works for a device. Triton's is torch's, so that is the default."""
    with sys.modules["cupy"].cuda.Device(device) if _is_cupy(array) else nullcontext():
        stream = _named_stream(array, interface_of(array))
    return torch_stream(device) if stream is None else stream


def owner_of(given: Any) -> Any:
    """The array that an object wraps as its `base`, as `triton.reinterpret` does, or else the object itself."""
    owner = given
    for _ in range(_MAX_WRAPPERS):
        if any(hasattr(type(owner), name) for name in (*PROTOCOLS, "__dlpack_c_exchange_api__")):
            return owner
        owner = getattr(owner, "base", None)
        if owner is None:
            break
    return given


def _pointer_from(interface: dict[str, Any]) -> Pointer | None:
    typestr = interface.get("typestr", "")
    dtype = _DTYPE_OF_TYPESTR.get(typestr[1:]) if typestr[:1] in ("<", "|", "=") else None
    if dtype and not interface["data"][0] and all(interface["shape"]):
        raise Unreadable(NO_MEMORY)
    return (int(interface["data"][0]), dtype) if dtype else None


def _read(array: Any, allows_peers: bool) -> Reading:
    if is_traced(array):
        raise Unreadable(
            "is traced by JAX, and has no memory yet. Only a declared function can be traced, when it is called with "
            "JAX's arrays alone and no stream. Declare the kernel's wrapper with drydock.function."
        )
    with nullcontext() if allows_peers else _on_own_device(array):
        interface = interface_of(array)
        stream = _named_stream(array, interface)
    is_read_only = bool(interface and interface["data"][1])
    if interface.get("mask") is not None:
        raise Unreadable("is a masked array, which a kernel cannot take. Fill it in first.")
    has_own = is_tensor(array) and dtype_name(array.dtype) is not None
    pointer = own_pointer(array) if has_own else _pointer_from(interface)
    can_export = hasattr(array, "__dlpack__")
    if pointer and interface and (stream is not None or not can_export):
        shape = tuple(interface["shape"])
        strides = _element_strides(shape, interface.get("strides"), DTYPE_TABLE[pointer[1] - 1].size)
        return Reading(pointer, (shape, strides), stream, is_read_only, has_own)
    if not can_export:
        shown = interface.get("typestr", "unreadable")
        raise Unreadable(f"has a dtype ({shown}) that Triton has no pointer to. View it as a supported dtype.")
    return Reading(pointer if has_own else None, None, stream, is_read_only, has_own)


def read_arrays(kernel: str, entries: Sequence[tuple[Any, str, int]], allows_peers: bool) -> list[Reading]:
    found = []
    for array, name, _ in entries:
        try:
            found.append(_read(array, allows_peers))
        except Unreadable as fault:
            raise Refusal(f"{kernel}: argument {name} {fault}") from fault.__cause__
    return found


def export(array: Any, stream: int) -> object:
    """Exporting to a stream makes the array's library order its pending work before that stream's."""
    on_cuda, on_rocm = stream or LEGACY_STREAM, stream if stream > PER_THREAD_STREAM else 0
    named = {DL_CUDA: on_cuda, DL_CUDA_MANAGED: on_cuda, DL_ROCM: on_rocm}.get(array.__dlpack_device__()[0])
    where = {} if named is None else {"stream": named}
    if getattr(array, "requires_grad", False):
        array = array.detach()
    with _on_own_device(array):
        try:
            return array.__dlpack__(**where, max_version=(1, 1))
        except TypeError:  # before DLPack 1.0
            return array.__dlpack__(**where)
