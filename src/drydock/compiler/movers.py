"""The kernels that do a plan's fills and copies, so that the runtime has only to launch. Imported only for those.

They move elements as integers of the same width. `n0` to `n6` are the sizes of the inner axes, innermost first, and
`t0` to `t6` their strides in the target; `t7` is the outermost axis's. Those of an unused axis are None.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators
import math
from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl

from drydock.model.function import MAX_RANK

_BLOCK = 1024


@triton.jit
def _offsets(index, n0, n1, n2, n3, n4, n5, n6, t0, t1, t2, t3, t4, t5, t6, t7):
    offsets = index * 0
    if n0 is not None:
        offsets, index = offsets + index % n0 * t0, index // n0
    if n1 is not None:
        offsets, index = offsets + index % n1 * t1, index // n1
    if n2 is not None:
        offsets, index = offsets + index % n2 * t2, index // n2
    if n3 is not None:
        offsets, index = offsets + index % n3 * t3, index // n3
    if n4 is not None:
        offsets, index = offsets + index % n4 * t4, index // n4
    if n5 is not None:
        offsets, index = offsets + index % n5 * t5, index // n5
    if n6 is not None:
        offsets, index = offsets + index % n6 * t6, index // n6
    return offsets + index * t7


# fmt: off
@triton.jit(do_not_specialize=["bits"])
def drydock_fill(target, bits, count, n0, n1, n2, n3, n4, n5, n6, t0, t1, t2, t3, t4, t5, t6, t7, BLOCK: tl.constexpr):
    """A fill in a function's plan."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    target += _offsets(index, n0, n1, n2, n3, n4, n5, n6, t0, t1, t2, t3, t4, t5, t6, t7)
    tl.store(target, bits, index < count)


@triton.jit
def drydock_copy(
    target, source, count, n0, n1, n2, n3, n4, n5, n6, t0, t1, t2, t3, t4, t5, t6, t7, s0, s1, s2, s3, s4, s5, s6, s7,
    BLOCK: tl.constexpr,
):
    """A copy in a function's plan."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    target += _offsets(index, n0, n1, n2, n3, n4, n5, n6, t0, t1, t2, t3, t4, t5, t6, t7)
    source += _offsets(index, n0, n1, n2, n3, n4, n5, n6, s0, s1, s2, s3, s4, s5, s6, s7)
    tl.store(target, tl.load(source, index < count), index < count)
# fmt: on


def move(target: Any, source: Any, axes: Sequence[tuple[Any, Any, Any]]) -> None:
    """Each axis is its size, its stride in the target and its stride in the source, which may be a number instead."""
    *inner, outermost = axes or [(1, 1, 1)]
    sizes, targets, sources = zip(*inner, *[(None, None, None)] * (MAX_RANK - 1 - len(inner)), outermost, strict=True)
    count = math.prod(size for size, _, _ in (*inner, outermost))
    grid = ((count + _BLOCK - 1) // _BLOCK,)
    if hasattr(source, "dtype"):
        drydock_copy[grid](target, source, count, *sizes[:-1], *targets, *sources, BLOCK=_BLOCK)
    else:
        drydock_fill[grid](target, source, count, *sizes[:-1], *targets, BLOCK=_BLOCK)
