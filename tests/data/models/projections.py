"""Products of a few rows. Each function's name ends in the launches that it should take."""

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import drydock

torch.manual_seed(0)
sizes = {"q": (96, 64), "k": (96, 24), "v": (96, 24), "gate": (96, 40), "up": (96, 40), "down": (40, 96)}
model = nn.ModuleDict({name: nn.Linear(*size, bias=name in "qkv") for name, size in sizes.items()})
model.update({"rms": nn.RMSNorm(96, 1e-5), "layer": nn.LayerNorm(96), "long": nn.Linear(600, 7)})
for parameter in (model.rms.weight, model.layer.weight, model.layer.bias):
    nn.init.normal_(parameter)
model = model.to("cuda", torch.bfloat16).eval()


def declared(*shape, rows=None):
    def declare(fn):
        x = torch.randn(*shape).to("cuda", torch.bfloat16)
        drydock.function(fn, (x,), dynamic_shapes=rows and ({0: rows},), weights=model)

    return declare


def written_out(x, offset=0.0, axis=-1):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(axis, keepdim=True) + 1e-6) * (offset + model.rms.weight.float())).to(x)


@declared(1, 1, 96)
def shared_rows_1(x):
    x = written_out(x, 1.0)
    return model.q(x), model.k(x), model.v(x)


@declared(1, 1, 96)
def gated_block_2(x):
    normed = model.rms(x)
    return x + model.down(functional.silu(model.gate(normed)) * model.up(normed))


@declared(1, 96)
def plain_block_2(x):
    return model.down(functional.gelu(model.up(model.layer(x)), approximate="tanh")) + x


@declared(3, 1, 96, rows=Dim("batch", min=2, max=16))
def several_rows_3(x):
    hidden = x + model.down(model.up(x) * functional.gelu(model.gate(x)))
    return model.k(hidden), model.q(hidden)


@declared(1, 1, 96)
def norms_after_each_layer_5(x):
    for _ in range(2):
        x = x + written_out(model.down(model.up(model.rms(x))), 1.0)
    return x


@declared(1, 96)
def sum_with_no_second_norm_1(x):
    summed = model.rms(x) + x
    return model.q(summed), summed


@declared(1, 96)
def sum_that_is_written_later_3(x):
    summed = model.rms(x) + x
    first = model.q(summed)
    return first, model.k(summed.mul_(3))


@declared(1, 96)
def rounded_on_purpose_2(x):
    return model.q(model.rms(x).to(torch.float8_e5m2).to(x))


@declared(1, 600)
def long_row_1(x):
    return model.long(x).relu()


@declared(1, 96)
def summed_products_2(x):
    return model.k(x) + model.v(x)


@declared(1, 96)
def norm_of_another_axis_2(x):
    return model.q(written_out(x, axis=0))


@declared(1, 96)
def written_between_3(x):
    first = model.k(x)
    x.mul_(3)
    return first, model.v(x)
