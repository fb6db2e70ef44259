"""Holds the tiny model's TVM-FFI export against torch: `python model_tvm_torch.py LIBRARY CHECKPOINT`."""

import sys

import pytest
import torch
import tvm_ffi
from support.models import FAULT_MESSAGE, WEIGHTS

module = tvm_ffi.load_module(sys.argv[1])
weights = {name: torch.tensor(array, device="cuda") for name, array in WEIGHTS.items()}
scale = torch.arange(16, device="cuda")


def check(model, count, total):
    ids = torch.randint(32, (count,), device="cuda")
    expected = 2 * (weights["head.weight"][ids] * scale + weights["head.bias"] + total)
    assert torch.equal(model["forward"](ids), expected)


halves = {name: tensor.half() for name, tensor in weights.items()}  # which hold these values exactly
on_host = {name: tensor.cpu() for name, tensor in weights.items()}
for arguments in ((sys.argv[2],), (weights,), (on_host, 0), (halves, None, True)):
    model = module.load(*arguments)
    other = model["new_instance"]()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for step, count in enumerate((1, 7, 7, 7, 7, 64), 2):
            model["remember"](torch.ones(16, device="cuda"))
            check(model, count, step)
        check(other, 7, 1)
        model["reset"]()
        check(model, 7, 1)
        assert other["forward"](torch.tensor([32], device="cuda")).isnan().all()
        with pytest.raises(IndexError, match=FAULT_MESSAGE):
            other["synchronize"]()
        model["synchronize"]()
