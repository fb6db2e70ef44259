"""What the kernels that multiply tiles share: their configs, and a product that is as exact as torch's."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import functools
from collections.abc import Iterable
from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def tuned(kernel: Any, configs: Iterable[dict[str, int]]) -> Any:
    """The kernel with these configs, of which the first that fits is built. Each has `num_warps` and `num_stages`."""
    return _tuned(kernel, tuple(dict.fromkeys(tuple(config.items()) for config in configs)))


@functools.cache
def _tuned(kernel: Any, configs: tuple[tuple[tuple[str, int], ...], ...]) -> Any:
    def config(num_warps: int, num_stages: int, **blocks: int) -> Any:
        return triton.Config(blocks, num_warps=num_warps, num_stages=num_stages)

    return triton.autotune([config(**dict(one)) for one in configs], key=[])(kernel)


def descriptor_of(dtype: Any, block_shape: Iterable[int]) -> Any:
    """As the side table keeps one, with a dtype for its base and no sizes yet."""
    descriptor = object.__new__(TensorDescriptor)
    vars(descriptor).update(base=dtype, shape=[], strides=[], block_shape=list(block_shape))
    return descriptor


@triton.jit
def aligned(number, DIVISOR: tl.constexpr):
    """Rounding changes nothing, since the caller has proved the divisor. It lets the compiler load vectors."""
    return number // DIVISOR * DIVISOR


@triton.jit
def _nearest_tf32(x):
    rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return tl.where(x == x, rounded, x)


@triton.jit
def add_product(total, a, b, PRECISION: tl.constexpr):
    if a.dtype != tl.float32:
        total = tl.dot(a, b, total, input_precision="ieee", out_dtype=total.dtype)
    elif PRECISION == "tf32":
        # Tensor cores cut the low bits off, which shrinks every sum. cuBLAS and cuDNN round.
        total = tl.dot(_nearest_tf32(a), _nearest_tf32(b), total, input_precision="tf32")
    else:
        # Summing each tile apart keeps the error of a long sum small. The compiler would undo a plain addition.
        total = tl.fma(tl.dot(a, b, input_precision=PRECISION), tl.full(total.shape, 1, tl.float32), total)
    return total


@triton.jit
def known(number, VALUE: tl.constexpr):
    """The number as a constant, if it has only one value. Otherwise VALUE is None."""
    if VALUE is not None:
        number = tl.full((), VALUE, number.dtype)
    return number


@triton.jit
def zeros_to_sum(like, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """A tile of the type in which elements of this pointer are summed."""
    kind: tl.constexpr = like.dtype.element_ty
    wide: tl.constexpr = tl.int64 if kind.is_int() else tl.float64 if kind.is_fp64() else tl.float32
    return tl.zeros((ROWS, COLUMNS), wide)
