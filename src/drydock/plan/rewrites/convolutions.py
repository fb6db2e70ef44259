"""Leaves plain convolutions to the template of products, so that norms, residuals and activations fuse in."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from drydock.plan.export.nodes import aten
from drydock.plan.operators.tiling import HALVES, fixed, is_one, lower_bound

DTYPES = (*HALVES, torch.float32)
LEAST_CHANNELS = 8  # fewer gain nothing from lying together

_LIBRARY = torch.library.Library("drydock_plan", "FRAGMENT")  # type: ignore[no-untyped-call]
_LIBRARY.define(  # type: ignore[no-untyped-call]
    "convolve(Tensor x, Tensor weight, Tensor? bias, bool is_channels_last, int[] stride, int[] padding, "
    "int[] dilation) -> Tensor",
    tags=[torch.Tag.flexible_layout],
)
CONVOLVE = torch.ops.drydock_plan.convolve.default


def _result(x: Tensor, weight: Tensor, _bias: Any, is_channels_last: bool, *settings: list[int]) -> Tensor:
    """It has eager torch's strides, which a model's results follow. In between, the channels are last anyway."""
    axes = zip(x.shape[2:], weight.shape[2:], *settings, strict=True)
    extents = [(size + 2 * pad - gap * (taps - 1) - 1) // step + 1 for size, taps, step, pad, gap in axes]
    if not is_channels_last:
        return x.new_empty((x.shape[0], weight.shape[0], *extents))
    return x.new_empty((x.shape[0], *extents, weight.shape[0])).movedim(-1, 1)


torch.library.register_fake(CONVOLVE, _result, lib=_LIBRARY)


def _is_plain(node: Any) -> bool:
    x, weight, bias = (one and one.meta["val"] for one in node.args[:3])
    stride, padding, dilation, transposed, _, groups = node.args[3:9]
    if transposed or groups != 1 or not all(isinstance(number, int) for number in (*stride, *padding, *dilation)):
        return False
    filters, channels, *taps = sizes = [fixed(size) or 0 for size in weight.shape]
    if not all(sizes) or filters < LEAST_CHANNELS or fixed(x.shape[1]) != channels or min(padding) < 0:
        return False
    # An image's patches are quicker to copy first than to gather a few elements at a time.
    if channels < LEAST_CHANNELS and taps == (list(stride) * len(taps))[: len(taps)] and not any(padding):
        return False
    has_one_dtype = all(one is None or one.dtype == x.dtype for one in (weight, bias))
    return has_one_dtype and x.dtype in DTYPES and min(map(lower_bound, x.shape)) > 0


def use_template(module: GraphModule) -> None:
    for target in (aten.convolution.default, aten._convolution.default):
        for node in filter(_is_plain, module.graph.find_nodes(op="call_function", target=target)):
            rank, is_channels_last = node.meta["val"].dim() - 2, is_one(node.meta["val"].stride(1))
            settings = ((list(numbers) * rank)[:rank] for numbers in node.args[3:6])
            with module.graph.inserting_before(node):
                convolved = module.graph.call_function(CONVOLVE, (*node.args[:3], is_channels_last, *settings))
            convolved.meta = dict(node.meta)
            node.replace_all_uses_with(convolved)
            module.graph.erase_node(node)
