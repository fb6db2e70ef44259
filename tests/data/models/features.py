"""Small functions, each with something that the front end must get right. Arguments pick some by name."""

import dataclasses
import math
import sys

import torch
import triton
import triton.language as tl
from torch import cond, nn
from torch._higher_order_ops import associative_scan, scan
from torch.export import Dim

import drydock

torch.manual_seed(0)
ROWS = {0: Dim("rows", min=2, max=40)}


def noise(*shape, dtype=torch.float32):
    return torch.randn(*shape).to("cuda", dtype)


def declared(*args, shapes=None, weights=None):
    def declare(fn):
        if fn.__name__ in sys.argv[1:] or not sys.argv[1:]:
            drydock.function(fn, args, dynamic_shapes=shapes, weights=weights)

    return declare


@triton.jit
def scale_rows(x, weight, out, stride, factor, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    row = tl.program_id(0) * stride + at
    tl.store(out + row, tl.load(x + row) * tl.load(weight + at) * factor)


@torch.library.custom_op("features::scaled", mutates_args=())
def scaled(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    scale_rows[(x.shape[0],)](x, weight, out, x.stride(0), 0.5, 8)
    return out.sin()


class Held(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.weight = nn.Linear(8, 16), nn.Parameter(torch.randn(8))
        self.register_buffer("total", torch.ones(8))


held = Held().cuda().eval()


@declared(noise(5, 8), shapes=(ROWS,), weights=held)
def kernels_between_operators(x):
    hidden = held.linear(scaled(x.cos(), held.weight))
    half = hidden[:, 8:]
    scale_rows[(x.shape[0],)](half, held.weight, half, half.stride(0), 3.0, 8)
    joined = torch.cat([hidden, hidden.exp()], 1)
    scale_rows[(x.shape[0],)](joined, held.weight, joined, joined.stride(0), 2.0, 8)
    return joined + 1, hidden


@declared(noise(8), weights=held)
def state_and_weights_as_results(x):
    before = held.total
    held.total = held.total + x
    return before, held.total, held.weight, held.weight[2:], x[1:]


@declared(noise(5, 8), noise(5, 8), shapes=(ROWS, ROWS))
def written_inputs(x, y):
    old = x * 1
    x[:, 2:].add_(y[:, :6])
    return old, x.sum(0)


@declared(noise(3, 7, 19), noise(19, 5), noise(5), shapes=({0: ROWS[0], 1: Dim("inner", min=2, max=70)}, None, None))
def products(x, w, bias):
    square = x @ x.mT
    return torch.baddbmm(x[..., :1], square, x, beta=0.5, alpha=2), torch.addmm(bias, x[0], w, beta=0, alpha=3)


@declared(noise(33, 24, dtype=torch.float16), noise(40, 24))
def autocast(x, w):
    with torch.autocast("cuda", torch.bfloat16):
        return nn.functional.linear(x, w).softmax(-1)


@declared(noise(5, 8), 0.7, 3, shapes=(ROWS, Dim.DYNAMIC, Dim("count", min=2, max=7)))
def numbers(x, temperature, count):
    return (x / temperature)[:, :count] * x.shape[0], count + x.shape[0]


@declared(noise(4, 6), noise(4, 6), shapes=({0: Dim.AUTO, 1: Dim.AUTO}, {0: Dim.DYNAMIC, 1: Dim.STATIC}))
def inferred_sizes(x, y):
    return x * y + 1


@declared(noise(4), shapes=({0: Dim("n", max=9)},))
def empty_tensors(x):
    return x * 2, x.sum()


@dataclasses.dataclass(frozen=True)
class Pair:
    left: torch.Tensor
    right: torch.Tensor


@declared(Pair(noise(4), noise(4)))
def dataclasses_and_branches(pair):
    chosen = torch.cond(pair.left.sum() > 0, torch.sin, torch.cos, (pair.right,))
    return Pair(chosen, pair.left - 1)


@declared(noise(5, 3), shapes=(ROWS,))
def host_tensors(x):
    offsets = torch.arange(x.shape[0]).to(x.device)[:, None] + torch.tensor([1.0, 2.0, 4.0], device=x.device)
    return (x + offsets) / torch.sqrt(torch.tensor(8.0)).item()


@declared(torch.randint(256, (300, 4), dtype=torch.uint8).cuda())
def integers(data):
    at = torch.arange(300, device="cuda")
    words = data.view(torch.int32)
    return at * 2**30 % 1000003, at.to(torch.uint8) + data[:, 0], words + 1, (words * 3).view(torch.int16)


@declared(noise(1, 2, 10, 6), shapes=({2: Dim("height", min=8, max=300)},))
def scales(image):
    return nn.functional.interpolate(image, scale_factor=0.5), nn.functional.interpolate(image, scale_factor=1.5)


@declared(noise(3, 2100), shapes=({1: Dim("keys", min=2048, max=4096)},))
def reduced_positions(x):
    return torch.where(x > 0, torch.arange(x.shape[1], device="cuda", dtype=torch.int32), x.shape[1]).amin(-1)


@triton.jit
def reverse(x, out, COUNT: tl.constexpr):
    tl.store(out + tl.program_id(0), tl.load(x + COUNT - 1 - tl.program_id(0)))


@declared(noise(8), noise(64, 64), noise(3000), torch.randperm(3000).cuda(), noise(8), noise(8))
def writes_that_read_their_target(small, square, long, order, left, right):
    reverse[(8,)](small, copy := small.clone(), 8)
    small.copy_(copy)
    square.copy_(square.t() * 2)
    tripled = long * 3
    moved = tripled.index_put((order,), tripled)
    long[1:] = long[:-1].clone()
    order[order.flip(0)] = torch.arange(3000, device="cuda")
    old = left.clone()
    left.copy_(right)
    right.copy_(old)
    return moved


@declared(noise(8, 300), torch.tensor([1, 3]).cuda(), noise(8))
def copies_stay_apart(x, at, total):
    old = total.clone().view(2, 4).clone()
    total.add_(1)
    least = x.amin(1)
    joined = torch.cat([least, x.mean(1)])
    joined[at] = 0.0
    return old, joined.flip(0) + least.repeat(2)


@declared(noise(5, 8), torch.tensor([7]).cuda())
def a_bad_index_in_the_other_branch(x, at):
    return cond(at[0] < 5, lambda: x[at], lambda: x[:1] * 2)


@declared(noise(5, 8), noise(3, 8), shapes=(ROWS, None))
def scan_operators(x, y):
    """Eager torch would compile these, so the reference is written out."""
    if not torch.compiler.is_compiling():
        return x.flip(0).cumsum(0).flip(0), (y.prod(0), y.cumprod(0) - y)
    sums = associative_scan(torch.add, x, 0, reverse=True)
    return sums, scan(lambda carry, row: (carry * row, carry * row - row), torch.ones_like(y[0]), y)


@declared(noise(5, 3), shapes=(ROWS,))
def written_host_tensors(x):
    scale = torch.tensor([1.0, 1.0, 1.0])
    scale[0] = x[0, 0]
    return x * scale.to(x.device) / math.sqrt(x.shape[0])


@declared(noise(5, 8))
def distributions(x):
    return torch.distributions.Normal(x, 2.0).log_prob(x * 2)


@declared(noise(5, 4, 3), noise(5, 4), shapes=(ROWS, ROWS))
def tensors_as_numbers(x, table):
    row, column = x[:, 0, 0].argmax(), x[0, 0].argmin()
    table[row, 1:] = 2.0
    table[..., column] = x[:, 0, 0]
    listed = torch.tensor([[x[0, 1, 2], 1.0]], device=x.device)
    return x[row], x[None, ..., column], x[row, [0, 2], column] + listed


@declared(noise(12), noise(12))
def offsets(x, y):
    return x.as_strided((2, 2), (1, 2), 5) + y.as_strided((2, 2), (1, 2))


decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 8), 1).cuda().eval()


@declared(noise(4, 8), weights=decoder)
def a_mask_that_may_be_causal(x):
    return decoder(x, x, tgt_mask=nn.Transformer.generate_square_subsequent_mask(4, device="cuda"))


torch.backends.cuda.matmul.allow_tf32 = True


@declared(noise(32, 64), noise(64, 32))
def tf32_turned_off_within(x, w):
    torch.backends.cuda.matmul.allow_tf32 = False
    product = x @ w
    torch.backends.cuda.matmul.allow_tf32 = True
    return product


torch.backends.cuda.matmul.allow_tf32 = False
