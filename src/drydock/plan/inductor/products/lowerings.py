"""Lowers matrix products and convolutions to the template."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import ir as inductor_ir
from torch._inductor import lowering
from torch._inductor.kernel.mm_common import addmm_epilogue, mm_args
from torch._inductor.select_algorithm import realize_inputs
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import FloorDiv

from drydock.plan.export.nodes import aten
from drydock.plan.inductor.products.template import Axis, Product
from drydock.plan.inductor.products.tiles import parts_for
from drydock.plan.operators import tiling
from drydock.plan.passes.switches import is_on
from drydock.plan.rewrites.convolutions import CONVOLVE, DTYPES, LEAST_CHANNELS

_RESHAPES, _PRODUCTS = (aten.reshape.default, aten.view.default), (aten.mm.default, aten.addmm.default)
_stock: Any = lowering
_realized: Any = realize_inputs


def _are_equal(one: Any, other: Any) -> bool:
    return bool(V.graph.sizevars.statically_known_equals(one, other))


def _epilogue(alpha: float = 1, beta: float = 1) -> Any:
    add_bias: Any = addmm_epilogue(torch.float32, alpha, beta)  # type: ignore[no-untyped-call]

    def epilogue(product: Any, *bias: Any) -> Any:
        if bias:
            return add_bias(product, *bias)
        return product if alpha == 1 else V.ops.mul(product, V.ops.constant(alpha, torch.float32))

    return epilogue


def _in_parts(layout: Any, operands: Sequence[Any], epilogue: Any, axes: Sequence[Axis], parts: int) -> Any:
    """Inductor fuses the sum of the parts into what reads it, so that before a norm it needs no launch."""
    wide = inductor_ir.FixedLayout(layout.device, torch.float32, [parts, *layout.size])
    load_part = Product(wide, operands[-2:], _epilogue(), False, axes, parts).make_loader()
    biases = [one.make_loader() for one in operands[:-2]]

    def total(index: Sequence[Any]) -> Any:
        product = functools.reduce(operator.add, (load_part([part, *index]) for part in range(parts)))
        return epilogue(product.value, *(load(index).value for load in biases))

    result = inductor_ir.Pointwise.create(device=layout.device, dtype=layout.dtype, inner_fn=total, ranges=layout.size)
    result.realize()
    return result


def _has_siblings() -> bool:
    """Products that share their left side fill the GPU as one launch."""

    def products(node: Any) -> int:
        return sum(products(user) if user.target in _RESHAPES else user.target in _PRODUCTS for user in node.users)

    left: Any = V.graph.current_node.args[-2] if V.graph.current_node.target in _PRODUCTS else None
    while left and left.target in _RESHAPES:
        left = left.args[0]
    return bool(left) and products(left) > 1


def _multiplied(
    layout: Any, left: Any, right: Any, bias: Any, is_tf32: bool, epilogue: Any, axes: Sequence[Axis] = ()
) -> Any:
    operands = [*([] if bias is None else [_realized(_stock.expand(bias, layout.size))]), left, right]
    sizes = [*layout.size, right.get_size()[-2]]
    may_split = len(sizes) == 3 and layout.dtype in tiling.HALVES and all(size.is_Integer for size in sizes)
    if may_split and is_on("split_sums") and not _has_siblings() and (parts := parts_for(*map(int, sizes))) > 1:
        return _in_parts(layout, operands, epilogue, axes, parts)
    return inductor_ir.TensorBox.create(Product(layout, operands, epilogue, is_tf32, axes))


def _product(left: Any, right: Any, bias: Any, is_tf32: bool, alpha: float = 1, beta: float = 1) -> Any:
    *_, layout, left, right = mm_args(left, right)  # type: ignore[no-untyped-call]
    return _multiplied(layout, left, right, bias if beta else None, is_tf32, _epilogue(alpha, beta))


def _folded(left: Any, right: Any, is_tf32: bool) -> Any:
    """A product of one term is a multiplication, and a batch that shares its right side is one matrix of rows."""
    if _are_equal(left.get_size()[-1], 1):
        return _stock.mul(left, right)
    if len(right.get_size()) == 2 or not _are_equal(_realized(right).get_stride()[0], 0):
        return None
    placed = _realized(left)
    placed.freeze_layout()
    sizes, strides = placed.get_size(), placed.get_stride()
    for outer, inner in ((0, 1), (1, 0)):
        if _are_equal(strides[outer], sizes[inner] * strides[inner]):
            rows = _stock.view(_stock.permute(left, [outer, inner, 2]), [sizes[0] * sizes[1], sizes[2]])
            result = _product(rows, _stock.select(right, 0, 0), None, is_tf32)
            shaped = _stock.view(result, [sizes[outer], sizes[inner], right.get_size()[2]])
            return _stock.permute(shaped, [outer, inner, 2])
    return None


def _as_rows(tensor: Any, shape: Sequence[Any]) -> Any:
    """With the channels last, as a matrix."""
    return _stock.view(_stock.permute(tensor, [0, *range(2, len(tensor.get_size())), 1]), shape)


def _convolution(
    x: Any, weight: Any, bias: Any, _is_channels_last: bool, stride: Any, padding: Any, dilation: Any
) -> Any:
    (batch, _, *sizes), (filters, channels, *taps) = x.get_size(), weight.get_size()
    rank, in_order = len(taps), inductor_ir.ExternKernel.require_stride_order
    axes = [Axis(*map(int, row)) for row in zip(range(2, rank + 2), taps, stride, padding, dilation, strict=True)]
    extents = [
        FloorDiv(size + 2 * axis.padding - axis.reach, axis.stride) + 1 for size, axis in zip(sizes, axes, strict=True)
    ]
    rows = batch * math.prod(extents)
    right = _stock.permute(in_order(_as_rows(weight, [filters, channels * math.prod(taps)]), [1, 0]), [1, 0])
    if channels >= LEAST_CHANNELS:
        x.realize()
        x = in_order(x, [rank + 1, 0, *range(rank, 0, -1)])
    # cuDNN too has no use for tensor cores where channels are few.
    is_tf32 = tiling.allows_tf32(torch.backends.cudnn.conv) and min(channels, filters) >= 16  # type: ignore[attr-defined]
    if channels >= LEAST_CHANNELS and all(axis.taps == axis.stride == 1 and not axis.padding for axis in axes):
        result = _product(_as_rows(x, [rows, channels]), right, bias, is_tf32)
    else:
        layout = inductor_ir.FixedLayout(x.get_device(), x.get_dtype(), [rows, filters])
        result = _multiplied(layout, _realized(x), _realized(right), bias, is_tf32, _epilogue(), axes)
    return _stock.permute(_stock.view(result, [batch, *extents, filters]), [0, rank + 1, *range(1, rank + 1)])


def product_lowerings() -> dict[Any, Any]:
    def lowered(target: Any, has_bias: bool) -> Any:
        def lower(*tensors: Any, **scales: float) -> Any:
            left, right = tensors[-2:]
            if left.get_dtype() not in DTYPES or 0 in (*left.get_size(), *right.get_size()):
                return _stock.fallback_handler(target, add_to_fallback_set=False)(*tensors, **scales)
            is_tf32 = tiling.allows_tf32(torch.backends.cuda.matmul)
            if not has_bias and is_on("folded_products") and (folded := _folded(left, right, is_tf32)) is not None:
                return folded
            return _product(left, right, tensors[0] if has_bias else None, is_tf32, **scales)

        return lower

    operators = {aten.mm: False, aten.bmm: False, aten.addmm: True, aten.baddbmm: True}
    lowerings = {packet.default: lowered(packet.default, has_bias) for packet, has_bias in operators.items()}
    return lowerings | {CONVOLVE: _convolution}
