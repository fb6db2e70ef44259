"""The GPU memory that `verify` saves and compares around a launch, and the rest, which it only watches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch

from drydock.capture.collector import without_collection
from drydock.schema.tensors import is_tensor

_ROW_BYTES = 512  # torch's allocator hands out multiples of this
_PIECE_WORDS = 2**21  # bounds the memory that a checksum takes


def torch_tensor_of(array: Any) -> torch.Tensor | None:
    """The tensor whose storage an array, a wrapper or a descriptor points into, or None if no such one is known."""
    if isinstance(array, torch.Tensor):
        return array
    base = getattr(array, "base", None)
    tensor = None if base is None else torch_tensor_of(base)
    if tensor is None or not is_tensor(array):
        return tensor
    storage = tensor.untyped_storage()
    return tensor if 0 <= array.data_ptr() - storage.data_ptr() <= storage.nbytes() else None


@dataclass(frozen=True)
class Region:
    """Bytes of a storage, from `start` on, that the argument `name` takes as `dtype`."""

    name: str
    dtype: torch.dtype
    start: int
    data: torch.Tensor


def _regions_of(views: Sequence[tuple[str, torch.Tensor]]) -> Iterator[Region]:
    """Divide a whole storage where its dtype changes, so that no integer gets a float's tolerance."""
    name, first = views[0]
    whole = torch.empty(0, dtype=torch.uint8, device=first.device).set_(first.untyped_storage())
    starts = [(0, name, first.dtype)]
    for name, view in views:
        if view.dtype != starts[-1][2]:
            starts.append((int(view.storage_offset()) * view.dtype.itemsize, name, view.dtype))
    for (start, name, dtype), end in zip(starts, [*(start for start, _, _ in starts[1:]), len(whole)], strict=True):
        if start < end:
            yield Region(name, dtype, start, whole[start:end])


def _allocated_blocks() -> Iterator[tuple[torch.device, int, int]]:
    """The device, start and end of each run of torch's live allocations. Only its own allocator lists them."""
    if torch.cuda.get_allocator_backend() != "native":
        return
    for segment in torch.cuda.memory_snapshot():  # type: ignore[no-untyped-call]
        for is_live, run in groupby(segment["blocks"], lambda block: block["state"] == "active_allocated"):
            blocks = list(run)
            if is_live:
                end = blocks[-1]["address"] + blocks[-1]["size"]
                yield torch.device("cuda", segment["device"]), blocks[0]["address"], end


def _gaps(start: int, end: int, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The address and size of each run of whole rows that none of the sorted spans touches."""
    for address, size in (*spans, (end, 0)):
        if rows := max(min(address, end) - start, 0) // _ROW_BYTES:
            yield start, rows * _ROW_BYTES
        start += max(-((start - address - size) // _ROW_BYTES), 0) * _ROW_BYTES


def _rows_at(device: torch.device, address: int, size: int) -> torch.Tensor:
    storage = torch._C._construct_storage_from_data_pointer(address, device, size)
    return torch.empty(0, dtype=torch.int64, device=device).set_(storage).view(-1, _ROW_BYTES // 8)


def _checksum(words: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """A plain sum would miss values that change places, and an even count of flipped signs."""
    mixed = words + keys[: len(words)]
    return mixed.mul_(mixed >> 32).sum()


def _keys(device: torch.device, count: int) -> torch.Tensor:
    """The same at each call, and the script's own generator is left alone."""
    generator = torch.Generator(device).manual_seed(0)
    return torch.empty(count, dtype=torch.int64, device=device).random_(generator=generator)


def _checksums(blocks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    pieces = [piece for rows in blocks for piece in rows.view(-1).split(_PIECE_WORDS)]  # type: ignore[no-untyped-call]
    count = max(map(len, pieces), default=0)
    keys = {device: _keys(device, count) for device in {piece.device for piece in pieces}}
    return [_checksum(piece, keys[piece.device]) for piece in pieces]


class Memory:
    """The whole storages behind a call's tensors, so that a write past a view's end is seen too."""

    def __init__(self, arrays: Iterable[tuple[str, object]]) -> None:
        storages: dict[tuple[int, int], list[tuple[str, torch.Tensor]]] = defaultdict(list)
        for name, array in arrays:
            if (tensor := torch_tensor_of(array)) is not None:
                storage = tensor.untyped_storage()  # two may overlap, as after an exchange with another library
                storages[storage.data_ptr(), storage.nbytes()].append((name, tensor))
        for views in storages.values():
            views.sort(key=lambda view: view[1].data_ptr())
        self._spans = sorted(storages)
        self.regions = [region for views in storages.values() for region in _regions_of(views)]
        self.before = self.copy()

    def _synchronize(self) -> None:
        torch.cuda.synchronize()
        for device in {region.data.device for region in self.regions if region.data.is_cuda}:
            torch.cuda.synchronize(device)

    def copy(self) -> list[torch.Tensor]:
        self._synchronize()
        copies = [region.data.clone() for region in self.regions]
        self._synchronize()
        return copies

    def restore(self, saved: Sequence[torch.Tensor]) -> None:
        """Restoring in place gives each launch the same addresses."""
        for region, data in zip(self.regions, saved, strict=True):
            region.data.copy_(data)
        self._synchronize()

    def stays_within(self, launch: Callable[[], object]) -> bool:
        """Launch, and say whether torch's other tensors are as they were. An offset can lead to any of them."""
        # A tensor that the collector freed would be watched while its memory went to another.
        with without_collection():
            blocks = _allocated_blocks()
            others = [_rows_at(device, *gap) for device, start, end in blocks for gap in _gaps(start, end, self._spans)]
            before = _checksums(others)
            self._synchronize()
            launch()
            self._synchronize()
            return all(map(torch.equal, before, _checksums(others)))
