"""Reads a mapping's arrays as the runtime takes them."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from drydock import _native
from drydock.launch.tensor_types import NO_DTYPE, NO_MEMORY, input_fault
from drydock.schema.dtypes import DTYPES
from drydock.schema.errors import Refusal
from drydock.schema.model import Model, ModelTensor, Role
from drydock.schema.tensors import dtype_name

HOST, CUDA, HIP = 1, 2, 3  # drydock_arg.memory


class Layout(NamedTuple):
    address: int = 0
    dtype: int = 0
    memory: int = HOST
    device: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


class Source(NamedTuple):
    layout: Layout = Layout()
    owner: object = None  # keeps the memory
    stream: int | None = None  # that may still be writing it


def _numpy_source(refusal: str, array: Any) -> Source:
    """DLPack would refuse an array of bfloat16, of the other byte order or, before NumPy 2.1, a read-only one."""
    if (dtype := dtype_name(array.dtype.name)) is None:
        raise Refusal(f"{refusal} {NO_DTYPE}")
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Source(Layout(array.ctypes.data, DTYPES.index(dtype), HOST, 0, array.shape, strides), array)


def _source_of(model: str, name: str, array: Any) -> Source:
    label = f"weights[{name!r}]"
    refusal = f"{model}: argument {label}"
    if (numpy := sys.modules.get("numpy")) and isinstance(array, numpy.ndarray | numpy.generic):
        return _numpy_source(refusal, numpy.asarray(array))
    tensor_class: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    if is_torch := isinstance(array, tensor_class):
        if array.is_meta:
            raise Refusal(f"{refusal} {NO_MEMORY}")
        # `module.cpu()` and `module.half()` give a parameter other memory, but leave a detached tensor its own.
        array = array.detach().resolve_neg()
    found, stream, export = _native.read_weight(model, label, array)
    layout = Layout(*found)
    if is_torch and (fault := input_fault(array, layout[:2], replaces_operators=False)):
        raise Refusal(f"{refusal} {fault}")
    return Source(layout, (array, export), None if layout.memory == HOST else stream)


def read_sources(model: str, names: Collection[str], arrays: Mapping[Any, Any]) -> dict[str, Source]:
    """Waits for the work that writes them. Those that the model lacks are not read, but their names give hints."""
    found = {
        name: _source_of(model, name, arrays[name]) if name in names else Source()
        for name in arrays
        if isinstance(name, str) and (name in names or name.isprintable())
    }
    for is_hip, device, stream in {(one.layout.memory == HIP, one.layout.device, one.stream) for one in found.values()}:
        if stream is not None:
            _native.wait_for_stream(is_hip, device, stream)
    return found


def layout_of_bytes(tensor: ModelTensor, memory: bytes) -> Layout:
    import ctypes

    if len(memory) != tensor.size:
        raise Refusal(f"the pickle has {len(memory)} bytes for {tensor.name}, and not {tensor.size}. Save it again.")
    address = ctypes.cast(ctypes.c_char_p(memory), ctypes.c_void_p).value or 0
    return Layout(address, DTYPES.index(tensor.dtype), HOST, 0, tensor.shape, tensor.strides)


def is_from_checkpoint(tensor: ModelTensor, address: int) -> bool:
    """State has an address among the weights only if the checkpoint gave its initial value."""
    return tensor.role == Role.WEIGHT or (tensor.is_in_state_dict and bool(address or not tensor.size))


def loaded_sources(model: Model, weights: _native.Weights) -> dict[str, Source]:
    """What a loaded model took from its checkpoint, where it lies now."""
    is_hip, device = weights.device()
    return {
        name: Source(
            Layout(address, DTYPES.index(tensor.dtype), HIP if is_hip else CUDA, device, tensor.shape, tensor.strides),
            weights,
        )
        for tensor, address in zip(model.tensors, weights.addresses(), strict=True)
        if is_from_checkpoint(tensor, address)
        for name in tensor.names
    }
