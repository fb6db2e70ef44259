"""Calls compiled kernels from an installed package, with no Triton and no Drydock.

drydock build examples/wheel/ops.py -o fastops.dock
drydock export fastops.dock --to python -o project
pip install ./project
python examples/wheel/use.py
"""

import sys

import fastops


def both(x, y, out, n):
    fastops.axpy[lambda meta: (-(-n // meta["BLOCK"]),)](x, y, out, n, 2.0)
    return out, fastops.blend(x, y, 0.25)


if __name__ == "__main__":
    import torch

    x, y = torch.rand(5001, device="cuda"), torch.rand(5001, device="cuda")
    doubled, blended = both(x, y, torch.zeros_like(x), len(x))
    wrong = int((doubled != 2 * x + y).sum() + (blended != x / 4 + y).sum())
    print(f"{wrong} of {2 * len(x)} results are wrong")
    sys.exit(wrong != 0)
