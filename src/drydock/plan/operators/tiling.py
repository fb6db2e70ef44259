"""What a replacement asks of sizes, strides and the target to choose its tiles. No question here adds a guard."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.operators.table import upper_bound
from drydock.plan.operators.tensors import log2_above, packed

PROCESSORS = 128  # about as many as a large GPU has
HALVES = (torch.float16, torch.bfloat16)


def lower_bound(size: Any) -> int:
    if not isinstance(size, torch.SymInt):
        return int(size)
    bound = size.node.shape_env.bound_sympy(size.node.expr).lower
    return int(bound) if bound.is_Integer else 0


def fixed(size: Any) -> int | None:
    """The size, if it has only one value."""
    most = upper_bound(size)
    return most if lower_bound(size) == most else None


def is_one(size: Any) -> bool:
    return statically_known_true(size == 1)


def block_for(size: Any, least: int = 1, most: int = 1 << 62) -> int:
    """The smallest power of two that always holds the size, within limits."""
    return max(least, min(most, 1 << log2_above(upper_bound(size))))


def divisor(*numbers: Any) -> int:
    """The largest power of two up to 16 that always divides them all."""
    return next(one for one in (16, 8, 4, 2, 1) if all(statically_known_true(n % one == 0) for n in numbers))


def strides(tensor: torch.Tensor) -> list[Any]:
    """An axis of one element has the stride 0 here, so that it broadcasts and spoils no alignment."""
    return [0 if is_one(size) else stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]


def with_packed_rows(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy, with neighbours along the last axis next to each other."""
    if is_one(tensor.stride(-1)) or is_one(tensor.shape[-1]):
        return tensor
    return packed(tensor)


def unexpanded(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor with one element along each axis that repeats it."""
    for axis, stride in enumerate(tensor.stride()):
        if statically_known_true(stride == 0) and lower_bound(tensor.shape[axis]) > 0:
            tensor = tensor.narrow(axis, 0, 1)
    return tensor


def wide(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which torch sums this one."""
    return torch.promote_types(dtype, torch.float32)


def is_amd() -> bool:
    return torch.version.hip is not None


def allows_tf32(setting: Any) -> bool:
    """The setting is one of torch's objects that have an `fp32_precision`, which the older switches set too."""
    return setting.fp32_precision == "tf32" and not is_amd()


def stages(count: int) -> int:
    """AMD's 64 KiB of shared memory hold fewer tiles."""
    return min(count, 2) if is_amd() else count
