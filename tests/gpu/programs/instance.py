"""The functions that instance.c calls. Each gives (x * gain + 2) * gain, and needs sm_90."""

import torch
import triton
import triton.language as tl
from torch.export import Dim
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait
from triton.tools.tensor_descriptor import TensorDescriptor

import drydock


@triton.jit(do_not_specialize=["count"])
def affine(x, out, count, gain, shift, IS_DEPENDENT: tl.constexpr = False):
    if IS_DEPENDENT:
        gdc_wait()
        gdc_launch_dependents()
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + offsets, tl.load(x + offsets, offsets < count) * gain + shift, offsets < count)


@triton.jit(do_not_specialize=["rows"])
def affine_with_scratch(x, out, rows, gain, shift):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [16, 64])
    target = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [16, 64])
    row = tl.program_id(0) * 16
    target.store([row, 0], source.load([row, 0]) * gain + shift)


@triton.jit
def affine_tiles(source, target, gain, shift):
    row = tl.program_id(0) * 16
    target.store([row, 0], source.load([row, 0]) * gain + shift)


def step(x, gain, shift, **options):
    out = torch.empty_like(x)
    affine[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), gain, shift, "launch_pdl" in options, **options)
    return out


def with_attributes(x, gain):
    """The nodes that are updated are dependent launches."""
    x = step(step(x, gain, 0.0, launch_pdl=True), 1.0, 1.0, num_ctas=2)
    x = step(step(x, 1.0, 1.0, launch_cooperative_grid=True), 1.0, 0.0, launch_pdl=True)
    return step(x, gain, 0.0, launch_pdl=True)


def with_descriptors(x, gain):
    """The nodes that are updated have scratch and tensor maps."""
    middle, out = torch.empty_like(x), torch.empty_like(x)
    grid = (triton.cdiv(x.shape[0], 16),)
    affine_with_scratch[grid](x, middle, x.shape[0], gain, 2.0)
    affine_tiles[grid](*[TensorDescriptor.from_tensor(tensor, [16, 64]) for tensor in (middle, out)], gain, 0.0)
    return out


if __name__ == "__main__":
    shapes = ({0: Dim("rows", min=2, max=1024)}, Dim.DYNAMIC)
    for function in (with_attributes, with_descriptors):
        drydock.function(function, (torch.ones(20, 64, device="cuda"), 0.5), dynamic_shapes=shapes)
