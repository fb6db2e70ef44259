"""Attention, convolutions, recurrent cells, products and pools, for the interpreter and for a GPU.

Every input is random. A name in a shape is a dynamic size, and takes each of its values in turn.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from drydock.serve.models.eager import Pair
from drydock.serve.models.judging import Verdict

aten = torch.ops.aten
HALF, SINGLE, BRAIN = (torch.float16,), (torch.float32,), (torch.bfloat16,)


class Case(NamedTuple):
    function: Callable
    shapes: tuple
    dtypes: tuple
    sizes: dict
    reference: Callable  # for an operator that eager torch has only on some devices, or not in float64

    def inputs(self, dtype, turn, device="cpu"):
        generator = torch.Generator().manual_seed(turn)
        shapes = [[self.sizes[size][turn] if isinstance(size, str) else size for size in one] for one in self.shapes]
        return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]

    def faults(self, result, inputs):
        """Where the result errs more than twice as much as eager torch does on the inputs' device."""
        with torch.no_grad():
            eager, exact = self.reference(*inputs), self.reference(*(one.cpu().double() for one in inputs))
        results = zip(*map(tree_leaves, (result, eager, exact)), strict=True)
        verdicts = [Verdict(ours.cpu(), Pair(theirs.cpu(), wide)) for ours, theirs, wide in results]
        return [f"result {at} {verdict.fault()}" for at, verdict in enumerate(verdicts) if verdict.wrong_count]

    @property
    def turns(self):
        return range(len(next(iter(self.sizes.values()), [None])))


def case(function, *shapes, dtypes=HALF, reference=None, **sizes):
    return Case(function, shapes, dtypes, sizes, reference or function)


def in_double(function):
    return lambda *operands: function(*(one.double() for one in operands)).to(operands[0].dtype)


def attend(**options):
    return lambda *operands: F.scaled_dot_product_attention(*operands, **options)


def _places(q, k):
    return torch.arange(q.shape[-2], device=q.device)[:, None], torch.arange(k.shape[-2], device=q.device)


def masked(rule, **options):
    return lambda q, k, v: attend(**options)(q, k, v, rule(*_places(q, k)))


def _heads_last(*operands):
    return attend(is_causal=True, enable_gqa=True)(*(one.transpose(1, 2) for one in operands)).transpose(1, 2)


def _lower_right(q, k, v):
    queries, keys = _places(q, k)
    seen = keys <= queries + k.shape[-2] - q.shape[-2]
    scores = (q.to(wide := torch.promote_types(q.dtype, torch.float32)) @ k.to(wide).mT) / math.sqrt(q.shape[-1])
    return attend()(q, k, v, seen), scores.masked_fill(~seen, -math.inf).logsumexp(-1)


def _encoder_layer(x, qkv, square, vector, padding):
    qkv, square, hidden = qkv / 4, square / 4, padding > 1
    pair = square, vector
    rest = *pair, True, True, 1e-5, *[vector] * 4, *pair, *pair, hidden, 1
    return aten._transformer_encoder_layer_fwd(x, 16, 2, qkv, vector.repeat(3), *rest)


def _multi_head(q, k, qkv, square, vector):
    return aten._native_multi_head_attention(q, k, k, 16, 2, qkv / 4, vector.repeat(3), square / 4, vector)


def _qkv(heads, width, kv_heads=None):
    return (1, heads, "m", width), *[(1, kv_heads or heads, "n", width)] * 2


ATTENTION = {
    "cross": case(attend(), *_qkv(2, 64), dtypes=HALF + SINGLE + BRAIN, m=(1, 70), n=(1, 130)),
    "causal": case(attend(is_causal=True), *_qkv(1, 32), m=(200, 3, 150), n=(200, 70, 65)),
    "grouped": case(_heads_last, ("b", "n", 6, 24), *[("b", "n", 2, 24)] * 2, dtypes=BRAIN, b=(1, 2), n=(1, 45)),
    "unlike_groups": case(attend(enable_gqa=True), (1, 4, "n", 8), (1, 2, "n", 8), (1, 1, "n", 8), n=(5,)),
    "window": case(masked(lambda i, j: (j <= i) & (j > i - 70)), *_qkv(1, 16), m=(260,), n=(260,)),
    "prefix": case(masked(lambda i, j: j <= i + 100, enable_gqa=True), *_qkv(2, 16, 1), m=(1, 90), n=(300, 256)),
    "rows_without_keys": case(masked(lambda i, j: j < i - 2), *_qkv(1, 16), dtypes=SINGLE, m=(5, 40), n=(9, 140)),
    "padding": case(
        lambda q, k, v, pad: attend()(q, k, v, (pad > -1).expand(-1, 2, q.shape[2], -1)),
        *[("b", 2, "n", 16)] * 3,
        ("b", 1, 1, "n"),
        b=(2, 3),
        n=(7, 131),
    ),
    "bias": case(
        lambda q, k, v, bias: attend(scale=-0.3)(q, k, v, bias.permute(2, 0, 1)),
        *_qkv(2, 16),
        ("m", "n", 2),
        m=(3, 66),
        n=(5, 70),
    ),
    "bias_of_a_row": case(attend(), *_qkv(2, 16), ("m", 1), reference=lambda *x: attend()(*x[:3]), m=(3,), n=(5,)),
    "infinite_bias": case(
        lambda q, k, v, bias: attend()(q, k, v, bias.masked_fill(bias > 0, -math.inf)),
        *_qkv(1, 16),
        ("m", "n"),
        dtypes=SINGLE,
        m=(20,),
        n=(2,),
    ),
    "long_cache": case(attend(enable_gqa=True), (1, 4, 1, 64), *[(1, 1, "n", 64)] * 2, dtypes=BRAIN, n=(1, 700)),
    "part_of_a_cache": case(masked(lambda i, j: j < 200 * i), (1, 1, 3, 16), *[(1, 1, 1024, 16)] * 2, dtypes=SINGLE),
    "biased_cache": case(attend(), (1, 1, 2, 16), *[(1, 1, "n", 16)] * 2, (2, "n"), n=(600,)),
    "two_axes": case(attend(), ("n", 5), ("n", 5), ("n", 3), dtypes=SINGLE, n=(9,)),
    "three_axes": case(attend(), ("b", 4, 80), (1, 6, 80), ("b", 6, 40), b=(1, 3)),
    "five_axes": case(attend(), (2, "b", 1, 4, 8), ("b", 2, 5, 8), (2, 1, 2, 5, 8), ("b", 1, 4, 5), b=(3,)),
    "columns": case(lambda x: attend()(x.mT, x.mT, x.mT), (1, 2, 16, "n"), n=(1, 21)),
    "wide": case(attend(), *_qkv(1, 512), m=(17,), n=(33,)),
    "wider_than_a_tile": case(attend(is_causal=True), *_qkv(1, 520), m=(3,), n=(4,)),
    "dynamic_width": case(attend(), *[(1, 2, 4, "n")] * 3, n=(3, 40)),
    "flash": case(
        lambda *x: aten._scaled_dot_product_flash_attention(*x, 0.0, True)[:2],
        *_qkv(2, 16),
        reference=_lower_right,
        m=(40,),
        n=(90,),
    ),
    "efficient": case(
        lambda *x: aten._scaled_dot_product_efficient_attention(*x, None, False, 0.0, True)[0],
        *_qkv(2, 16),
        reference=attend(is_causal=True),
        m=(4,),
        n=(9,),
    ),
    "cudnn": case(
        lambda *x: aten._scaled_dot_product_cudnn_attention(*x, None, False)[0],
        *_qkv(2, 16),
        reference=attend(),
        m=(4,),
        n=(9,),
    ),
    "math": case(lambda *x: aten._scaled_dot_product_attention_math(*x, None, 0.0, True), *_qkv(2, 8), m=(4,), n=(9,)),
    "multi_head": case(_multi_head, *[(2, "n", 16)] * 2, (48, 16), (16, 16), (16,), dtypes=SINGLE, n=(9,)),
    "encoder_layer": case(_encoder_layer, (2, "n", 16), (48, 16), (16, 16), (16,), (2, "n"), dtypes=SINGLE, n=(9,)),
}


def convolve(*options, rank=2, **named):
    return lambda *operands: getattr(F, f"conv{rank}d")(*operands, *options, **named)


def spread(rank=2, **named):
    return lambda *operands: getattr(F, f"conv_transpose{rank}d")(*operands, **named)


def _channels_last(x, w):
    return F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)


def _filters_of_each_image(x, w):
    return F.conv2d(x.flatten(0, 1)[None], w.flatten(0, 1), padding=1, groups=x.shape[0])


_IMAGES = {"h": (5, 9), "w": (6, 11)}
CONVOLUTION = {
    "plain": case(
        convolve(padding=1), ("b", 32, "h", "w"), (40, 32, 3, 3), (40,), dtypes=HALF + SINGLE, b=(1, 2), **_IMAGES
    ),
    "channels_last": case(_channels_last, (2, "h", 6, 24), (16, 3, 3, 24), dtypes=BRAIN, h=(1, 7)),
    "stem": case(convolve(stride=2, padding=3), (1, 3, "h", "w"), (16, 3, 7, 7), **_IMAGES),
    "dilated": case(convolve(stride=(2, 1), padding=(2, 0), dilation=(3, 2)), (2, 5, 9, "w"), (3, 5, 3, 2), w=(3, 8)),
    "grouped": case(convolve(padding=1, groups=3), (2, 12, "h", 4), (18, 4, 3, 3), (18,), h=(5,)),
    "depthwise": case(convolve(padding=2, groups=72), ("b", 72, "h", 6), (72, 1, 5, 5), (72,), b=(1, 2), h=(2, 5)),
    "multiplier": case(convolve(rank=1, groups=5, stride=2), (2, 5, "n"), (15, 1, 4), dtypes=SINGLE, n=(21,)),
    "same": case(convolve(rank=1, padding="same"), (16, "n"), (8, 16, 4), (8,), n=(1, 50)),
    "volume": case(convolve(rank=3, padding=(1, 0, 2), stride=(1, 2, 3)), (2, 8, "n", 5, 6), (4, 8, 3, 2, 3), n=(4,)),
    "pointwise": case(convolve(), ("b", 16, "h", 5), (24, 16, 1, 1), (24,), b=(1, 3), h=(1, 4)),
    "shortcut": case(convolve(stride=2), (2, 16, "h", "w"), (24, 16, 1, 1), **_IMAGES),
    "patches": case(convolve(stride=2), (2, 3, "h", "w"), (24, 3, 2, 2), (24,), dtypes=BRAIN, **_IMAGES),
    "dynamic_taps": case(convolve(rank=1, padding=2), (1, 3, 30), (2, 3, "n"), n=(2, 9)),
    "dynamic_groups": case(_filters_of_each_image, ("b", 8, 4, 4), ("b", 4, 8, 3, 3), b=(1, 3)),
    "double": case(in_double(convolve(padding=1)), (1, 4, "h", 4), (5, 4, 2, 2), (5,), h=(3,)),
    "transposed": case(spread(stride=2, padding=1), (1, 32, "h", "w"), (32, 16, 4, 4), (16,), **_IMAGES),
    "transposed_grouped": case(
        spread(stride=(3, 4), padding=(1, 2), output_padding=(2, 1), dilation=(2, 6), groups=2),
        (2, 6, "h", 3),
        (6, 5, 4, 3),
        (10,),
        dtypes=SINGLE,
        h=(1, 4),
    ),
    "transposed_with_gaps": case(spread(1, stride=5), (2, 8, "n"), (8, 3, 2), (3,), n=(1, 7)),
    "transposed_depthwise": case(spread(1, stride=2, padding=3, groups=9), (1, 9, "n"), (9, 1, 7), n=(8,)),
    "transposed_volume": case(spread(3, stride=(2, 1, 2), dilation=2), (1, 4, "n", 2, 3), (4, 4, 2, 2, 3), n=(3,)),
}


def recurrent(operator, gates, hidden, *, layers=1, ways=1, has_bias=True, batch_first=False, width=None, **options):
    states = [(layers * ways, "b", width or hidden), *[(layers * ways, "b", hidden)] * (gates == 4)]
    shapes, rows = [], gates * hidden
    for layer in range(layers):
        own = [(rows, ways * (width or hidden) if layer else 6), (rows, width or hidden), *[(rows,)] * 2 * has_bias]
        shapes += [*own, *[(width, hidden)] * bool(width)] * ways

    def function(x, *rest):
        first, weights = rest[: len(states)] if gates == 4 else rest[0], [one / 8 for one in rest[len(states) :]]
        return operator(x, first, weights, has_bias, layers, 0.0, False, ways == 2, batch_first)

    return case(function, ("b", "n", 6) if batch_first else ("n", "b", 6), *states, *shapes, **options)


def _cell(gates):
    return ("b", 6), *[("b", 8)] * (2 if gates == 4 else 1), (gates * 8, 6), (gates * 8, 8), *[(gates * 8,)] * 2


RECURRENT = {
    "lstm": recurrent(torch.lstm, 4, 40, dtypes=SINGLE + HALF, b=(1, 2), n=(1, 5)),
    "deep_lstm": recurrent(torch.lstm, 4, 8, layers=2, ways=2, batch_first=True, dtypes=SINGLE, b=(2,), n=(3,)),
    "projected_lstm": recurrent(torch.lstm, 4, 20, ways=2, width=7, has_bias=False, dtypes=SINGLE, b=(1,), n=(4,)),
    "many_lstms": recurrent(torch.lstm, 4, 24, b=(130,), n=(2,)),
    "gru": recurrent(torch.gru, 3, 36, ways=2, dtypes=SINGLE + BRAIN, b=(2,), n=(4,)),
    "tanh": recurrent(torch.rnn_tanh, 1, 9, layers=2, dtypes=SINGLE, b=(130,), n=(2,)),
    "relu": recurrent(torch.rnn_relu, 1, 130, batch_first=True, has_bias=False, b=(2,), n=(3,)),
    "lstm_cell": case(lambda x, h, c, *weights: torch.lstm_cell(x, (h, c), *weights), *_cell(4), b=(1, 30)),
    "gru_cell": case(torch.gru_cell, *_cell(3), b=(1, 30)),
    "tanh_cell": case(in_double(torch.rnn_tanh_cell), *_cell(1), b=(3,)),
}

_ENDS = (3, 3, 40, 48)


def _ends(x):
    """`_ENDS`, made on the device."""
    places = torch.arange(4, device=x.device, dtype=torch.int32)
    return torch.where(places < 2, 3, 24 + 8 * places)


def _pieces():
    return [slice(start, end) for start, end in zip((0, *_ENDS), _ENDS, strict=False)]


def grouped(reference, *shapes, **options):
    return case(lambda a, b: aten._grouped_mm(a, b.mT, _ends(a)), *shapes, reference=reference, **options)


def _by_rows(a, b):
    products = [a[piece] @ own.mT for piece, own in zip(_pieces(), b, strict=True)]
    return F.pad(torch.cat(products), (0, 0, 0, len(a) - _ENDS[-1]))


def _small(x, dtype):
    return (x * 32).clamp(-100, 100).to(dtype)


def _fp8(x):
    return x.to(torch.float8_e4m3fn)


def _scaled(a, b, rows, columns, bias):
    return aten._scaled_mm(_fp8(a), _fp8(b).t(), rows.float(), columns.float(), bias, out_dtype=a.dtype)


def _unscaled(a, b, rows, columns, bias):
    if rows.shape[1] > 1:
        rows, columns = rows.repeat_interleave(128, 1), columns.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return ((_fp8(a).double() * rows) @ (_fp8(b).double().t() * columns) + bias).to(a.dtype)


PRODUCTS = {
    "double": case(
        in_double(lambda c, a, b: torch.addmm(c, a, b.t(), beta=2, alpha=3)), (70,), ("n", 20), (70, 20), n=(1, 66)
    ),
    "double_batches": case(in_double(torch.baddbmm), (3, 1), ("b", 3, "n"), ("b", "n", 5), b=(2,), n=(19,)),
    "integers": case(
        lambda a, b: _small(a, torch.int64) @ _small(b, torch.int64),
        ("n", 9),
        (9, 4),
        reference=lambda a, b: (_small(a, torch.int64).double() @ _small(b, torch.int64).double()).long(),
        n=(5,),
    ),
    "int8": case(
        lambda a, b: torch._int_mm(_small(a, torch.int8), _small(b, torch.int8).t()),
        ("n", 40),
        (24, 40),
        reference=lambda a, b: (_small(a, torch.int8).double() @ _small(b, torch.int8).double().t()).int(),
        n=(17, 70),
    ),
    "int8_weights": case(
        lambda a, b, scales: aten._weight_int8pack_mm(a, _small(b, torch.int8), scales),
        *(("n", 32), (8, 32), (8,)),
        reference=lambda a, b, scales: a @ _small(b, torch.int8).to(a.dtype).t() * scales,
        n=(3,),
    ),
    "fp8": case(_scaled, ("n", 48), (32, 48), ("n", 1), (1, 32), (32,), reference=_unscaled, dtypes=BRAIN, n=(3, 70)),
    "fp8_blocks": case(_scaled, (16, 256), (128, 256), (16, 2), (2, 1), (128,), reference=_unscaled, dtypes=BRAIN),
    "no_terms": case(lambda c, a, b: torch.addmm(c, a[:, :0], b[:0]), (4,), ("n", 2), (2, 4), n=(3,)),
    "vector": case(lambda a, b: (a @ b, b @ b), (7, "n"), ("n",), n=(90,)),
    "sum_of_batches": case(torch.addbmm, (4, 5), ("b", 4, 6), ("b", 6, 5), b=(1, 3)),
    "bilinear": case(F.bilinear, ("b", 5), ("b", 6), (7, 5, 6), (7,), dtypes=SINGLE, b=(1, 9)),
    "distances": case(
        lambda a, b: [torch.cdist(a, b, p) for p in (0, 1, 2, 2.5, math.inf)],
        *((2, "n", 5), (4, 5)),
        dtypes=SINGLE,
        n=(6,),
    ),
    "pairs": case(torch.pdist, ("n", 5), dtypes=SINGLE, n=(3, 30)),
    "groups_of_rows": grouped(_by_rows, ("n", 32), (4, 24, 32), dtypes=BRAIN, n=(48, 70)),
    "groups_of_columns": grouped(lambda a, b: _by_rows(b, a).t(), (4, 24, 32), (48, 32), dtypes=BRAIN),
    "groups_of_terms": grouped(
        lambda a, b: torch.stack([a[:, piece] @ b[:, piece].t() for piece in _pieces()]),
        (8, 48),
        (16, 48),
        dtypes=BRAIN,
    ),
}


def _ties(x):
    return torch.where(x < 0.5, -math.inf, x.round())


def _unpooled(x):
    return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape[-2:])


def _resized(x):
    sizes = {"size": (4, 20)}, {"scale_factor": 0.6}, {"size": (3, 5), "align_corners": True}
    return [F.interpolate(x, mode=mode, antialias=True, **one) for one in sizes for mode in ("bilinear", "bicubic")]


def _sampled(x, grid):
    modes = ("bilinear", "zeros", False), ("bilinear", "reflection", True), ("nearest", "border", False)
    return [F.grid_sample(x, grid, *one) for one in (*modes, ("bilinear", "reflection", False))]


def _folded(x):
    options = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (1, 2), "stride": (2, 3)}
    return F.fold(F.unfold(x, **options), x.shape[-2:], **options)


_PLANES, _PLANE_SIZES = (2, 3, "h", "w"), {"h": (11, 14), "w": (18, 13)}
WINDOWS = {
    "large_max": case(lambda x: F.max_pool2d(_ties(x), (6, 5), 3, 2, (1, 2), True, True), _PLANES, **_PLANE_SIZES),
    "volume_max": case(
        lambda x: F.max_pool3d(_ties(x), 3, 1, 1, return_indices=True), (2, "n", 4, 5), dtypes=SINGLE, n=(3,)
    ),
    "whole_max": case(lambda x: F.max_pool1d(x, x.shape[-1], return_indices=True), (2, 3, 41)),
    "large_mean": case(
        lambda x: [F.avg_pool2d(x, 6, 4, 2, True, *more) for more in ([True], [False], [True, 5])],
        _PLANES,
        **_PLANE_SIZES,
    ),
    "adaptive_mean": case(lambda x: F.adaptive_avg_pool2d(x, (3, 20)), _PLANES, **_PLANE_SIZES),
    "adaptive_max": case(lambda x: F.adaptive_max_pool2d(_ties(x), (1, 4), True), _PLANES, **_PLANE_SIZES),
    "adaptive_volume": case(
        lambda x: (F.adaptive_avg_pool3d(x, (2, 3, 2)), F.adaptive_max_pool3d(x, 2)),
        (1, 2, "n", 5, 4),
        dtypes=SINGLE,
        n=(7,),
    ),
    "unpool": case(_unpooled, (1, 2, 6, 7)),
    "fold": case(_folded, _PLANES, **_PLANE_SIZES),
    "antialias": case(_resized, _PLANES, dtypes=SINGLE, **_PLANE_SIZES),
    "sample_volume": case(_sampled, (2, 3, 4, "n", 6), (2, 3, 4, 5, 3), dtypes=SINGLE, n=(1, 5)),
}

_FAMILIES = {
    "attention": ATTENTION,
    "convolution": CONVOLUTION,
    "recurrent": RECURRENT,
    "product": PRODUCTS,
    "windows": WINDOWS,
}
CASES = {f"{family}_{name}": one for family, cases in _FAMILIES.items() for name, one in cases.items()}
