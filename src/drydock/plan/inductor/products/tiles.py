"""The configs of a matrix product, best first, from its sizes and the target. `benchmarks/tiles` times such configs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch


class Tile(NamedTuple):
    rows: int
    columns: int
    inner: int
    warps: int
    stages: int


class Sizes(NamedTuple):
    batch: int
    rows: int
    columns: Sequence[int]  # of each product in the launch
    inner: int

    def programs(self, tile: Tile) -> int:
        return self.batch * -(-self.rows // tile.rows) * sum(-(-count // tile.columns) for count in self.columns)


# fmt: off
# From the smallest tile up. Each has an SM to itself, and so keeps many bytes on their way.
_ALONE = [
    Tile(64, 16, 256, 4, 4), Tile(64, 32, 256, 4, 4), Tile(64, 64, 128, 4, 5), Tile(64, 128, 128, 4, 4),
    Tile(128, 128, 64, 8, 5),
]
_FEW_ROWS = [Tile(32, 32, 256, 4, 4), Tile(32, 64, 128, 4, 5), Tile(32, 128, 128, 4, 4)]
# Several of these share an SM, so that one's epilogue hides behind another's loop.
_SHARING = [Tile(128, 128, 64, 8, 3), Tile(64, 128, 64, 4, 3), Tile(128, 64, 64, 4, 3), Tile(64, 64, 64, 4, 4)]
_FEW_ROWS_SHARING = [Tile(32, 64, 128, 4, 3), Tile(32, 32, 256, 4, 4)]
_LARGEST = Tile(256, 128, 64, 8, 4)
_GATHERING = [Tile(64, 64, 32, 4, 2), Tile(64, 64, 64, 4, 2), Tile(128, 64, 32, 4, 2)]
_TF32 = [Tile(128, 128, 32, 8, 3), Tile(64, 64, 32, 4, 3), Tile(64, 32, 32, 4, 3)]
_FP32 = [Tile(64, 64, 32, 8, 2), Tile(32, 64, 32, 4, 2), Tile(32, 32, 32, 4, 2)]
_FP32_FEW_ROWS = [Tile(16, 64, 32, 4, 3), Tile(16, 16, 32, 2, 3)]
# fmt: on
_FITS_ANY_GPU = Tile(32, 32, 32, 4, 2)


def _of_target(name: str) -> int:
    """Reading the attribute of the SM count would tie the plan to it, though any tiles are right on any GPU."""
    return int(vars(torch.cuda.get_device_properties(0))[name])


def processors() -> int:
    return _of_target("multi_processor_count")


def _power_above(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())


def _for_halves(sizes: Sizes) -> list[Tile]:
    def work(tile: Tile) -> float:
        """That of the busiest SM. A small tile loads more for each product that it adds."""
        return -(-sizes.programs(tile) // processors()) * (tile.rows * tile.columns + 26 * (tile.rows + tile.columns))

    ladder = _FEW_ROWS if sizes.rows <= 32 else _ALONE
    sharing = _FEW_ROWS_SHARING if sizes.rows <= 32 else sorted(_SHARING, key=work)
    for at, tile in enumerate(ladder):
        if sizes.programs(tile) <= processors():
            return [tile, *ladder[at + 1 : at + 2], tile._replace(inner=tile.inner // 2), *sharing[:2]]
    return [*sharing[:2], *([] if sizes.rows <= 128 else [Tile(128, 128, 64, 4, 3), _LARGEST])]


def _for_singles(sizes: Sizes, is_ieee: bool) -> list[Tile]:
    tiles = _FP32_FEW_ROWS if sizes.rows <= 16 else _FP32 if is_ieee else _TF32
    filling = [tile for tile in tiles if sizes.programs(tile) >= 0.7 * processors()]
    return [*filling, *reversed(tiles)]


def _fitted(tile: Tile, sizes: Sizes, itemsize: int) -> Tile:
    """No larger than the product, or than the target's shared memory."""
    rows, columns, inner = map(min, tile, map(_power_above, (sizes.rows, max(sizes.columns), sizes.inner)))
    while inner > 64 and sizes.inner % inner and sizes.inner < 4 * inner:
        inner //= 2
    stages = min(tile.stages, -(-sizes.inner // inner) + 1, 2 if torch.version.hip else tile.stages)
    room = _of_target("shared_memory_per_block_optin") - 1024
    while (rows + columns) * inner * itemsize * stages > room and (inner > 64 or stages > 2):
        inner, stages = (inner // 2, stages) if inner > 64 else (inner, stages - 1)
    return Tile(rows, columns, inner, tile.warps if rows * columns >= 128 * 128 or itemsize > 2 else 4, stages)


def tiles_for(sizes: Sizes, itemsize: int, is_ieee: bool, is_gathered: bool) -> list[Tile]:
    """Those after the first are for `drydock tune`. A left side that `is_gathered` is not loaded in vectors."""
    tiles = _for_singles(sizes, is_ieee) if itemsize > 2 else _GATHERING if is_gathered else _for_halves(sizes)
    return list(dict.fromkeys(_fitted(tile, sizes, itemsize) for tile in (*tiles, _FITS_ANY_GPU)))


def parts_for(rows: int, columns: int, inner: int) -> int:
    """How many programs share each long sum, where the result has too few tiles for the GPU."""
    most = min(processors() // Sizes(1, rows, [columns], inner).programs(Tile(64, 64, 0, 0, 0)), inner // 384, 9)
    parts = max((count for count in range(1, most + 1) if inner % (128 * count) == 0), default=1)
    # Adding the parts up takes about as long as a sum of this many terms.
    return parts if inner - inner // parts >= (1536 if parts > 2 else 4096) else 1
