"""Antialiased resizing along one axis. Inductor takes minutes over the same arithmetic where sizes are symbolic."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait


# fmt: off
@triton.jit(do_not_specialize=["elements", "size", "count", "inner", "over", "under"])
def drydock_resize(
    out, x, elements: tl.int64, size: tl.int32, count: tl.int32, inner: tl.int64, over: tl.int32, under: tl.int32,
    FACTOR: tl.constexpr, REACH: tl.constexpr, BLOCK: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """From `size` places to `count`, which are `over / under / FACTOR` apart. REACH is 1 for linear, 2 for cubic."""
    wait(DEPENDENT)
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x += at // inner // count * size * inner + at % inner
    # A position in float32 would be less exact the further it is from the edge.
    scale = over.to(tl.float64) / under.to(tl.float64) / tl.full((), FACTOR, tl.float64)
    spread, centre = tl.where(scale > 1, scale, 1), ((at // inner % count).to(tl.float64) + 0.5) * scale
    first = tl.floor(centre - REACH * spread + 0.5)
    wide: tl.constexpr = tl.float64 if x.dtype.element_ty.is_fp64() else tl.float32
    offset, shrink, first = (first + 0.5 - centre).to(wide), (1 / spread).to(wide), first.to(tl.int64)
    total, weights = tl.zeros((BLOCK,), wide), tl.zeros((BLOCK,), wide)
    for tap in range((2 * REACH * spread).to(tl.int32) + 2):
        away = tl.abs((offset + tap) * shrink)
        if REACH == 1:
            weight = 1 - away
        else:
            weight = (1 - away) * tl.where(away < 1, 1 + away * (1 - 1.5 * away), 0.5 * (2 - away) * (2 - away))
        is_used = (away < REACH) & (first + tap >= 0) & (first + tap < size) & (at < elements)
        weight = tl.where(is_used, weight, 0.0)
        total += weight * tl.load(x + (first + tap) * inner, is_used, other=0.0)
        weights += weight
    tl.store(out + at, total / tl.where(weights == 0, 1.0, weights), at < elements)
# fmt: on
