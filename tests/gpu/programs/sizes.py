"""sizes.py ADD SQUARE: both kernels are right and stay in bounds, with Triton unimportable."""

import sys

sys.modules["triton"] = None

import torch  # noqa: E402

import drydock  # noqa: E402

CANARY, MARGIN = -7.0, 2048
add, square = drydock.load(sys.argv[1]).add, drydock.load(sys.argv[2]).square_kernel

for n in (0, 1, 17, 1001, 1024, 2**20 + 3):
    for offset in (0, 1):
        x, y = (torch.rand(n + offset, device="cuda")[offset:] for _ in range(2))
        arena = torch.full((n + 2 * MARGIN,), CANARY, device="cuda")
        out = arena[MARGIN : MARGIN + n]
        add[lambda meta: (-(-meta["n"] // meta["BLOCK"]),)](x, y, out, n, BLOCK=1024)
        assert torch.equal(out, x + y), (n, offset)
        assert (arena[:MARGIN] == CANARY).all() and (arena[MARGIN + n :] == CANARY).all(), (n, offset)

x, arena = torch.rand(1024, device="cuda"), torch.full((1024 + MARGIN,), CANARY, device="cuda")
square[1, 1](x, arena[:1024], 1024)
assert torch.equal(arena[:1024], x * x) and (arena[1024:] == CANARY).all()
