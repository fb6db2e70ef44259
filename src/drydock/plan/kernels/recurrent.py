"""One layer of a recurrent network over a whole sequence. The inputs' share of each gate is computed beforehand.

A program takes a block of sequences in one direction from start to end, so no program ever waits for another.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl
from triton.language.extra import libdevice

from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.tiles import add_product, zeros_to_sum


@triton.jit
def _sigmoid(x):
    return 1 / (1 + libdevice.exp(-x))


# fmt: off
@triton.jit
def _multiply(
    out, rows, in_rows, weights, bias,
    COLUMNS: tl.constexpr, TERMS: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):
    """`out` and `rows` point to the starts of vectors. The program's other threads may have written those."""
    tl.debug_barrier()
    for first in range(0, COLUMNS, BLOCK_N):
        columns = first + tl.arange(0, BLOCK_N)[None, :]
        total = zeros_to_sum(rows, rows.shape[0], BLOCK_N)
        for start in range(0, TERMS, BLOCK_K):
            terms = start + tl.arange(0, BLOCK_K)
            a = tl.load(rows + terms[None, :], in_rows & (terms[None, :] < TERMS), other=0.0)
            inside = (columns < COLUMNS) & (terms[:, None] < TERMS)
            b = tl.load(weights + columns.to(tl.int64) * TERMS + terms[:, None], inside, other=0.0)
            if rows.shape[0] == 1:
                total += tl.sum(tl.trans(a).to(total.dtype) * b.to(total.dtype), 0)[None, :]
            else:
                total = add_product(total, a, b, "ieee")
        if bias is not None:
            total += tl.load(bias + columns, columns < COLUMNS)
        tl.store(out + columns, total, in_rows & (columns < COLUMNS))
    tl.debug_barrier()


@triton.jit
def _gate(given, sums, at, inside):
    return tl.load(sums + at, inside) + tl.load(given + at, inside)


@triton.jit
def _copy(target, source, in_rows, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(0, SIZE, BLOCK):
        units = start + tl.arange(0, BLOCK)[None, :]
        tl.store(target + units, tl.load(source + units, in_rows & (units < SIZE)), in_rows & (units < SIZE))


@triton.jit(do_not_specialize=["steps", "batch", "step_rows", "batch_rows"])
def drydock_recur(
    out, cells, state, sums, unprojected, given, h0, c0, weights, bias, projection,
    steps: tl.int32, batch: tl.int32, step_rows: tl.int64, batch_rows: tl.int64,
    KIND: tl.constexpr, GATES: tl.constexpr, DIRECTIONS: tl.constexpr, HIDDEN: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_H: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Every tensor is contiguous. `out` and `given` have a row for each step of each sequence.

    `sums` takes the state's share of each gate. The state's size is WIDTH, which only a projection tells from HIDDEN.
    """
    wait(DEPENDENT)
    direction = tl.program_id(1).to(tl.int64)
    sequences = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    in_rows, own = sequences < batch, direction * batch + sequences
    state, sums = state + own * WIDTH, sums + own * (GATES * HIDDEN)
    weights += direction * GATES * HIDDEN * WIDTH
    if bias is not None:
        bias += direction * GATES * HIDDEN
    _copy(state, h0 + own * WIDTH, in_rows, WIDTH, BLOCK_H)
    if KIND == "lstm":
        cells += own * HIDDEN
        _copy(cells, c0 + own * HIDDEN, in_rows, HIDDEN, BLOCK_H)

    for turn in range(steps):
        _multiply(sums, state, in_rows, weights, bias, GATES * HIDDEN, WIDTH, BLOCK_N, BLOCK_K)
        step = tl.where(direction == 0, turn, steps - 1 - turn)
        row = (step * step_rows + sequences * batch_rows) * DIRECTIONS + direction
        inputs = given + row * (GATES * HIDDEN)
        for start in range(0, HIDDEN, BLOCK_H):
            units = start + tl.arange(0, BLOCK_H)[None, :]
            inside = in_rows & (units < HIDDEN)
            first = _gate(inputs, sums, units, inside)
            if KIND == "lstm":
                cell = _sigmoid(_gate(inputs, sums, HIDDEN + units, inside)) * tl.load(cells + units, inside)
                cell += _sigmoid(first) * libdevice.tanh(_gate(inputs, sums, 2 * HIDDEN + units, inside))
                hidden = _sigmoid(_gate(inputs, sums, 3 * HIDDEN + units, inside)) * libdevice.tanh(cell)
            elif KIND == "gru":
                fresh = _sigmoid(first) * tl.load(sums + 2 * HIDDEN + units, inside)
                fresh = libdevice.tanh(fresh + tl.load(inputs + 2 * HIDDEN + units, inside))
                keep = _sigmoid(_gate(inputs, sums, HIDDEN + units, inside))
                hidden = fresh + keep * (tl.load(state + units, inside) - fresh)
            elif KIND == "tanh":
                hidden = libdevice.tanh(first)
            else:
                hidden = tl.where(first < 0, 0.0, first)
            # Several threads may hold one element, and each must have read its old value.
            tl.debug_barrier()
            if KIND == "lstm":
                tl.store(cells + units, cell, inside)
            if projection is None:
                tl.store(state + units, hidden, inside)
                tl.store(out + row * WIDTH + units, hidden, inside)
            else:
                tl.store(unprojected + own * HIDDEN + units, hidden, inside)
        if projection is not None:
            matrix = projection + direction * WIDTH * HIDDEN
            _multiply(state, unprojected + own * HIDDEN, in_rows, matrix, None, WIDTH, HIDDEN, BLOCK_N, BLOCK_K)
            _copy(out + row * WIDTH, state, in_rows, WIDTH, BLOCK_H)
# fmt: on
