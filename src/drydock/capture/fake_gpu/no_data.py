"""`--no-data`: an operator on large tensors is not run, and gives results of the right layout.

A large tensor stays a CPU tensor, on address space that is never written. So its address, its views' offsets and its
allocation's size are what they would be with data. Small tensors are computed as usual.
"""

import math
import mmap
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch._compile
from torch.utils._pytree import tree_map_only

from drydock.capture.fake_gpu.execution import override_of, with_out_dtype
from drydock.capture.fake_gpu.patching import add, by_name, native
from drydock.capture.journal import journal
from drydock.capture.storage import state_of, state_of_storage, storage_of, tensors_in
from drydock.schema.errors import DrydockError
from drydock.schema.target import KIB, MIB

# If an operator needs the values of a large tensor, its zeros are really read, up to this size.
_MOST_READ = 256 * MIB
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_RESIZES = ("resize_", "resize_as_")
# The result of these operators is quadratic in the size of their arguments.
_SQUARING = ("eye", "diag_embed", "_pdist_forward", "tril_indices", "triu_indices")
_NO_SIZES = ("low", "high", "from", "to", "ignore_index", "stride", "storage_offset")


@dataclass
class _Budget:
    """Very many small tensors are large too, so the limit falls once enough has been computed."""

    is_active: bool = False
    spent: int = 0

    @property
    def limit(self) -> int:
        return MIB if self.spent < 512 * MIB else 16 * KIB


_budget = _Budget()


def install() -> None:
    _budget.is_active = True
    # torch wraps each shape function in `torch._dynamo.disable`, whose import takes seconds. It first asks `getattr`
    # for a cached wrapper. Dynamo traces none of them here, so this `getattr` answers with the function itself.
    add(torch._compile, getattr=lambda function, _name, _default: function)


def reserve(size: int) -> Any:
    """A storage that reads as zeros and takes no memory."""
    # `ulimit -d` counts a private mapping in full. A shared one is second best, since reading it takes memory.
    is_limited = resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY
    kind = mmap.MAP_SHARED if is_limited else mmap.MAP_PRIVATE
    try:
        space = mmap.mmap(-1, size, flags=kind | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except (OSError, OverflowError) as error:
        raise MemoryError(
            f"no address space for a tensor of {size} bytes ({error}). Lift `ulimit -v`, or make it smaller"
        ) from None
    with native.DisableTorchFunction(), native._DisableTorchDispatch():
        storage = torch.frombuffer(space, dtype=torch.uint8).untyped_storage()
    state_of_storage(storage).has_no_memory = True
    return storage


def count_memory(created: list[Any]) -> None:
    for tensor in created if _budget.is_active else ():
        if (storage := storage_of(tensor)) is not None and not state_of_storage(storage).has_no_memory:
            _budget.spent += storage.nbytes()


def check_readable(size: int, reader: str) -> None:
    if size > _MOST_READ:
        raise DrydockError(
            f"{journal.current_location()}: error: {reader} needs the values of a tensor of {size // MIB} MiB, and "
            "this run keeps no data in large tensors. Apply it to a small part, or leave it out."
        )


def leave_out(operator: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> tuple[Any] | None:
    """Return a made-up result in a 1-tuple if the operator is skipped, or None if the caller must run it."""
    if not _budget.is_active or not _touches_data(operator, kwargs, inputs):
        return None
    # A comparison of large tensors may give verdicts that are small enough to keep, and are made up all the same.
    is_large = any(map(_is_large, inputs)) or (operator._opname == "all" and state_of(inputs[0]).left_out)
    if not is_large and _most_bytes(operator, args, kwargs, inputs) <= 8 * _budget.limit:
        return None
    if operator._opname in ("equal", "allclose"):
        return (operator._opname == "allclose" or args[0].shape == args[1].shape,)
    if operator is torch.ops.aten.index.Tensor:
        args = (args[0], [index for given in args[1] for index in _as_indices(given)])
    metas = _MetaTensors()
    try:
        run = with_out_dtype(operator, args) or operator
        result = run(*metas.of(args), **metas.of(kwargs) | ({"device": "meta"} if _has_device(operator) else {}))
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
        largest = max((tensor.nbytes for tensor in inputs), default=0)
        # The caller runs the operator. That gives a result that depends on values, or else torch's usual error.
        if isinstance(error, NotImplementedError) or _depends_on_values(operator):
            check_readable(largest, f"torch's {operator._opname}")
        elif largest > _MOST_READ:
            raise
        return None
    results = list(tensors_in([result]))
    if not operator._schema.is_mutable and any(map(metas.shares_storage, results)):
        return None  # a view that its schema does not declare
    if not is_large and not any(map(_is_large, results)):
        return None
    # Left-out data passes checks, so that the script goes on to its other launches.
    return (tree_map_only(torch.Tensor, lambda meta: metas.to_cpu(meta, int(operator._opname == "all")), result),)


def _touches_data(operator: Any, kwargs: dict[str, Any], inputs: list[Any]) -> bool:
    # A custom operator may launch kernels, and the operators inside it come here one by one.
    if operator.namespace != "aten" or operator.is_view or operator._opname == "_local_scalar_dense":
        return False
    if override_of(operator.name()) and (not inputs or any(state_of(tensor).on_gpu for tensor in inputs)):
        return False
    if torch.Tag.inplace_view in operator.tags and operator._opname not in _RESIZES:
        return False
    is_plain = all(tensor.layout is torch.strided and tensor.is_cpu and not tensor.is_nested for tensor in inputs)
    device, layout = kwargs.get("device"), kwargs.get("layout")
    return is_plain and (device is None or device.type == "cpu") and layout in (None, torch.strided)


def _as_indices(index: Any) -> list[Any]:
    """A small mask has its values, which decide the shape of what it picks from a large tensor."""
    is_small_mask = index is not None and index.dtype == torch.bool and not _is_large(index)
    return list(index.nonzero(as_tuple=True)) if is_small_mask else [index]


def _depends_on_values(operator: Any) -> bool:
    return not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(operator.tags)


def _has_device(operator: Any) -> bool:
    return any(argument.name == "device" and argument.kwarg_only for argument in operator._schema.arguments)


def _is_large(tensor: Any) -> bool:
    has_no_memory = (storage := storage_of(tensor)) is not None and state_of_storage(storage).has_no_memory
    return bool(has_no_memory or tensor.nbytes > _budget.limit)


def _most_bytes(operator: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> float:
    """A cheap bound on the result's size. It spares most scripts torch's shape functions, which import SymPy."""
    name = operator._opname
    given = by_name(operator, args, kwargs)
    if name in _SQUARING:
        return math.inf
    if name == "arange":
        return 8 * abs(float(given["end"] - given.get("start", 0)) / (given.get("step") or 1))
    if torch.Tag.pointwise in operator.tags:
        rank = max((tensor.dim() for tensor in inputs), default=0)
        shapes = [(1,) * (rank - tensor.dim()) + tuple(tensor.shape) for tensor in inputs]
        return 8 * math.prod(map(max, zip(*shapes, strict=True)))
    counts = [max(tensor.numel(), 1) for tensor in inputs]
    count = sum(counts) if name in ("cat", "stack", "copy_") else math.prod(counts)
    return 8 * count * math.prod(_sizes_among(operator, given))


def _sizes_among(operator: Any, given: dict[str, Any]) -> Iterator[int]:
    for argument in operator._schema.arguments:
        value = given.get(argument.name)
        if "int" in str(argument.type) and argument.name not in _NO_SIZES:
            items = value if isinstance(value, (list, tuple)) else [value]
            yield from (item for item in items if isinstance(item, int) and item > 1)


class _MetaTensors:
    """The arguments of one operator as meta tensors, and its results as CPU tensors again."""

    def __init__(self) -> None:
        self._originals: dict[int, tuple[Any, Any]] = {}

    def of(self, arguments: Any) -> Any:
        return tree_map_only(torch.Tensor, self._meta, arguments)

    def _meta(self, tensor: Any) -> Any:
        meta = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        self._originals[id(meta)] = (meta, tensor)
        return meta

    def shares_storage(self, result: Any) -> bool:
        return any(result.untyped_storage() is meta.untyped_storage() for meta, _ in self._originals.values())

    def to_cpu(self, meta: Any, fill: int) -> Any:
        size = meta.untyped_storage().nbytes()
        _, tensor = self._originals.get(id(meta), (None, None))
        if tensor is None:
            tensor = torch.empty(0, dtype=meta.dtype)
        elif tensor.shape == meta.shape:
            return tensor
        elif (start := tensor.storage_offset()) * meta.element_size() + size <= tensor.untyped_storage().nbytes():
            return tensor.set_(tensor.untyped_storage(), start, meta.shape, meta.stride())
        is_small = size <= _budget.limit
        storage = torch.full((size,), fill, dtype=torch.uint8).untyped_storage() if is_small else reserve(size)
        return tensor.set_(storage, meta.storage_offset(), meta.shape, meta.stride())
