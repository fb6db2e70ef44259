"""Matrix products that Inductor's templates do not take: those of other dtypes, and of ragged groups."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.tiles import add_product, aligned, known, zeros_to_sum

_NUMBERS = ["groups", "m", "n", "k", "a_g", "a_m", "a_k", "b_g", "b_k", "b_n"]


# fmt: off
@triton.jit
def _edges(ends, index, groups, most):
    """Where each of these groups ends. Any data gives a place in bounds, and the group after the last has the rest."""
    end = tl.load(ends + index, (index >= 0) & (index < groups), other=0)
    return tl.where(index < groups, tl.minimum(tl.maximum(end, 0), most), most)


@triton.jit(do_not_specialize=_NUMBERS)
def drydock_multiply(
    out, a, b, ends, row_scales, column_scales, bias,
    groups: tl.int32, m: tl.int32, n: tl.int32, k: tl.int32,
    a_g: tl.int64, a_m: tl.int64, a_k: tl.int64, b_g: tl.int64, b_k: tl.int64, b_n: tl.int64,
    N: tl.constexpr, K: tl.constexpr, A_M: tl.constexpr, A_K: tl.constexpr, B_K: tl.constexpr, B_N: tl.constexpr,
    ALIGN: tl.constexpr, RAGGED: tl.constexpr, PRECISION: tl.constexpr,
    BLOCK_G: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Each group has its own product. RAGGED names the axis that `ends` divides among the groups, if one is divided.

    `out` is contiguous. A stride that is 1 is also given as a constant.
    """
    wait(DEPENDENT)
    n, k = known(n, N), known(k, K)
    a_m, a_k = known(aligned(a_m, ALIGN), A_M), known(aligned(a_k, ALIGN), A_K)
    b_k, b_n = known(aligned(b_k, ALIGN), B_K), known(aligned(b_n, ALIGN), B_N)
    program, blocks = tl.program_id(0), tl.cdiv(m, BLOCK_M) + (groups if RAGGED == "rows" else 0)
    block, program = program % blocks, program // blocks
    columns = (program % tl.cdiv(n, BLOCK_N) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    group = program // tl.cdiv(n, BLOCK_N)
    first_row, end_row, first_term, end_term = block * BLOCK_M, m, 0, k
    if RAGGED == "rows":
        each = tl.arange(0, BLOCK_G)
        starts, stops = _edges(ends, each - 1, groups, m), _edges(ends, each, groups, m)
        counts = tl.cdiv(tl.maximum(stops - starts, 0), BLOCK_M)
        before = tl.cumsum(counts, 0) - counts
        is_own = (before <= block) & (block < before + counts)
        group, end_row = tl.sum(tl.where(is_own, each, 0)), tl.sum(tl.where(is_own, stops, 0))
        first_row = tl.sum(tl.where(is_own, starts + (block - before) * BLOCK_M, 0))
        # Rows that are in no group become zeros.
        end_term = tl.where((group < groups) & (end_row > 0), k, 0)
    else:
        out += group.to(tl.int64) * m * n
        if RAGGED == "terms":
            first_term, end_term = _edges(ends, group - 1, groups, k), _edges(ends, group, groups, k)
    rows = (first_row + tl.arange(0, BLOCK_M))[:, None]
    in_rows, in_columns = rows < end_row, columns < n
    a += aligned(group * a_g, ALIGN) + rows * a_m
    b += aligned(group * b_g, ALIGN) + columns * b_n

    if a.dtype.element_ty == tl.int8:
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.int32)
    else:
        total = zeros_to_sum(a, BLOCK_M, BLOCK_N)
    for start in range(first_term, end_term, BLOCK_K):
        terms = start + tl.arange(0, BLOCK_K)
        in_terms = terms < (end_term if RAGGED == "terms" else k)
        left = tl.load(a + terms[None, :] * a_k, in_rows & in_terms[None, :], other=0.0)
        right = tl.load(b + terms[:, None] * b_k, in_terms[:, None] & in_columns, other=0.0)
        if left.dtype.is_fp8():
            # Tensor cores sum these in fewer bits than fp32 has, unless told how often to move the sum out.
            total = tl.dot(left, right, total, max_num_imprecise_acc=32)
        else:
            total = add_product(total, left, right, PRECISION)
    if row_scales is not None:
        total *= tl.load(row_scales + rows, in_rows) * tl.load(column_scales + columns, in_columns)
    if bias is not None:
        total += tl.load(bias + columns, in_columns).to(total.dtype)
    tl.store(out + rows.to(tl.int64) * n + columns, total, in_rows & in_columns)
# fmt: on
