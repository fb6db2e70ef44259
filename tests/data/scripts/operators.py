"""Declares a function for each group of `support.operator_cases` that is named, or for some cases: GROUP[:CASE,...]."""

import sys

from support.operator_cases import GROUPS, Group, inputs
from torch.export import Dim

import drydock

for argument in sys.argv[1:]:
    name, _, chosen = argument.partition(":")
    sizes, cases = GROUPS[name]
    group = Group(sizes, {case: cases[case] for case in (chosen.split(",") if chosen else cases)})
    batches, lengths = zip(*sizes, strict=True)
    shape = {0: Dim("b", min=min(batches), max=max(batches) + 1), 1: Dim("n", min=min(lengths), max=max(lengths))}
    drydock.function(group.__call__, inputs(*sizes[1], "cuda"), dynamic_shapes=(shape, shape), name=name)
