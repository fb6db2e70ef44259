"""Holds a group of `support.operator_cases` in a bundle to eager torch on the CPU, which has every dtype."""

import sys

import torch
from support.operator_cases import GROUPS, inputs
from torch.utils._pytree import tree_leaves

import drydock

path, name = sys.argv[1:]
function, faults = drydock.load(path)[name], []
for size in GROUPS[name].sizes:
    results = function(*inputs(*size, "cuda"))
    for case, expected in GROUPS[name](*inputs(*size)).items():
        ours = [one.cpu() for one in tree_leaves(results[case])]
        try:
            torch.testing.assert_close(ours, tree_leaves(expected), rtol=1e-4, atol=1e-4, equal_nan=True)
        except AssertionError as error:
            faults.append(f"{case} at {size}: {error}")
sys.exit("\n".join(faults) or None)
