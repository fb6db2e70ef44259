"""XLA's buffers are dense and a plan's tensors have strides, so inputs are transposed and results are cut out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

Order = tuple[int, ...]  # a tensor's axes as they lie in memory, outermost first


class Output(NamedTuple):
    """A drydock_output that is a tensor."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    bytes: int
    offset: int
    within_input: int
    within_output: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_row_major(self) -> bool:
        dense = strides_in(range(len(self.shape)), self.shape)
        return all(size == 1 or ours == its for size, ours, its in zip(self.shape, self.strides, dense, strict=True))

    @property
    def memory(self) -> tuple[int, ...]:
        """The shape of the buffer that XLA must allocate for it."""
        count = -(-self.bytes // self.dtype.itemsize)
        return self.shape if count == self.size and self.is_row_major else (count,)


def strides_in(order: Sequence[int], shape: Sequence[int]) -> list[int]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return strides


def possible_orders(strides: Sequence[int]) -> Iterator[Order]:
    """A declared stride is -1 if it varies, and such an axis lies outside all whose strides are fixed."""
    fixed = sorted((axis for axis, stride in enumerate(strides) if stride >= 0), key=lambda axis: -strides[axis])
    varying = [axis for axis, stride in enumerate(strides) if stride < 0]
    return ((*outer, *fixed) for outer in itertools.permutations(varying))


def undone(array: jax.Array, order: Sequence[int]) -> jax.Array:
    """The inverse of `array.transpose(order)`."""
    return array.transpose([order.index(axis) for axis in range(len(order))])


def _split_last_axis(array: jax.Array, size: int, stride: int, inner: int) -> jax.Array:
    """Make it `size` runs of `inner` elements, whose starts are `stride` apart."""
    if stride < inner:
        return array[..., jnp.arange(size)[:, None] * stride + jnp.arange(inner)[None]]
    if missing := size * stride - array.shape[-1]:
        array = jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)])
    return array.reshape(*array.shape[:-1], size, stride)[..., :inner]


def view(memory: jax.Array, output: Output) -> jax.Array:
    """The result that lies in this buffer. Where it is the whole buffer, XLA copies nothing."""
    if (memory.shape, memory.dtype) == (output.shape, output.dtype) and output.is_row_major:
        return memory
    order = sorted(range(len(output.shape)), key=lambda axis: -output.strides[axis])
    axes = [(output.shape[axis], output.strides[axis]) for axis in order if output.shape[axis] > 1]
    span, width = 1 + sum((size - 1) * stride for size, stride in axes), output.dtype.itemsize
    if memory.dtype == output.dtype:
        array = memory.ravel()[output.offset // width :][:span]
    else:
        array = memory.ravel().view(jnp.uint8)[output.offset :][: span * width].view(output.dtype)
    for size, stride in axes:
        span -= (size - 1) * stride
        array = _split_last_axis(array, size, stride, span)
    return undone(array.reshape([output.shape[axis] for axis in order]), order)
