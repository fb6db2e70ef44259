"""Work around attention that passes drop or join, and near misses. Each name ends in the launches that it takes."""

import math
import sys

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import drydock

torch.manual_seed(0)
TOKENS, BATCH = Dim("tokens", min=2, max=12), Dim("batch", min=2, max=4)
attend = F.scaled_dot_product_attention


def noise(*shape):
    return torch.randn(*shape).to("cuda", torch.float16)


def declared(*args, shapes=None, weights=None):
    def declare(fn):
        if fn.__name__ in sys.argv[1:] or not sys.argv[1:]:
            drydock.function(fn, args, dynamic_shapes=shapes, weights=weights)

    return declare


def repeated(heads):
    batch, count, length, width = heads.shape
    return heads[:, :, None].expand(batch, count, 2, length, width).reshape(batch, 2 * count, length, width)


def rotated(x, angles):
    return x * angles.cos().half() + torch.cat([-x[..., 8:], x[..., :8]], -1) * angles.sin().half()


caches, lengths = [noise(1, 2, 512, 16) for _ in range(4)], [torch.tensor([0]).cuda() for _ in range(2)]
QKV = noise(1, 4, 3, 16), noise(1, 2, 5, 16), noise(1, 2, 5, 16)


@declared(noise(1, 4, 1, 16), torch.tensor([300]).cuda(), noise(1, 16).float())
def two_layers_over_caches_6(x, position, speeds):
    angles = position[:, None].float() @ speeds
    for keys, values, length in zip(caches[::2], caches[1::2], lengths, strict=True):
        length.copy_(position)
        keys.index_copy_(2, length, rotated(x[:, :2], angles))
        values.index_copy_(2, length, x[:, 2:])
        mask = (torch.arange(512, device="cuda") <= length)[None]
        x = attend(rotated(x, angles), repeated(keys), values.repeat_interleave(2, 1), mask)
        length += 1
    return x


@declared(*QKV)
def heads_that_alternate_2(q, k, v):
    return attend(q, k.repeat(1, 2, 1, 1), repeated(v))


@declared(*QKV)
def heads_from_two_groups_2(q, k, v):
    return attend(q[:, :2], repeated(k)[:, 1:3], repeated(v)[:, 1:3])


@declared(*QKV)
def keys_written_after_their_copy_3(q, k, v):
    copy = repeated(k)
    k.neg_()
    return attend(q, copy, repeated(v))


@declared(noise(5, 3, 96), shapes=({0: TOKENS, 1: BATCH},))
def packed_projection_1(x):
    length, batch, _ = x.shape
    parts = x.unflatten(-1, (3, 32)).permute(2, 0, 1, 3).contiguous()
    heads = (one.view(length, batch, 2, 16).permute(1, 2, 0, 3) for one in parts)
    return attend(*heads).permute(2, 0, 1, 3).contiguous()


@declared(*QKV)
def true_mask_1(q, k, v):
    return attend(q, k, v, (torch.arange(5, device="cuda") + 0 >= 0)[None], enable_gqa=True)


@declared(*QKV)
def mask_that_was_true_2(q, k, v):
    mask = torch.ones(3, 5, dtype=torch.bool, device="cuda")
    mask[:, 2] = False
    return attend(q, k, v, mask, enable_gqa=True)


@declared(noise(1, 4, 3, 16), noise(1, 2, 144, 16), noise(1, 2, 144, 16), torch.tensor([[0], [20], [70]]).cuda())
def written_out_with_a_cap_2(q, k, v, ends):
    """The first query sees no key."""
    bias = torch.where(torch.arange(144, device="cuda") < ends, 0, torch.finfo(torch.float32).min)
    scores = (q @ repeated(k).mT * 0.25 / 3).tanh() * 3 + bias
    return (scores.softmax(-1, dtype=torch.float32).half() @ repeated(v)).transpose(1, 2).contiguous()


@declared(noise(2, 5, 16), shapes=({1: TOKENS},))
def written_out_with_a_fill_2(x):
    """The first query's result is NaN."""
    places = torch.arange(x.shape[1], device="cuda")
    return (x @ x.mT).div_(4).masked_fill_(places >= places[:, None], -math.inf).softmax(-1) @ x


@declared(noise(2, 16, 16))
def softmax_over_queries_3(x):
    return (x @ x.mT).softmax(1) @ x


linear = nn.Linear(16, 16).to("cuda", torch.float16)


@declared(noise(1, 20, 16), shapes=({1: Dim("many", min=2, max=99)},), weights=linear)
def last_row_2(x):
    return linear(F.layer_norm(x + linear(x), (16,)))[:, -1]


@declared(noise(3, 20, 16), weights=linear)
def some_rows_of_each_sequence_2(x):
    return linear(x * x.shape[1])[:, 3:9:2]


@declared(noise(20, 16), weights=linear)
def row_that_depends_on_the_others_2(x):
    return linear(x).softmax(0)[-1]


@declared(noise(20))
def equal_results_and_unequal_numbers_1(x):
    return x + 1, x + 1, (x.int() + 1) * 2**24 + 1, (x.int() + 1.0) * 2**24 + 1


layers = noise(2, 4, 64, 16)


@declared(noise(2, 1, 16), torch.tensor([7]).cuda())
def parts_of_one_cache_4(x, position):
    layers[1, 1::2, position] = x
    layers[0, :2].index_copy_(1, position, x)
    return attend(x[None], layers[1:, 1::2], layers[:1, :2])
