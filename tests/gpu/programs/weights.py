"""weights.py TINY LIBRARY: loads models from that library's arrays. Every check runs, whichever fail."""

import ctypes
import importlib
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support.checkpoints import TINY, addresses, bundle_of, weight
from support.models import FAULT_MESSAGE

import drydock

PATH, LIBRARY = sys.argv[1:]
os.chdir(Path(PATH).parent)
DELAY = 50_000_000  # cycles: long enough for work on the wrong stream to run first
driver = ctypes.CDLL("libcuda.so.1")
table, bias = (torch.tensor(values, device="cuda") for values in TINY.values())
ids = torch.tensor([3, 31, 0], device="cuda")


def expected(total=1):
    return 2 * (table[ids] * torch.arange(16, device="cuda") + bias + total)


def read_back(model, name, like):
    found = torch.empty_like(like, device="cpu")
    address, size = ctypes.c_uint64(addresses(model)[name]), ctypes.c_size_t(found.nbytes)
    assert not driver.cuMemcpyDtoH_v2(ctypes.c_void_p(found.data_ptr()), address, size)
    return found


def large_tensors_arrive_whole_from_any_source():
    built = {
        "flat": torch.randn(40_000_001).bfloat16(),
        "widened": torch.randn(3001, 2049).bfloat16().float(),
        "transposed": torch.randn(2049, 3001).bfloat16().T,
        "channels_last": torch.randn(513, 512, 3, 3).bfloat16().contiguous(memory_format=torch.channels_last),
    }
    dtypes = {torch.bfloat16: "bf16", torch.float32: "fp32"}
    path = bundle_of(
        Path("large.dock"), *(weight(key, one.shape, one.stride(), dtypes[one.dtype]) for key, one in built.items())
    )
    given = {name: one.bfloat16().contiguous() for name, one in built.items()}
    safetensors.torch.save_file(given, "large.safetensors")
    pinned, on_gpu = (
        {name: move(one) for name, one in given.items()} for move in (torch.Tensor.pin_memory, torch.Tensor.cuda)
    )
    for source in ("large.safetensors", given, pinned, on_gpu):
        with drydock.load(path, weights=source, convert=True) as model:
            for name, one in built.items():
                assert torch.equal(read_back(model, name, one), one), name


def a_copy_waits_for_the_stream_that_writes_its_source():
    late = torch.zeros_like(table, dtype=torch.float64)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        late.copy_(table)
        model = drydock.load(PATH, weights={"head.weight": late, "head.bias": bias}, convert=True)
    assert torch.equal(model.forward(ids), expected())


def borrowed_weights_last_until_queued_calls_have_run():
    model = drydock.load(PATH, weights={"head.weight": table.clone(), "head.bias": bias.clone()})
    model.forward(ids)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        out = model.forward(ids)
    del model
    spoilers = [torch.zeros_like(table) for _ in range(8)]
    torch.cuda.synchronize()
    assert spoilers and torch.equal(out, expected())


def instances_share_weights_on_their_own_threads_and_streams():
    first = drydock.load(PATH, weights=TINY)

    def run(step):
        with torch.cuda.stream(torch.cuda.Stream()), drydock.load(PATH, weights=first) as model:
            for count in range(1, 20):
                model.remember(torch.full((16,), float(step), device="cuda"))
                assert torch.equal(model.forward(ids), expected(1 + count * step))
            model.reset()
            assert torch.equal(model.forward(ids), expected())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert first.forward(ids + 1)[1].isnan().all()
    with pytest.raises(drydock.DrydockError, match=FAULT_MESSAGE):
        first.synchronize()


def a_model_is_loaded_from_a_file_and_freed_during_a_capture():
    safetensors.torch.save_file({"head.weight": table, "head.bias": bias}, "tiny.safetensors")
    model, graph = drydock.load(PATH, weights="tiny.safetensors"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        drydock.load(PATH, weights="tiny.safetensors")
        out = model.forward(ids)
    graph.replay()
    assert torch.equal(out, expected())


def arrays_of_another_library_are_borrowed():
    module = importlib.import_module("jax.numpy" if LIBRARY == "jax" else LIBRARY)
    arrays = {name: module.asarray(values) * 1 for name, values in TINY.items()}
    model = drydock.load(PATH, weights=arrays)
    assert addresses(model)["head.bias"] == torch.from_dlpack(arrays["head.bias"]).data_ptr()
    del arrays
    assert torch.equal(model.forward(ids), expected())


OF_TORCH = (
    large_tensors_arrive_whole_from_any_source,
    a_copy_waits_for_the_stream_that_writes_its_source,
    borrowed_weights_last_until_queued_calls_have_run,
    instances_share_weights_on_their_own_threads_and_streams,
    a_model_is_loaded_from_a_file_and_freed_during_a_capture,
)
failed = []
for check in OF_TORCH if LIBRARY == "torch" else (arrays_of_another_library_are_borrowed,):
    try:
        check()
    except (Exception, pytest.fail.Exception):
        traceback.print_exc()
        failed.append(check.__name__)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
