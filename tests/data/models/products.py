"""Products of many rows and convolutions, with what should fuse into them and what must not. Arguments pick some."""

import sys

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import drydock

torch.manual_seed(0)


def noise(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape).to("cuda", dtype)


def declared(*args, shapes=None, dtype=torch.bfloat16, **layers):
    """The function takes the layers first."""
    held = nn.ModuleDict(layers).eval()
    for norm in (one for one in held.modules() if isinstance(one, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            nn.init.uniform_(tensor, 0.5, 1.5)
    held.to("cuda", dtype)
    for convolution in (one for one in held.modules() if isinstance(one, nn.Conv2d)):
        convolution.to(memory_format=torch.channels_last)

    def declare(fn):
        if fn.__name__ in sys.argv[1:] or not sys.argv[1:]:
            drydock.function(
                lambda x: fn(held, x), args, dynamic_shapes=shapes, weights=held if layers else None, name=fn.__name__
            )

    return declare


@declared(noise(2, 35, 512), q=nn.Linear(512, 64), k=nn.Linear(512, 40, bias=False), v=nn.Linear(512, 24))
def shared_input(m, x):
    x = x.sin()
    return F.gelu(m.q(x)), F.silu(m.k(x)), F.gelu(m.v(x), approximate="tanh").view(2, 35, 3, 8).transpose(1, 2) * 2


@declared(noise(40, 32), gate=nn.Linear(32, 48), up=nn.Linear(32, 48))
def dependent_products(m, x):
    return F.silu(m.gate(x)) * m.up(x)


@declared(noise(40, 32), one=nn.Linear(32, 48), other=nn.Linear(32, 48))
def write_between_products(m, x):
    before = m.one(x)
    x[:5] = before[:5, :32]
    return before, m.other(x)


@declared(noise(40, 32), square=nn.Linear(32, 40))
def read_across_tiles(m, x):
    return (y := m.square(x)) + y.t() + y.roll(1, 1)


@declared(noise(3, 21, 32), project=nn.Linear(32, 48).requires_grad_(False))
def expanded_weight(m, x):
    return torch.bmm(x.transpose(0, 1), m.project.weight.t().expand(21, 32, 48)).relu()


@declared(noise(2, 20, 1))
def one_term(m, x):
    return (x @ x.transpose(1, 2)).cos()


@declared(noise(20, 2048), down=nn.Linear(2048, 32), norm=nn.LayerNorm(32))
def long_sum(m, x):
    return m.norm(m.down(x) + x[:, :32])


@declared(noise(40, 256), shapes=({0: Dim("rows", min=2, max=200)},), up=nn.Linear(256, 1024))
def ranges(m, x):
    return m.up(x.cos()).relu()


@declared(
    noise(2, 3, 13, 11),
    stem=nn.Sequential(nn.Conv2d(3, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.ReLU()),
    first=nn.Sequential(nn.Conv2d(16, 8, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)),
    second=nn.Sequential(nn.Conv2d(8, 24, 3, 2, 1, bias=False), nn.BatchNorm2d(24)),
    shortcut=nn.Sequential(nn.Conv2d(16, 24, 1, 2, bias=False), nn.BatchNorm2d(24)),
)
def residual_block(m, x):
    x = m.stem(x)
    return (m.second(m.first(x)) + m.shortcut(x)).relu()


@declared(noise(1, 256, 4, 3), deep=nn.Conv2d(256, 16, 3, padding=(2, 1), dilation=(2, 1)))
def long_window(m, x):
    return m.deep(x).relu()


@declared(
    noise(2, 8, 30, dtype=torch.float32),
    shapes=({0: Dim("batch", min=2, max=3), 2: Dim("length", min=12, max=50)},),
    dtype=torch.float32,
    line=nn.Conv1d(8, 12, 4, stride=3, padding=1),
)
def dynamic_window(m, x):
    return m.line(x.sin()).tanh()


@declared(noise(1, 8, 9, 9), one=nn.Conv2d(8, 8, 3, padding=1), other=nn.Conv2d(8, 16, 3, padding=1))
def shared_image(m, x):
    x = x.sin()
    return m.one(x).relu(), m.other(x).tanh()
