"""LSTM, GRU and plain recurrent networks. The loop over time is in a kernel, so one plan serves every length."""

# mypy: allow-untyped-calls
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from drydock.plan.kernels.recurrent import drydock_recur
from drydock.plan.kernels.tiles import tuned
from drydock.plan.operators import tiling
from drydock.plan.operators.products import multiply
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import blocks, packed
from drydock.plan.operators.tiling import block_for, wide

aten = torch.ops.aten

_GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}


def _configs(dtype: torch.dtype, gates: int, batch: Any, hidden: int, width: int) -> list[dict[str, int]]:
    """While there is a processor for each sequence, sharing the weights between sequences gains nothing."""
    is_alone = dtype == torch.float64 or upper_bound(batch) <= tiling.PROCESSORS
    # Rows that are not aligned are loaded an element at a time, and each load takes registers.
    most = 512 // dtype.itemsize if width % 8 == 0 else 64
    tiles = [(1, 128, most), (1, 64, 64)] if is_alone else [(16, 128, 128 // dtype.itemsize)]
    return [
        {
            "BLOCK_M": m,
            "BLOCK_N": block_for(gates * hidden, 16, n),
            "BLOCK_K": block_for(width, 16, k),
            "BLOCK_H": block_for(hidden, 16, 512 if is_alone else 64),
            "num_warps": 16 if is_alone and hidden > 64 else 8,
            "num_stages": 1 if is_alone else tiling.stages(3),
        }
        for m, n, k in tiles
    ]


def _layer(kind: str, x: Tensor, h0: Tensor, c0: Tensor | None, named: dict[str, Tensor], batch_first: bool) -> Any:
    """The weights of the directions are stacked. Gives every step's output, and the last cell state."""
    directions, batch, width = h0.shape
    steps, hidden = x.shape[1 if batch_first else 0], int(named["w_hh"].shape[1]) // _GATES[kind]
    w_ih, b_ih = named["w_ih"].flatten(0, 1), named["b_ih"].flatten() if "b_ih" in named else None
    rows = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
    if tiling.allows_tf32(torch.backends.cuda.matmul) and not tiling.allows_tf32(torch.backends.cudnn.rnn):
        given = multiply(rows, w_ih.t(), bias=b_ih)
    else:
        given = packed(functional.linear(rows, w_ih, b_ih))
    out = x.new_empty((*x.shape[:2], directions * width))
    cells = None if c0 is None else x.new_empty((directions, batch, hidden), dtype=wide(x.dtype))
    sums = x.new_empty((directions, batch, _GATES[kind] * hidden), dtype=wide(x.dtype))
    unprojected = x.new_empty((directions, batch, hidden)) if "w_hr" in named else None
    kernel = tuned(drydock_recur, _configs(x.dtype, _GATES[kind], batch, hidden, int(width)))
    kernel[lambda tile: (blocks(batch, tile["BLOCK_M"]), directions)](
        *(out, cells, x.new_empty(h0.shape), sums, unprojected, given),
        *(one if one is None else packed(one) for one in (h0, c0, *map(named.get, ("w_hh", "b_hh", "w_hr")))),
        *(steps, batch, *((1, steps) if batch_first else (batch, 1))),
        KIND=kind,
        GATES=_GATES[kind],
        DIRECTIONS=directions,
        HIDDEN=hidden,
        WIDTH=int(width),
    )
    return out, cells


def _network(
    kind: str,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    if train and dropout > 0 and num_layers > 1:
        raise Unsupported("This recurrent network drops values at random between its layers. Call `model.eval()`.")
    h0, c0 = hx if kind == "lstm" else (hx, None)
    directions, time = 2 if bidirectional else 1, 1 if batch_first else 0
    count = len(params) // (num_layers * directions)
    names = ["w_ih", "w_hh", *["b_ih", "b_hh"] * has_biases, "w_hr"][:count]
    # Torch's own checks do not run, and the kernel would read out of bounds without these.
    outer = num_layers * directions, input.shape[1 - time]
    for state, size in (h0, params[1].shape[1]), (c0, params[1].shape[0] // _GATES[kind]):
        if state is not None:
            for has, wanted in zip(state.shape, (*outer, size), strict=True):
                torch._check(has == wanted, lambda: "A recurrent network's first state has the wrong shape.")
    torch._check(input.shape[time] > 0, lambda: "A recurrent network needs at least one step.")

    last_states, last_cells = [], []
    for layer in range(num_layers):
        own = params[layer * directions * count : (layer + 1) * directions * count]
        named = {
            name: torch.stack(list(own[i::count])) if bidirectional else own[i][None] for i, name in enumerate(names)
        }
        span = slice(layer * directions, (layer + 1) * directions)
        input, cells = _layer(kind, input, h0[span], None if c0 is None else c0[span], named, batch_first)
        last_states += [half.select(time, end) for half, end in zip(input.chunk(directions, -1), (-1, 0), strict=False)]
        last_cells.append(cells)
    return input, torch.stack(last_states), *([] if c0 is None else [torch.cat(last_cells).to(c0.dtype)])


for _kind, _operator in {"lstm": aten.lstm, "gru": aten.gru, "tanh": aten.rnn_tanh, "relu": aten.rnn_relu}.items():
    replaces(_operator.input)(partial(_network, _kind))


@replaces(aten.lstm.data, aten.gru.data, aten.rnn_tanh.data, aten.rnn_relu.data, aten._pack_padded_sequence.default)
def _packed_sequences(*arguments: Any, **keywords: Any) -> Any:
    raise Unsupported(
        "The size of a packed sequence depends on data on the host. "
        "Run the network on the padded batch, and gather each sequence's last step from its output."
    )


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    gates = gates.to(wide(gates.dtype))
    return gates if bias is None else gates + bias


@replaces(aten._thnn_fused_lstm_cell.default)
def _lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    admit, keep, fresh, emit = (_biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)).chunk(4, 1)
    gates = admit, keep, fresh, emit = admit.sigmoid(), keep.sigmoid(), fresh.tanh(), emit.sigmoid()
    cell = keep * cx + admit * fresh
    return tuple(one.to(cx.dtype) for one in (emit * cell.tanh(), cell, torch.cat(gates, 1)))


@replaces(aten._thnn_fused_gru_cell.default)
def _gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    outer, inner = _biased(input_gates, input_bias).chunk(3, 1), _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset, keep = (outer[0] + inner[0]).sigmoid(), (outer[1] + inner[1]).sigmoid()
    fresh = (outer[2] + reset * inner[2]).tanh()
    results = fresh + keep * (hx - fresh), torch.cat([reset, keep, fresh, hx, inner[2]], 1)
    return tuple(one.to(hx.dtype) for one in results)


@replaces(aten.lstm_cell.default)
def _whole_lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    return _lstm_cell(input @ w_ih.t(), hx[0] @ w_hh.t(), hx[1], b_ih, b_hh)[:2]


@replaces(aten.gru_cell.default)
def _whole_gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    return _gru_cell(input @ w_ih.t(), hx @ w_hh.t(), hx, b_ih, b_hh)[0]
