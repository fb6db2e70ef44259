"""Calls each function of a bundle that `dense_operators.py` declared, at all of its sizes. Prints what is wrong."""

import sys

import torch
from support.dense_cases import CASES

import drydock
from drydock.bundle import read_bundle

torch.backends.cudnn.allow_tf32 = False
bundle, faults = drydock.load(sys.argv[1]), []
for function in read_bundle(sys.argv[1]).functions:
    name, _, dtype = function.name.rpartition("_")
    for turn in CASES[name].turns:
        inputs = CASES[name].inputs(getattr(torch, dtype), turn, "cuda")
        found = CASES[name].faults(bundle[function.name](tuple(inputs)), inputs)
        faults += [f"{function.name}, turn {turn}: {fault}" for fault in found]
sys.exit("\n".join(faults) or None)
