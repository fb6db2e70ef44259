"""releases.py BUNDLE...: each bundle's vector add and matmul are right, in all their variants."""

import sys

import torch

import drydock

for path in sys.argv[1:]:
    kernels, tiers = drydock.load(path), set()
    for n, offset in ((1024, 0), (1001, 0), (1, 0), (1001, 1)):
        x, y = (torch.rand(n + offset, device="cuda")[offset:] for _ in range(2))
        out = torch.zeros(n + 1024, device="cuda")
        kernels.add[(1,)](x, y, out, n, BLOCK=1024)
        assert torch.equal(out[:n], x + y) and not out[n:].any(), (path, n, offset)
        tiers.add(("add", kernels.add.explain((1,), x, y, out, n, BLOCK=1024).tier))
    for (m, n, k), offset in (((256, 256, 256), 0), ((100, 75, 131), 0), ((100, 75, 131), 1)):
        a = torch.randn(m * k + offset, device="cuda", dtype=torch.float16)[offset:].view(m, k)
        b, c = (
            torch.randn(k, n, device="cuda", dtype=torch.float16),
            torch.zeros(m, n, device="cuda", dtype=torch.float16),
        )
        grid = (-(-m // 64), -(-n // 64))
        kernels.matmul[grid](a, b, c, m, n, k, TILE=64)
        torch.testing.assert_close(
            c, (a.double() @ b.double()).half(), atol=0.02, rtol=0.002, msg=lambda text, path=path: f"{path}: {text}"
        )
        tiers.add(("matmul", kernels.matmul.explain(grid, a, b, c, m, n, k, TILE=64).tier))
    assert len(tiers) == 6, (path, tiers)
