"""Declarations that must be refused. Prints each one's message, as JSON."""

import functools
import json

import torch
import triton
import triton.language as tl
from torch.export import Dim
from wrappers import add, axpy, ones

import drydock


@triton.jit
def fixed_width(x, WIDTH: tl.constexpr):
    tl.store(x + WIDTH - 1, 0.0)


@functools.cache
def block_for(width):
    return triton.next_power_of_2(width)


def swallowed(x):
    try:
        x.tolist()  # swallowed
    except BaseException:
        return x


def item(x):
    return add(x, x, x[0].item())  # item


def branch_on_data(x):
    return x if x[0] else add(x, x)  # branch_on_data


def to_numpy(x):
    return add(x, x) if x.shape[0] < 90 else x.numpy()  # to_numpy


def address(x):
    axpy[(1,)](x, x, x, x.data_ptr(), 1.0, BLOCK=256)  # address


def storage(x):
    return x.untyped_storage().data_ptr() == 0  # storage


def overlapping_copy(x):
    x[1:] = x[:-1]  # overlapping_copy


def compiled_beforehand(x):
    handle[(1, 1, 1)](x, x, x, 5, 1.0, 256)  # compiled_beforehand


def cached_size(x):
    return block_for(x.shape[0])  # cached_size


def every_size(x):
    fixed_width[(1,)](x, x.shape[0])  # every_size


def bad_example(x):
    assert x.shape[0] > 50  # bad_example


def reshapes_argument(x):
    x.unsqueeze_(0)


def changing_result(x):
    return x if x.shape[0] < 10 else (x, x)


def opaque_result(x):
    return x.dtype


def refusal(fn, args, shapes, **options):
    try:
        drydock.function(fn, args, dynamic_shapes=shapes, **options)
    except drydock.DrydockError as error:
        return str(error)


x, n = ones(5), Dim("n", min=1, max=100)
handle = axpy[(1,)](x, x, x, 5, 1.0, BLOCK=256)
wrappers = [
    *(swallowed, item, branch_on_data, to_numpy, address, compiled_beforehand, cached_size, every_size, bad_example),
    *(reshapes_argument, changing_result, opaque_result, storage, overlapping_copy),
]
messages = {fn.__name__: refusal(fn, (x,), ({0: n},)) for fn in wrappers} | {
    "bare tensor": refusal(add, x, None),
    "lambda": refusal(lambda x: x, (x,), None),
    "misspelt": refusal(add, (x, x), {"xx": {0: n}}),
    "too few": refusal(add, (x, x), ({0: n},)),
    "no such axis": refusal(add, (x, x), ({1: n}, None)),
    "no dict": refusal(add, (x, x), (n, None)),
    "out of range": refusal(add, (x, x), ({0: Dim("n", min=6)}, None)),
    "unequal": refusal(add, (x, ones(6)), ({0: n}, {0: n})),
    "twins": refusal(add, (x, x), ({0: n}, {0: Dim("n", max=9)})),
    "dynamic text": refusal(add, (x, x, "one"), (None, None, n)),
    "float branch": refusal(lambda x, p: p > 0 and 2, (x, 0.5), (None, Dim.DYNAMIC), name="f"),
    "float check": refusal(lambda x, p: torch._check(p > 0), (x, 0.5), (None, Dim.DYNAMIC), name="f"),
    "float power": refusal(lambda x, p: p**0.5, (x, 0.5), (None, Dim.DYNAMIC), name="f"),
}
print(json.dumps(messages))
