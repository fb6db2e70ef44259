"""The configs of a matrix product, best first, from its sizes and the target alone."""

from collections.abc import Sequence

import torch

Config = dict[str, int]

# BLOCK_M, BLOCK_N, BLOCK_K, num_warps and num_stages, from the largest tile down.
_HALF = ((128, 256, 64, 8, 3), (128, 128, 64, 8, 3), (64, 128, 64, 4, 4), (64, 64, 64, 4, 4), (64, 32, 128, 4, 4))
_HALF_FEW_ROWS = ((16, 128, 128, 4, 3), (16, 64, 128, 4, 4), (16, 32, 256, 2, 4), (16, 16, 256, 2, 4))
_TF32 = ((128, 128, 32, 8, 3), (64, 64, 32, 4, 3), (64, 32, 32, 4, 3))
_FP32 = ((64, 64, 32, 8, 2), (32, 64, 32, 4, 2), (32, 32, 32, 4, 2))
_FP32_FEW_ROWS = ((16, 64, 32, 4, 3), (16, 16, 32, 2, 3))
_FITS_ANY_GPU = (32, 32, 32, 4, 2)
_NAMES = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_warps", "num_stages")


def product_configs(sizes: Sequence[int], itemsize: int, is_ieee: bool) -> list[Config]:
    """The best is the largest tile that still gives most SMs a program. The others are for `drydock tune`."""
    batch, m, n, k = sizes
    tiles: tuple[tuple[int, ...], ...]
    if itemsize == 2:
        tiles = _HALF_FEW_ROWS if m <= 32 else _HALF
    else:
        tiles = _FP32_FEW_ROWS if m <= 16 else _FP32 if is_ieee else _TF32
    enough = 0.7 * torch.cuda.get_device_properties(0).multi_processor_count
    best = next(
        (tile for tile in tiles if batch * -(-m // tile[0]) * -(-n // tile[1]) >= enough and tile[1] < 2 * max(n, 16)),
        tiles[-1],
    )
    longest = max(16, 1 << (k - 1).bit_length())
    ordered = (
        (rows, columns, min(inner, longest), warps, min(stages, 2) if torch.version.hip else stages)
        for rows, columns, inner, warps, stages in (best, *tiles[tiles.index(best) :], *tiles, _FITS_ANY_GPU)
    )
    return [dict(zip(_NAMES, tile, strict=True)) for tile in dict.fromkeys(ordered)]
