"""Fake device arrays at made-up addresses, one class for each way in which frameworks hand arrays over.

    x = ExchangeArray((96, 128), "float16", device=1)  # or backend="hip", or "cpu" for one that must be refused
    x.offset(1)                                        # the same storage from its second element, like x[1:]
    ExchangeArray.streams[1] = 0x5000                  # the current stream of device 1

The stock Triton JIT takes all three. Addresses depend only on the order of creation, so two processes that make the
same arrays get the same ones. Only the standard library is imported.
"""

import copy
import ctypes
import math
import re
from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar

_Self = TypeVar("_Self", bound="Array")

_REGION = 2 * 2**20
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "hip": 10, "managed": 13}
_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_FLOAT8_CODES = {"float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13}
_used: dict[int, int] = {}


def made_up_address(device: int = 0) -> int:
    """The start of the 2**40 bytes that the recording drivers take for memory of a device."""
    return 0x7000_0000_0000 + device * 2**40


@dataclass(frozen=True)
class DType:
    """A dtype by torch's name for it, which is how Triton reads one."""

    name: str

    def __str__(self) -> str:
        return f"torch.{self.name}"

    @property
    def kind(self) -> str:
        return re.split(r"\d", self.name)[0]

    @property
    def itemsize(self) -> int:
        bits = re.search(r"\d+", self.name)
        return int(bits[0]) // 8 if bits else 1

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name


class Array:
    """What the stock JIT asks of a tensor. Strides are in elements, and `storage` is the bytes of `ptr_range`."""

    exported_as: tuple[int, int] = (1, 0)
    """The major version and the flags of a versioned DLPack tensor."""

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: str = "float32",
        *,
        device: int = 0,
        backend: str = "cuda",
        strides: Sequence[int] | None = None,
        address: int | None = None,
        storage: int | None = None,
    ) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.dtype = DType(dtype)
        self.device_index = device
        self.backend = backend
        self.strides = self._dense_strides() if strides is None else tuple(strides)
        span = 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        self.storage = (span * self.dtype.itemsize if all(self.shape) else 0) if storage is None else storage
        self.address = self._place() if address is None else address

    def _dense_strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def _place(self) -> int:
        if self.backend == "cpu":
            self._host_memory = ctypes.create_string_buffer(self.storage + 64)
            return (ctypes.addressof(self._host_memory) + 63) // 64 * 64
        start = _used.get(self.device_index, 0)
        _used[self.device_index] = start + (self.storage // _REGION + 1) * _REGION
        return made_up_address(self.device_index) + start

    def offset(self: _Self, count: int) -> _Self:
        """A view without the first `count` entries of the first axis."""
        view = copy.copy(self)
        view.shape = (self.shape[0] - count, *self.shape[1:])
        view.address += count * self.strides[0] * self.dtype.itemsize
        return view

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        return self.storage

    def element_size(self) -> int:
        return self.dtype.itemsize

    def numel(self) -> int:
        return math.prod(self.shape)

    def stride(self, axis: int | None = None) -> Any:
        return self.strides if axis is None else self.strides[axis]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_Deleter = CFUNCTYPE(None, c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", c_void_p), ("deleter", _Deleter))


class _ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", _Deleter),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
# A capsule points to its name, so the names must stay alive.
_LEGACY_NAME, _VERSIONED_NAME, _EXCHANGE_NAME = b"dltensor", b"dltensor_versioned", b"dlpack_exchange_api"
_exports: dict[int, ctypes.Structure] = {}


def live_exports() -> int:
    """How many managed tensors were handed out whose deleter has not been called."""
    return len(_exports)


def _delete(address: int) -> None:
    del _exports[address]


_DELETER = _Deleter(_delete)


def _describe(array: Array) -> _Tensor:
    dtype, extents = array.dtype, c_int64 * len(array.shape)
    return _Tensor(
        data=array.address,
        device_type=_DEVICE_TYPES[array.backend],
        device_id=array.device_index,
        ndim=len(array.shape),
        code=_FLOAT8_CODES[dtype.name] if dtype.name.startswith("float8") else _TYPE_CODES[dtype.kind],
        bits=8 * dtype.itemsize,
        lanes=1,
        shape=extents(*array.shape),
        strides=extents(*array.strides),
    )


def _export(array: Array, *, versioned: bool) -> int:
    managed: ctypes.Structure
    if versioned:
        major, flags = array.exported_as
        managed = _ManagedVersioned(version=(major, 3), flags=flags, deleter=_DELETER, tensor=_describe(array))
    else:
        managed = _Managed(deleter=_DELETER, tensor=_describe(array))
    _exports[ctypes.addressof(managed)] = managed
    return ctypes.addressof(managed)


class DLPackArray(Array):
    """Has only `__dlpack__` and `__dlpack_device__`, and notes in `streams_asked` the stream of each export.

    Its capsules have no destructor, so one that the consumer drops unused still counts in `live_exports`.
    """

    versioned = True
    """False for a producer older than DLPack 1.0, which rejects `max_version`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.streams_asked: list[int | None] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DEVICE_TYPES[self.backend], self.device_index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if not self.versioned and (max_version, dl_device, copy) != (None, None, None):
            raise TypeError("__dlpack__() got an unexpected keyword argument")
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this array cannot be copied")
        # The array API standard gives each platform its own numbers for the default streams.
        if stream is not None and (self.backend == "cpu" or stream in {"cuda": (0,), "hip": (1, 2)}[self.backend]):
            raise ValueError(f"stream {stream} is not allowed on {self.backend}")
        self.streams_asked.append(stream)
        versioned = max_version is not None and max_version[0] >= 1
        return _new_capsule(_export(self, versioned=versioned), _VERSIONED_NAME if versioned else _LEGACY_NAME, None)


class NamespaceArray(DLPackArray):
    """Like JAX's: it also has the array API's namespace, of which `empty` and a few dtypes are here."""

    @property
    def device(self) -> int:
        return self.device_index

    def __array_namespace__(self) -> object:
        def empty(shape: Sequence[int], *, dtype: DType, device: int) -> NamespaceArray:
            return NamespaceArray(shape, dtype.name, device=device, backend=self.backend)

        return SimpleNamespace(empty=empty, **{name: DType(name) for name in ("uint8", "int32", "float32")})


class InterfaceArray(Array):
    """Has only `__cuda_array_interface__`, whose `stream` entry is this object's attribute."""

    stream: int | None = None

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        size = self.dtype.itemsize
        letter = "V" if self.dtype.name.startswith(("bfloat", "float8")) else self.dtype.kind[0]
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": f"{'|' if size == 1 else '<'}{letter}{size}",
            "data": (self.address if all(self.shape) else 0, False),
            "strides": None if self.strides == self._dense_strides() else tuple(size * each for each in self.strides),
            "stream": self.stream,
        }


_Export = CFUNCTYPE(c_int, py_object, POINTER(c_void_p))
_Borrow = CFUNCTYPE(c_int, py_object, POINTER(_Tensor))
_CurrentStream = CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
_Allocate = CFUNCTYPE(c_int, POINTER(_Tensor), POINTER(c_void_p), c_void_p, c_void_p)
_ToObject = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))


class _ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("previous", c_void_p),
        ("allocate", _Allocate),
        ("export", _Export),
        ("to_object", _ToObject),
        ("borrow", _Borrow),
        ("current_stream", _CurrentStream),
    )


def _export_from_table(array: Array, out: Any) -> int:
    out[0] = _export(array, versioned=True)
    return 0


def _borrow(array: "ExchangeArray", out: Any) -> int:
    # The shape and strides must outlive this call, and any other that borrows the same array.
    layout = (array.address, array.shape, array.strides, array.dtype, array.backend, array.device_index)
    if layout not in array.borrowed:
        array.borrowed[layout] = _describe(array)
    out[0] = array.borrowed[layout]
    return 0


def _current_stream(_device_type: int, device: int, out: Any) -> int:
    out[0] = ExchangeArray.streams.get(device, 0)
    return 0


_allocated: dict[int, Array] = {}


def _allocate(prototype: Any, out: Any, *_on_error: object) -> int:
    wanted = prototype[0]
    kind = next(kind for kind, code in _TYPE_CODES.items() if code == wanted.code)
    backend = next(name for name, number in _DEVICE_TYPES.items() if number == wanted.device_type)
    array = ExchangeArray(wanted.shape[: wanted.ndim], f"{kind}{wanted.bits}", device=wanted.device_id, backend=backend)
    out[0] = _export(array, versioned=True)
    _allocated[out[0]] = array
    return 0


def _to_object(managed: int, out: Any) -> int:
    _delete(managed)
    array = _allocated.pop(managed)
    ctypes.pythonapi.Py_IncRef(py_object(array))
    out[0] = id(array)
    return 0


_REQUIRED = {
    "allocate": _Allocate(_allocate),
    "to_object": _ToObject(_to_object),
    "version": (1, 3),
    "export": _Export(_export_from_table),
    "current_stream": _CurrentStream(_current_stream),
}
_TABLE = _ExchangeTable(**_REQUIRED, borrow=_Borrow(_borrow))
_lending_tables: list[_ExchangeTable] = []
_MANAGED_ONLY_TABLE = _ExchangeTable(**_REQUIRED)


class ExchangeArray(Array):
    """Has only the DLPack C exchange table."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_TABLE), _EXCHANGE_NAME, None)
    streams: ClassVar[dict[int, int]] = {}
    """The current stream of each device, 0 unless set. The stock JIT launches on it too."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.borrowed: dict[object, _Tensor] = {}


def lend_as_gpu_memory(tensor_type: type) -> None:
    """Give torch's tensor type a table that says that its CPU tensors are on device 0. Nothing reads them there."""

    lent: list[_Tensor] = []

    def borrow(tensor: Any, out: Any) -> int:
        dtype = str(tensor.dtype).removeprefix("torch.")
        lent[:] = [_describe(Array(tensor.shape, dtype, strides=tensor.stride(), address=tensor.data_ptr()))]
        out[0] = lent[0]
        return 0

    table = _ExchangeTable(**_REQUIRED, borrow=_Borrow(borrow))
    _lending_tables.append(table)
    tensor_type.__dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(table), _EXCHANGE_NAME, None)


class ManagedExchangeArray(ExchangeArray):
    """Its table leaves out the optional entry that lends a tensor, so a consumer must take a managed one."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_MANAGED_ONLY_TABLE), _EXCHANGE_NAME, None)
