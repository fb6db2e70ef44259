"""Attention in all of ATen's forms, in memory that is linear in the lengths."""

# mypy: allow-untyped-calls
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from drydock.plan.kernels.attention import MASK_ROW, drydock_attention
from drydock.plan.kernels.tiles import tuned
from drydock.plan.operators import tiling
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import aten, blocks, packed
from drydock.plan.operators.tiling import block_for, fixed, is_one, strides

_WIDEST = 512
_KEYS_IN_A_SPLIT, _MOST_SPLITS = 64, 32
_FEW_ROWS, _FEW_KEYS = 16, 128
_MOST_JOINED = 8192  # elements that a program holds while it joins parts

_LIBRARY = torch.library.Library("drydock_plan", "FRAGMENT")
# What rewrites make of attention with four axes. `Form` explains the last three arguments.
_LIBRARY.define(
    "attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, float? scale, float? cap, "
    "bool blind_is_nan, int[] order) -> Tensor"
)
ATTENTION = torch.ops.drydock_plan.attention.default


@dataclass(frozen=True)
class Form:
    cap: float | None = None  # the scaled scores go through tanh, and are multiplied by this
    blind_is_nan: bool = False  # what a row that sees no key gives, in place of zeros
    order: Sequence[int] = ()  # the result's axes as they lie in memory, from the outermost


_PLAIN = Form()


def has_kernel(query: Tensor, value: Tensor) -> bool:
    widths = fixed(query.shape[-1]), fixed(value.shape[-1])
    return query.dtype != torch.float64 and all(width and width <= _WIDEST for width in widths)


def _result(query: Tensor, shape: Sequence[Any], order: Sequence[int]) -> Tensor:
    return query.new_empty([shape[axis] for axis in order]).permute([order.index(axis) for axis in range(4)])


def _fake_attention(query: Tensor, _key: Tensor, value: Tensor, *rest: Any) -> Tensor:
    return _result(query, (*query.shape[:3], value.shape[3]), rest[-1])


torch.library.register_fake(ATTENTION, _fake_attention, lib=_LIBRARY)


def _refuse_dropout(chance: float) -> None:
    if chance > 0:
        raise Unsupported("Attention drops weights at random here. Call `model.eval()`, or pass `dropout_p=0`.")


def _scale(query: Tensor, scale: Any) -> Any:
    return torch.sym_max(query.shape[-1], 1) ** -0.5 if scale is None else scale


def _repeated(tensor: Tensor, heads: Any) -> Tensor:
    *batch, own, length, width = tensor.shape
    if statically_known_true(own == heads):
        return tensor
    return tensor.unsqueeze(-3).expand(*batch, own, heads // own, length, width).flatten(-4, -3)


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, shift: Any, scale: Any) -> Tensor:
    """The whole matrix. Unless `shift` is None, query i sees the keys up to i + `shift`."""
    wide = tiling.wide(query.dtype)
    scores: Tensor = query.to(wide) @ key.to(wide).mT * _scale(query, scale)
    if shift is not None:
        queries, keys = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = torch.where(keys <= queries[:, None] + shift, scores, -math.inf)
    if mask is None:
        return scores
    return torch.where(mask, scores, -math.inf) if mask.dtype == torch.bool else scores + mask


def _weights(scores: Tensor) -> Tensor:
    return torch.where((scores == -math.inf).all(-1, keepdim=True), 0, scores.softmax(-1))


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, shift: Any = None, scale: Any = None) -> Tensor:
    return _weights(_scores(query, key, mask, shift, scale))


def _precision(dtype: torch.dtype) -> str:
    """Eager attention is about as exact as fp32 whatever the setting, and so are three TF32 products."""
    return "tf32x3" if dtype == torch.float32 and tiling.allows_tf32(torch.backends.cuda.matmul) else "ieee"


def _configs(dtype: torch.dtype, width: int, rows: Any, programs: Any, keys: int) -> list[dict[str, int]]:
    """`keys` is the most that one program takes."""
    if dtype == torch.float32:
        warps = 4 if _precision(dtype) == "tf32x3" else 8
        tiles = [(64, 32, warps, 2)] * (width <= 64) + [(32, 32, warps, 2)] * (width <= 128) + [(16, 16, 4, 2)]
    elif width <= 128 and upper_bound(rows) <= _FEW_ROWS:
        tiles = [(16, 64, 4, 2 if keys <= 64 else 3), (16, 64, 2, 3), (16, 128, 4, 2), (16, 32, 4, 2)]
    elif width <= 128:
        tiles = [(128, 64, 8, 3), (64, 64, 4, 3), (128, 128, 8, 2), (64, 32, 4, 2)]
        if upper_bound(rows) < 256 or upper_bound(programs) * upper_bound(rows) < 256 * tiling.PROCESSORS:
            tiles.insert(0, tiles[1])
    else:
        tiles = [(64, 32, 4, 2), (32, 32, 4, 2)] if width <= 256 else [(16, 32, 8, 2)]
    return [
        {"BLOCK_M": block_for(rows, 16, m), "BLOCK_N": n, "num_warps": warps, "num_stages": tiling.stages(stages)}
        for m, n, warps, stages in [*tiles, (16, 16, 4, 1)]
    ]


def _splits(programs: Any, rows: Any, keys: Any) -> int:
    """How many programs share the keys of one block of rows. Few queries would leave most of the GPU idle."""
    share = _KEYS_IN_A_SPLIT * (1 if upper_bound(rows) <= _FEW_ROWS else 2)
    if upper_bound(rows) > 64 or upper_bound(keys) < 4 * share:
        return 1
    wanted = min(2 * tiling.PROCESSORS // max(tiling.lower_bound(programs), 1), upper_bound(keys) // share)
    return block_for(wanted, 1, _MOST_SPLITS) if wanted > 2 else 1


def _spans(mask: Tensor, keys: Any) -> list[Any]:
    """Inductor finds these in the launch that makes the mask."""
    places, shown = torch.arange(keys, device=mask.device, dtype=torch.int32), mask
    if is_bias := mask.dtype != torch.bool:
        # The lowest number hides a key only beside one that is far higher.
        lowest = torch.finfo(mask.dtype).min
        shown = ~((mask <= lowest) & (mask > lowest / 2).any(-1, keepdim=True))
    firsts, ends = torch.where(shown, places, keys).amin(-1), torch.where(shown, places + 1, 0).amax(-1)
    gaps = None if is_bias else torch.where(shown, keys, places).amin(-1)
    return [None if one is None else packed(one.to(torch.int32)) for one in (firsts, gaps, ends)]


def _aligned(mask: Tensor) -> Tensor:
    """Loading a tile of a mask element by element takes more registers than there are. Inductor fuses this copy too."""
    keys, row = mask.shape[-1], MASK_ROW.value
    if is_one(keys) or (is_one(mask.stride(-1)) and tiling.divisor(keys, *strides(mask)[:-1]) == row):
        return mask
    return packed(functional.pad(mask, (0, blocks(keys, row) * row - keys)))


def _flash(
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    shift: Any,
    scale: Any,
    with_sums: bool,
    form: Form,
) -> Tensor | None:
    """Each tensor has the axes batch, head, position and width. Gives the rows' log-sum-exp, if that is asked for."""
    batch, query_heads, queries, _ = query.shape
    _, heads, keys, _ = key.shape
    group = 1 if statically_known_true(heads == query_heads) else int(query_heads // heads)
    width, value_width = upper_bound(query.shape[-1]), upper_bound(value.shape[-1])
    block_k, block_v = block_for(width, 16), block_for(value_width, 16)
    rows = queries * group
    splits = 1 if with_sums else _splits(batch * heads, rows, keys)

    spans: list[Any] = [None] * 3
    mask_strides, span_strides = [0] * 4, [0] * 3
    if mask is not None:
        # A bias for each head is mostly one of positions, which hides too little to repay a second reading.
        may_hide = mask.dtype == torch.bool or (is_one(mask.shape[1]) and shift is None)
        if may_hide and upper_bound(keys) > _FEW_KEYS and tiling.lower_bound(keys) > 0:
            spans = _spans(mask, keys)
            span_strides = strides(spans[0])
        mask = _aligned(mask)
        mask_strides = strides(mask)

    totals = peaks = weights = arrivals = None
    parts = batch, query_heads, queries, splits
    if splits > 1 or with_sums:
        peaks, weights = (out.new_empty(parts, dtype=torch.float32) for _ in range(2))
    if splits > 1:
        totals = out.new_empty((*parts, value_width), dtype=torch.float32)
        arrivals = out.new_zeros(batch * heads * blocks(rows, 16), dtype=torch.int32)
    steps = [stride for tensor in (out, query, key, value) for stride in strides(tensor)[:3]]
    share = blocks(upper_bound(keys), splits)
    kernel = tuned(drydock_attention, _configs(query.dtype, max(block_k, block_v), rows, batch * heads, share))
    kernel[lambda tile: (batch * heads * blocks(rows, tile["BLOCK_M"]) * splits,)](
        *(
            out,
            totals,
            peaks,
            weights,
            arrivals,
            query,
            key,
            value,
            mask,
            *spans,
            torch.sym_float(_scale(query, scale)),
        ),
        *(heads, queries, keys, 0 if shift is None else shift, *steps, *mask_strides[:3], *span_strides),
        GROUP=group,
        SPLITS=splits,
        JOINED=block_for(rows, 1, min(16, max(_MOST_JOINED // (splits * block_v), 1))) if splits > 1 else 0,
        CAUSAL=shift is not None,
        MASK="none" if mask is None else "bool" if mask.dtype == torch.bool else "bias",
        MASK_STEP=upper_bound(mask_strides[3]),
        CAP=form.cap,
        BLIND_IS_NAN=form.blind_is_nan,
        ALIGN=tiling.divisor(*steps),
        WIDTH=width,
        VALUE_WIDTH=value_width,
        PRECISION=_precision(query.dtype),
        BLOCK_K=block_k,
        BLOCK_V=block_v,
    )
    return (peaks + weights.log()).squeeze(-1) if with_sums and peaks is not None and weights is not None else None


def _with_one_batch_axis(tensor: Tensor, batch: tuple[Any, ...]) -> Tensor:
    inner = (1, *tensor.shape)[-3:]
    return tensor.expand(*batch, *inner).reshape(math.prod(batch), *inner)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    shift: Any,
    scale: Any,
    with_sums: bool = False,
    form: Form = _PLAIN,
) -> tuple[Tensor, Any]:
    """Heads of keys and values may each serve a group of query heads. Every other axis broadcasts."""
    if mask is not None:
        mask = tiling.unexpanded(mask[(None,) * max(4 - mask.dim(), 0)])
    rank = max(query.dim(), key.dim(), value.dim())
    query, key, value = (tensor[(None,) * (max(rank, 4) - tensor.dim())] for tensor in (query, key, value))
    batch = tuple(torch.broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3]))
    query_heads = next((tensor.shape[-3] for tensor in (query, key, value) if not is_one(tensor.shape[-3])), 1)
    queries, value_width = query.shape[-2], value.shape[-1]
    shape = (*batch, query_heads, queries, value_width)[-rank:]

    if not has_kernel(query, value):
        scores = _scores(query, _repeated(key, query_heads), mask, shift, scale)
        out = _weights(scores) @ _repeated(value, query_heads).to(scores.dtype)
        return out.to(query.dtype).reshape(shape), scores.logsumexp(-1) if with_sums else None

    # A result lies as eager's does, since the model may view it. Mostly that makes the transpose after it free.
    follows_query = query.dtype in tiling.HALVES and mask is None
    if form.order:
        out = _result(query, shape, form.order)
    elif rank != 4 or (follows_query and statically_known_true(query.stride(1) > query.stride(2))):
        out = query.new_empty((math.prod(batch), query_heads, queries, value_width))
    else:
        out = query.new_empty((*batch, queries, query_heads, value_width)).transpose(1, 2)
    query, key, value = (_with_one_batch_axis(tiling.with_packed_rows(tensor), batch) for tensor in (query, key, value))
    query = query.expand(-1, query_heads, -1, -1)
    if fixed(query_heads) is None or not statically_known_true(key.shape[1] == value.shape[1]):
        key, value = _repeated(key, query_heads), _repeated(value, query_heads)
    if mask is not None and len(batch) > 1:
        mask = _with_one_batch_axis(mask, batch)
    sums = _flash(out, query, key, value, mask, shift, scale, with_sums, form)
    return (out if rank == 4 else out.view(shape)), sums


@replaces(aten.scaled_dot_product_attention.default)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Tensor:
    _refuse_dropout(dropout_p)
    _check_operands(query, key, value, attn_mask, enable_gqa)
    return _attention(query, key, value, attn_mask, 0 if is_causal else None, scale)[0]


@replaces(ATTENTION)
def _rewritten_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: Any, *form: Any
) -> Tensor:
    return _attention(query, key, value, mask, 0 if is_causal else None, scale, form=Form(*form))[0]


def _check_operands(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_grouped: bool) -> None:
    """Torch's own checks do not run, and the kernel would read out of bounds without them."""

    def require(condition: Any, what: str) -> None:
        shapes = ", ".join(f"{one.dtype} {list(one.shape)}" for one in (query, key, value, mask) if one is not None)
        torch._check(condition, lambda: f"Attention needs {what}, but its operands are {shapes}.")

    require(query.dtype == key.dtype == value.dtype and query.is_floating_point(), "one floating-point dtype")
    require(min(query.dim(), key.dim(), value.dim()) >= 2, "at least two axes")
    require(query.shape[-1] == key.shape[-1], "queries as wide as the keys")
    require(key.shape[-2] == value.shape[-2], "as many values as keys")
    outer = [tuple(tensor.shape[:-2]) for tensor in (query, key, value)]
    if is_grouped:
        for tensor in (key, value):
            require(query.shape[-3] % tensor.shape[-3] == 0, "whole groups of heads")
        outer = [(*sizes[:-1], query.shape[-3]) for sizes in outer]
    scores = (*torch.broadcast_shapes(*outer), query.shape[-2], key.shape[-2])
    if mask is not None:
        require(mask.dtype in (torch.bool, torch.float32, query.dtype), "a mask of bool, float32 or the queries' dtype")
        require(mask.dim() <= len(scores), "a mask that broadcasts to the scores")
        for size, wanted in zip(reversed(mask.shape), reversed(scores), strict=False):
            require(is_one(size) or size == wanted, "a mask that broadcasts to the scores")


@replaces(aten._scaled_dot_product_attention_math.default)
def _math_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    dropout_mask: Tensor | None = None,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> tuple[Tensor, Tensor]:
    """The weights are dead code unless the model reads them. This form adds a boolean mask as it does any other."""
    mask = attn_mask.to(query.dtype) if attn_mask is not None and attn_mask.dtype == torch.bool else attn_mask
    out = scaled_dot_product_attention(
        query, key, value, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    key = _repeated(key, query.shape[-3]) if enable_gqa else key
    return out, attention_weights(query, key, mask, 0 if is_causal else None, scale).to(query.dtype)


def _for_backward(query: Tensor, shape: tuple[int, ...] = (), dtype: torch.dtype = torch.int64) -> Tensor:
    return query.new_zeros(shape, dtype=dtype)


@replaces(aten._scaled_dot_product_flash_attention.default)
def _flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Any = None,
) -> tuple[Any, ...]:
    """In this form alone, a causal mask lets the last query see the last key."""
    _refuse_dropout(dropout_p)
    _check_operands(query, key, value, None, True)
    queries, keys = query.shape[2], key.shape[2]
    out, sums = _attention(query, key, value, None, keys - queries if is_causal else None, scale, True)
    seeds = _for_backward(query, (2,), torch.uint64), _for_backward(query, (), torch.uint64)
    return out, torch.where(sums == -math.inf, math.inf, sums), None, None, queries, keys, *seeds, query.new_empty(0)


@replaces(aten._scaled_dot_product_efficient_attention.default)
def _efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Any = None,
) -> tuple[Any, ...]:
    _refuse_dropout(dropout_p)
    _check_operands(query, key, value, attn_bias, False)
    out, sums = _attention(query, key, value, attn_bias, 0 if is_causal else None, scale, compute_log_sumexp)
    if sums is None:
        sums = query.new_empty((*query.shape[:2], 0), dtype=torch.float32)
    elif not tiling.is_amd():
        sums = functional.pad(sums, (0, blocks(query.shape[2], 32) * 32 - query.shape[2]), value=math.inf)
    return out, sums, _for_backward(query), _for_backward(query)


@replaces(aten._scaled_dot_product_cudnn_attention.default)
def _cudnn_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Any = None,
) -> tuple[Any, ...]:
    _refuse_dropout(dropout_p)
    _check_operands(query, key, value, attn_bias, True)
    out, sums = _attention(query, key, value, attn_bias, 0 if is_causal else None, scale, True)
    lengths = query.shape[2], key.shape[2]
    return out, sums.unsqueeze(-1), None, None, *lengths, _for_backward(query), _for_backward(query), None
