"""The operator that `projections` puts in a graph, and its launch."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.kernels.projection import drydock_project
from drydock.plan.kernels.tiles import tuned
from drydock.plan.operators import tiling
from drydock.plan.operators.table import replaces, upper_bound
from drydock.plan.operators.tensors import blocks, packed

MOST_ROWS = 16
LONGEST_ROW = 8192  # that a program holds whole, as it must to take the row's norm
_TILE_BYTES = 16384  # of weights, for a program of 4 warps to have in flight

_LIBRARY = torch.library.Library("drydock_plan", "FRAGMENT")  # type: ignore[no-untyped-call]
# Each weight is [K, N], as `mm` takes it. With `is_gated` there are two, and one result. With `skip`, one more result
# comes last: the row that the products and their norm are of.
_LIBRARY.define(  # type: ignore[no-untyped-call]
    "project(Tensor x, Tensor[] weights, Tensor[] biases, Tensor? skip, Tensor? first_gain, Tensor? gain, "
    "Tensor? shift, Tensor? residual, float first_epsilon, float first_offset, str norm, float epsilon, float offset, "
    "str activation, bool is_gated) -> Tensor[]"
)
PROJECT = torch.ops.drydock_plan.project.default


def _results(x: Tensor, weights: list[Tensor], _biases: Any, skip: Tensor | None, *rest: Any) -> list[Tensor]:
    rows, is_gated = x.numel() // x.shape[-1], rest[-1]
    products = [x.new_empty((rows, one.shape[1]), dtype=one.dtype) for one in weights[: 1 if is_gated else None]]
    return products if skip is None else [*products, skip.new_empty((1, x.shape[-1]))]


torch.library.register_fake(PROJECT, _results, lib=_LIBRARY)


def _config(height: int, width: int, warps: int, stages: int) -> dict[str, int]:
    return {"BLOCK_N": height, "BLOCK_K": width, "num_warps": warps, "num_stages": tiling.stages(stages)}


def _one_row_configs(columns: int, inner: int, itemsize: int, has_norm: bool) -> list[dict[str, int]]:
    """A program has its tile in registers, so that it can be on its way before the row is ready."""
    whole = tiling.block_for(inner)
    width = whole if has_norm else min(whole, 4096) if 4 * inner >= 3 * whole else min(max(whole // 4, 1), 2048)
    height = tiling.block_for(min(_TILE_BYTES // (width * itemsize), columns // (2 * tiling.PROCESSORS)))
    warps = 8 if width * itemsize > _TILE_BYTES else 4
    others = [(2, 1), (2, 2), (4, 2)] if width * itemsize <= _TILE_BYTES else [(2, 1)]
    tiles = [(height, warps), *((height * taller, warps * more) for taller, more in others), (-(-height // 2), warps)]
    return [_config(rows, width, count, 1) for rows, count in tiles]


def _many_row_configs(columns: int, inner: int, is_gated: bool) -> list[dict[str, int]]:
    """The widest tile that leaves few SMs idle comes first. A warp takes 8 columns, so more would repeat its work."""
    tiles = [(64, 128, 4, 4), (32, 256, 4, 3 if is_gated else 4), (16, 512, 2, 4 if inner <= 4096 else 5)]
    least = (2 * tiling.PROCESSORS, 2 * tiling.PROCESSORS // 3, 0)
    best = next(tile for tile, programs in zip(tiles, least, strict=True) if columns >= programs * tile[0])
    return [
        _config(height, tiling.block_for(inner, 16, width), warps, stages)
        for height, width, warps, stages in (best, (32, 128, 4, 4), *tiles, (16, 256, 2, 4), (16, 64, 2, 2))
    ]


def _dense(tensor: Tensor | None, shape: tuple[Any, ...]) -> Tensor | None:
    if tensor is None:
        return None
    tensor = tiling.with_packed_rows(tensor.reshape(shape))
    is_dense = tensor.dim() == 1 or tiling.is_one(shape[0]) or statically_known_true(tensor.stride(0) == shape[1])
    return tensor if is_dense else packed(tensor)


@replaces(PROJECT)
def project(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    skip: Tensor | None,
    first_gain: Tensor | None,
    gain: Tensor | None,
    shift: Tensor | None,
    residual: Tensor | None,
    first_epsilon: float,
    first_offset: float,
    norm: str,
    epsilon: float,
    offset: float,
    activation: str,
    is_gated: bool,
) -> list[Tensor]:
    results, inner = _results(x, weights, biases, skip, is_gated), upper_bound(x.shape[-1])
    outs, summed = (results, None) if skip is None else (results[:-1], results[-1])
    rows, counts = outs[0].shape[0], [upper_bound(out.shape[1]) for out in outs]
    if is_one_row := tiling.is_one(rows):
        itemsize = weights[0].itemsize * (1 + is_gated)
        configs = _one_row_configs(sum(counts), inner, itemsize, bool(norm) or skip is not None)
    else:
        configs = _many_row_configs(sum(counts), inner, is_gated)

    def slots(tensors: list[Any]) -> list[Any]:
        """For the three results, and then for the gated factor."""
        return [tensors[0], None, None, tensors[1]] if is_gated and tensors else [*tensors, *[None] * 4][:4]

    tuned(drydock_project, configs)[lambda tile: (sum(blocks(count, tile["BLOCK_N"]) for count in counts),)](
        *[*outs, None, None][:3],
        *(summed, _dense(x, (rows, inner)), *(_dense(one, (inner,)) for one in (skip, first_gain, gain, shift))),
        *(_dense(residual, (rows, counts[0])), *slots(weights), *slots(biases), rows, *[*counts, 0, 0][:3]),
        K=inner,
        ROWS=1 if is_one_row else MOST_ROWS,
        NORM=norm,
        EPSILON=epsilon,
        OFFSET=offset,
        FIRST_EPSILON=first_epsilon,
        FIRST_OFFSET=first_offset,
        ACTIVATION=activation,
    )
    return results
