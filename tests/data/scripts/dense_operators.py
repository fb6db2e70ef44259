"""Declares each of the dense cases whose name starts with one of the arguments, over all of its sizes."""

import sys

import torch
from support.dense_cases import CASES
from torch.export import Dim

import drydock

torch.backends.cudnn.allow_tf32 = False
for name, case in CASES.items():
    if name.startswith(tuple(sys.argv[1:])):
        ranges = {size: Dim(size, min=min(all), max=max(*all, min(all) + 1)) for size, all in case.sizes.items()}
        axes = [{axis: ranges[size] for axis, size in enumerate(shape) if size in ranges} for shape in case.shapes]
        for dtype in case.dtypes:
            inputs = tuple(case.inputs(dtype, case.turns[-1], "cuda"))
            title = f"{name}_{str(dtype).removeprefix('torch.')}"
            drydock.function(
                lambda operands, f=case.function: f(*operands), (inputs,), dynamic_shapes=(tuple(axes),), name=title
            )
