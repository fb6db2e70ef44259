"""Only workers use the GPU: a pool's fork, and a spawned rank with a group and a model."""

import multiprocessing

import torch
import torch.distributed as dist
import triton
import triton.language as tl

import drydock


@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 1024)], key=["n"])
@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)


def doubled(n, dtype):
    x = torch.arange(n, device="cuda").to(dtype)
    double[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y := torch.empty_like(x), n)
    assert torch.equal(y, 2 * x)
    return y


def in_pool(n):
    doubled(n, torch.float32)


def rank():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(doubled(8192, torch.int32))
    dist.destroy_process_group()
    model = torch.nn.LayerNorm(64).cuda().eval()
    drydock.function(model, (torch.randn(4, 64, device="cuda"),), name="norm")


if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=rank)
    worker.start()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(in_pool, [4096])
    worker.join()
    raise SystemExit(worker.exitcode)
