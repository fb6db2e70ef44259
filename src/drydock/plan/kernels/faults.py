"""The device's side of a fault: a kernel stores its code in the instance's word, and the results are then spoilt."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

_BLOCK = tl.constexpr(1024)


@triton.jit
def report_unless(holds, fault, code):
    """Stands for `tl.device_assert`, which would end every later use of the GPU by the process."""
    tl.store(fault + holds.to(tl.int32) * 0, code, mask=holds == 0)


@triton.jit(do_not_specialize=["count", "byte"])
def drydock_spoil(result, fault, count: tl.int64, byte: tl.int32):
    """After a fault, fills a result with bytes that read as NaN or -1."""
    if tl.load(fault, volatile=True) != 0:
        for start in range(0, count, _BLOCK):
            at = start + tl.arange(0, _BLOCK)
            tl.store(result + at, byte, mask=at < count)
