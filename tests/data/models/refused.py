"""Models that must be refused. Prints each one's message, as JSON."""

import json

import torch
from torch import nn
from torch.export import Dim

import drydock


def everything_at_once(x):
    x = x * 2
    x = torch.linalg.eigvalsh(x) + x  # eigenvalues
    x = x + torch.rand_like(x)  # random
    if x.sum() > 0:  # branch
        x = x.relu()
    return torch.special.airy_ai(x), x.nonzero()  # special


def shape_from_data(x):
    picked = (x + 1)[x > 0]  # mask
    return picked if len(picked) > 3 else x


def loop_on_data(x):
    while x.norm() > 1:  # loop
        x = x / 2
    return x


def gradient(x):
    return torch.func.grad(lambda one: one.sin().sum())(x)  # gradient


def writing_branch(x):
    return torch.cond(x.sum() > 0, torch.Tensor.relu_, torch.sin, (x,))


def written_view(x):
    row = x[x[:, 0].argmax()]  # view
    return row.zero_()


def every_size(x):
    return sum(x[row] * 2 for row in range(x.shape[0]))  # unrolled


class Box:
    def __init__(self, tensor):
        self.tensor = tensor


def boxed(x, box):
    return x + box.tensor


def refusal(fn, *args, **options):
    try:
        drydock.function(fn, args, **options)
    except drydock.DrydockError as error:
        return str(error)


x, rows = torch.ones(4, 4, device="cuda"), ({0: Dim("rows", min=2, max=999)},)
plain = everything_at_once, shape_from_data, loop_on_data, gradient, writing_branch, written_view
messages = {fn.__name__: refusal(fn, x) for fn in plain} | {
    "every_size": refusal(every_size, x, dynamic_shapes=rows),
    "boxed": refusal(boxed, x, Box(x + 1)),
    "training": refusal(nn.Sequential(nn.Linear(4, 4), nn.Dropout()).cuda(), x),
}
print(json.dumps(messages))
