"""Embeddings and their bags."""

from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.scatter import drydock_embedding_bag
from drydock.plan.operators.table import checked, replaces, upper_bound
from drydock.plan.operators.tensors import aten, blocks, log2_above, packed, require

_MODES = ("sum", "mean", "max")
_TILE, _UNROLL = 256, 8


@replaces(aten.embedding.default)
def embedding(
    table: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Any:
    """Inductor declines `sparse`, though only a gradient would be."""
    return aten.embedding(table, indices) if sparse else NotImplemented


@replaces(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As on CUDA, the last bag ends where the indices do."""
    indices, offsets = indices.flatten(), packed(offsets)
    bags, count, width = offsets.shape[0] - int(include_last_offset), indices.shape[0], table.shape[1]
    place = torch.arange(offsets.shape[0], device=offsets.device)
    previous = aten._unsafe_index(offsets, [(place - 1).clamp(min=0)])
    require(
        torch.where(place == 0, offsets == 0, offsets >= previous) & (offsets <= count),
        "embedding_bag: offsets must start at 0, never fall, and not pass the number of indices",
    )
    target, sizes = table.new_empty((bags, width)), indices.new_zeros(offsets.shape)
    winners = indices.new_empty((bags, width) if _MODES[mode] == "max" else (0,))
    columns = min(1 << log2_above(upper_bound(width)), _TILE)
    drydock_embedding_bag[(blocks(bags, _TILE // columns) * blocks(width, columns),)](
        *(table, packed(checked(indices, table.shape[0])), offsets),
        None if per_sample_weights is None else packed(per_sample_weights),
        *(target, sizes, winners if _MODES[mode] == "max" else None),
        *(bags, count, padding_idx, width, *table.stride()),
        MODE=_MODES[mode],
        BAGS=_TILE // columns,
        COLUMNS=columns,
        UNROLL=_UNROLL,
        num_warps=2,
    )
    owners = torch.searchsorted(offsets, torch.arange(count, dtype=offsets.dtype, device=offsets.device), right=True)
    return target, (owners - 1).to(indices.dtype), sizes, winners
