"""The device's side of a fault: a kernel stores its code in the instance's word, and the results are then spoilt."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait

MOST_RESULTS = 8  # of one launch
_BLOCK = tl.constexpr(1024)
_HOST_WAS_TOLD = tl.constexpr(-1)


@triton.jit
def report_unless(holds, fault, code):
    """Stands for `tl.device_assert`, which would end every later use of the GPU by the process."""
    tl.store(fault + holds.to(tl.int32) * 0, code, mask=holds == 0)


# fmt: off
@triton.jit(do_not_specialize=[f"n{number}" for number in range(MOST_RESULTS)])
def drydock_spoil(
    fault, host_fault, r0, r1, r2, r3, r4, r5, r6, r7,
    n0: tl.int64, n1: tl.int64, n2: tl.int64, n3: tl.int64, n4: tl.int64, n5: tl.int64, n6: tl.int64, n7: tl.int64,
    BYTES: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """After a fault, tells the host, and fills each result with its byte until the host has cleared its word.

    Reading the host's memory takes microseconds, so a call with no fault reads only the device's word.
    """
    wait(DEPENDENT)
    code = tl.load(fault, volatile=True)
    if code != 0:
        if code != _HOST_WAS_TOLD:
            tl.store(host_fault, code)
        else:
            code = tl.load(host_fault, volatile=True)
        tl.debug_barrier()  # every thread must have read the word before one changes it
        tl.store(fault, tl.where(code != 0, _HOST_WAS_TOLD, 0))
        if code != 0:
            results, counts = (r0, r1, r2, r3, r4, r5, r6, r7), (n0, n1, n2, n3, n4, n5, n6, n7)
            for number in tl.static_range(len(BYTES)):
                for start in range(0, counts[number], _BLOCK):
                    at = start + tl.arange(0, _BLOCK)
                    tl.store(results[number] + at, BYTES[number], mask=at < counts[number])
# fmt: on
