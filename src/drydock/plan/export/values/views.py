"""Makes a view of a root out of slices, since torch cannot functionalize a write through `as_strided`."""

import torch

from drydock.plan.export.values.layout import View


def view_of(root: torch.Tensor, dtype: torch.dtype, view: View) -> torch.Tensor:
    """The root is dense."""
    order = sorted(range(root.dim()), key=root.stride, reverse=True)
    flat = (root if root.is_contiguous() else root.permute(order)).view(-1)
    if dtype.is_complex:
        flat = torch.view_as_complex(flat.view(dtype.to_real()).view(-1, 2))
    flat = flat if flat.dtype == dtype else flat.view(dtype)
    shape, strides, offset = view
    moving = [at for at, length in enumerate(shape) if length > 1 and strides[at]]
    axes = sorted(moving, key=lambda at: -strides[at])
    lengths, steps = [*(shape[at] for at in axes), 1], [*(strides[at] for at in axes), 1]
    # The block's rows start at a multiple of their length, or else at the view's first element.
    for start in (offset - offset % steps[0], offset) if all(shape) else ():
        if (block := _block(flat, start, offset, lengths, steps)) is not None:
            block = block.squeeze(-1)
            if axes != moving:
                block = block.permute([axes.index(at) for at in moving])
            for at in range(len(shape)):
                block = block if at in moving else block.unsqueeze(at)
            return block if block.shape == shape else block.expand(shape)
    return flat.as_strided(shape, strides, offset)


def _block(flat: torch.Tensor, start: int, offset: int, lengths: list[int], steps: list[int]) -> torch.Tensor | None:
    """Views the memory from `start` as a grid with these strides, and cuts the block at `offset` out of it."""
    outers = [lengths[0] * steps[0], *steps[:-1]]
    corner = [(offset - start) % outer // step for outer, step in zip(outers, steps, strict=True)]
    grid = [outer // step for outer, step in zip(outers, steps, strict=True)]
    is_grid = not any(outer % step for outer, step in zip(outers, steps, strict=True))
    is_inside = all(first + length <= size for first, length, size in zip(corner, lengths, grid, strict=True))
    if not is_grid or not is_inside or start + outers[0] > flat.numel():
        return None
    block = (flat if outers[0] == flat.numel() else flat.narrow(0, start, outers[0])).view(grid)
    for axis, (first, length) in enumerate(zip(corner, lengths, strict=True)):
        block = block if length == grid[axis] else block.narrow(axis, first, length)
    return block
