"""Launches the bundle built from add.py, at a size that it was not built with: python launch.py add.dock"""

import sys

import torch

import drydock

add = drydock.load(sys.argv[1]).add
n = 1001
x, y = torch.rand(2, 1024, device="cuda" if torch.cuda.is_available() else "cpu")[:, :n]
out = torch.empty_like(x)


def grid(meta):
    return (-(-n // meta["BLOCK"]),)


print(f"\n{add.explain(grid, x, y, out, n)}")
if out.is_cuda:
    add[grid](x, y, out, n)
    torch.testing.assert_close(out, x + y)
    print(f"Launched on {torch.cuda.get_device_name()}, and the result is right.")
