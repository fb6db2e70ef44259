"""Encodes a model as a block of tables, and decodes it."""

import math
from collections.abc import Callable, Iterable

from drydock import _native
from drydock.bundle import limits, records
from drydock.bundle.blocks import BlockReader, BlockWriter, within_limit
from drydock.bundle.records import ModelTable as Table
from drydock.bundle.records import Piece
from drydock.schema.dtypes import DTYPE_SIZES, DTYPES
from drydock.schema.errors import DrydockError
from drydock.schema.function import MAX_RANK, Function
from drydock.schema.model import Model, ModelTensor, Role, fault_code


def models_of(functions: Iterable[Function]) -> list[Model]:
    """Each model once, in the order of the bundle's index."""
    models: dict[str, Model] = {}
    for function in functions:
        if function.model and models.setdefault(function.model.name, function.model) != function.model:
            raise DrydockError(
                f"{function.name} has another model named {function.model.name} than an earlier function."
            )
    return [models[name] for name in sorted(models)]


def encode_model(model: Model, store: Callable[[bytes], Piece]) -> bytes:
    encoder = BlockWriter(f"model {model.name}", len(Table))
    encoder.limit(len(model.tensors), _native.MAX_TENSORS, "weights, constants and state tensors")
    names_size = sum(len(name.encode(errors="backslashreplace")) + 1 for one in model.tensors for name in one.names)
    encoder.limit(names_size, limits.MAX_NAME_BYTES, "bytes of tensors' names")
    for tensor in model.tensors:
        owner = f"{tensor.name} of model {model.name}"
        within_limit(owner, len(tensor.shape), MAX_RANK, "dimensions")
        dense_size = math.prod(tensor.shape) * DTYPE_SIZES[tensor.dtype]
        within_limit(owner, max(tensor.size, dense_size), _native.MAX_TENSOR_BYTES, "bytes")
        within_limit(owner, len(tensor.pattern), _native.MAX_PIECE_BYTES, "bytes that no checkpoint holds")
        names = [records.CALLEE.pack(encoder.strings.add(name)) for name in tensor.names]
        is_in_state_dict = tensor.is_in_state_dict or tensor.role == Role.WEIGHT
        head = (tensor.role, DTYPES.index(tensor.dtype), len(tensor.shape), is_in_state_dict)
        references = (
            encoder.append(Table.NAMES, names),
            len(names),
            *(store(tensor.pattern) if tensor.pattern else Piece()),
        )
        padding = (0,) * (MAX_RANK - len(tensor.shape))
        row = records.TENSOR.pack(*head, *references, *tensor.shape, *padding, *tensor.strides, *padding)
        encoder.append(Table.TENSORS, [row])
    encoder.append(
        Table.FAULTS, [records.FAULT.pack(fault_code(one), encoder.strings.add(one)) for one in model.faults]
    )
    return encoder.block()


class ModelDecoder(BlockReader):
    def model(self, name: str, pattern_at: Callable[[Piece], bytes]) -> Model:
        names = [self._string(offset) for (offset,) in records.CALLEE.iter_unpack(self._tables[Table.NAMES])]
        tensors = []
        for role, dtype, rank, flags, first, count, *rest in records.TENSOR.iter_unpack(self._tables[Table.TENSORS]):
            piece, axes = Piece(*rest[:3]), rest[3:]
            layout = (DTYPES[dtype], tuple(axes[:rank]), tuple(axes[MAX_RANK:][:rank]))
            pattern = pattern_at(piece) if piece.size else b""
            tensors.append(ModelTensor(tuple(names[first : first + count]), Role(role), *layout, pattern, bool(flags)))
        faults = tuple(self._string(message) for _, message in records.FAULT.iter_unpack(self._tables[Table.FAULTS]))
        return Model(name, tuple(tensors), faults)
