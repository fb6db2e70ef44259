"""Attention, convolutions, recurrent cells, products and pools, for the interpreter and for a GPU.

Every input is random. A name in a shape is a dynamic size, and takes each of its values in turn.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional as F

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

    @property
    def turns(self):
        return range(len(next(iter(self.sizes.values()), [None])))


def case(function, *shapes, dtypes=HALF, reference=None, **sizes):
    return Case(function, shapes, dtypes, sizes, reference or function)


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
    "double": case(convolve(padding=1), (1, 4, "h", 4), (5, 4, 2, 2), (5,), dtypes=(torch.float64,), h=(3,)),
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

_FAMILIES = {"attention": ATTENTION, "convolution": CONVOLUTION}
CASES = {f"{family}_{name}": one for family, cases in _FAMILIES.items() for name, one in cases.items()}
