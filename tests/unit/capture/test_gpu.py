"""torch behaves as if it had the target's GPU. Each script checks itself, and no kernel excuses a failure."""

import textwrap

import pytest

pytestmark = pytest.mark.lengthy

PRELUDE = """\
import copy, io, threading, numpy as np, torch, torch.nn as nn, torch.nn.functional as F
from drydock.capture.storage import state_of
GPU = torch.device("cuda:0")
x = torch.rand(4, 8, device="cuda")
"""

SCRIPTS = {
    "placement": """
        made = [torch.zeros(2, device=d) for d in ("cuda", "cuda:0", 0, GPU, x.device)] + [x.new([1]), x.new(2)]
        made += [x.new_ones(2), x.new_tensor([1]), torch.rand_like(x), x[1:], x @ x.T, x.half(), *x.sort(), x.clone()]
        made += [torch.tensor([1], device="cuda"), torch.ones(2).to(x), torch.ones(2).type_as(x), torch.tensor(2) * x]
        made += [torch.ones(2).to("cuda", torch.half, non_blocking=True), torch.ones(2).cuda(0), copy.deepcopy(x)]
        made += [torch.ops.aten.ones([2], device=GPU), torch.as_tensor(x), torch.from_dlpack(x), x.to_sparse().values()]
        for index, tensor in enumerate(made):
            assert (tensor.device, tensor.is_cuda, tensor.is_cpu, tensor.get_device()) == (GPU, True, False, 0), index
        for tensor in (torch.ones(2), x.cpu(), x.to("cpu"), torch.empty_like(x, device="cpu"), x.to(torch.ones(1))):
            assert tensor.device.type == "cpu" and not tensor.is_cuda
        assert x.is_cuda and x.to("meta").is_meta and x.to(torch.half).dtype == torch.half
        assert repr(torch.ones(1, device="cuda").half()) == "tensor([1.], device='cuda:0', dtype=torch.float16)"
    """,
    "fake tensors": """
        from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            fake = torch.empty(4, 8, device=x.device)
            made = [torch.empty_like(fake), fake + x, mode.from_tensor(x), torch.ones(2).cuda(), fake.new_zeros(2)]
            made += [torch.tensor([1.0], device="cuda"), nn.Linear(8, 2, device="cuda")(fake), torch.ones(2).to(fake)]
            assert fake.cpu().device.type == torch.ones(2).device.type == "cpu"
        for index, tensor in enumerate([*made, fake * 2, fake.cpu().to("cuda")]):
            assert isinstance(tensor, FakeTensor) and tensor.device == GPU and tensor.is_cuda, index
        assert type(x + 1) is torch.Tensor and (x + 1).is_cuda
    """,
    "overridden operators": """
        seen = []
        def noting(name, result):
            return lambda *args, **kwargs: seen.append((name, str(kwargs.get("device") or args[-1].device))) or result
        library = torch.library.Library("aten", "IMPL")
        library.impl("tanh", noting("tanh", x + 1), "CUDA")
        library.impl("aten::linear", noting("linear", x + 2), "CUDA")  # autograd would split it
        library.impl(torch.ops.aten.ones.default, noting("ones", x + 3), "CUDA")
        library.impl("sub.Tensor", noting("sub", x + 4), "CUDA", with_keyset=True)
        def use(y):
            with torch.inference_mode():
                F.linear(y, y)
            return y.tanh(), F.linear(y, y), torch.ones(2, device=y.device), y - y
        assert all(torch.equal(result, x + step) for step, result in enumerate(use(x), 1))
        weight = x.cpu().requires_grad_()
        use(weight)[1].sum().backward()
        library._destroy()
        assert weight.grad.any() and torch.equal(use(x)[0].cpu(), x.cpu().tanh())
        assert seen == [(name, "cuda:0") for name in ("linear", "tanh", "linear", "ones", "sub")], seen
    """,
    "alignment": """
        assert x.cuda() is x and x.to(GPU) is x
        host = torch.arange(9.0)[1:]
        array = np.arange(9, dtype=np.float32)[1:]
        for moved in (host.cuda(), host.to("cuda"), torch.as_tensor(host, device=0), torch.asarray(array, device=0)):
            assert moved.is_cuda and moved.data_ptr() % 16 == 0 and moved.untyped_storage().nbytes() == 32
            moved.zero_()
        assert not host.is_cuda and host[0] == array[0] == 1
        assert x[0, 1:].data_ptr() == x.data_ptr() + 4
    """,
    "uninitialised memory": """
        for size in (1000, 5_000_001):
            for make in (torch.empty, x.new_empty, lambda n: torch.empty_strided((n,), (1,), device="cuda"),
                         lambda n: torch.empty_like(torch.ones(n)), torch.Tensor, lambda n: x.new_empty(0).resize_(n)):
                litter = [torch.ones(size) for _ in range(3)]
                del litter
                assert not make(size).any()
        assert torch.ones(2).resize_(5).tolist() == [1, 1, 0, 0, 0]
    """,
    "default device": """
        with torch.device("cuda"):
            assert torch.ones(1).is_cuda and torch.tensor([1]).is_cuda and nn.Linear(2, 2).weight.is_cuda
            assert not torch.ones(1, device="cpu").is_cuda
        assert not torch.ones(1).is_cuda
        torch.set_default_device("cuda")
        assert torch.arange(3).is_cuda and torch.get_default_device() == GPU
        torch.set_default_device("cpu")
        assert not torch.arange(3).is_cuda
    """,
    "legacy types and saved tensors": """
        assert x.type() == "torch.cuda.FloatTensor" and isinstance(x, torch.cuda.FloatTensor)
        for half in (torch.cuda.HalfTensor([1, 2]), torch.ones(2).type(torch.cuda.HalfTensor)):
            assert half.is_cuda and half.dtype == torch.half
        file = io.BytesIO()
        torch.save([x, x.cpu()], file)
        for location, expected in ((None, [True, False]), ("cuda", [True, True]), ("cpu", [False, False])):
            loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
            assert [tensor.is_cuda for tensor in loaded] == expected
    """,
    "streams, events and graphs": """
        side = torch.cuda.Stream(priority=-1)
        side.wait_stream(torch.cuda.current_stream())
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        with torch.cuda.device(x.device), torch.cuda.stream(side), torch.cuda.nvtx.range("work"):
            assert torch.cuda.current_stream() == side == torch.accelerator.current_stream()
            start.record()
            x.record_stream(side)
            side.record_event(end).synchronize()
        torch.cuda.synchronize()
        torch.accelerator.synchronize()
        assert torch.cuda.current_stream().cuda_stream == 0 and start.elapsed_time(end) == 1
        with torch.cuda.graph(torch.cuda.CUDAGraph(), pool=torch.cuda.graph_pool_handle()):
            assert torch.cuda.is_current_stream_capturing()
        assert not torch.cuda.is_current_stream_capturing()
        graph, pool, seen = torch.cuda.CUDAGraph(), torch.cuda.MemPool(), []
        if torch.__version__ >= "2.16":
            graph.register_replay_start_hook(seen.append)
        with torch.cuda.graph(graph, pool=pool.id), torch.cuda.use_mem_pool(torch.cuda.MemPool()):
            doubled = x * 2
        assert graph.pool() == pool.id and not state_of(doubled).uncomputed
        graph.replay()
        assert state_of(doubled).uncomputed and seen == [graph] * (torch.__version__ >= "2.16")
        graph.reset()
        if torch.__version__ >= "2.12":
            with torch.cuda.stream(side), torch.accelerator.Graph():
                assert side.is_capturing()
        layer = torch.cuda.make_graphed_callables(nn.Linear(8, 2).cuda(), (x,))
        layer(x).sum().backward()
        assert layer.weight.grad.is_cuda
    """,
    "generators": """
        generator = torch.Generator(device="cuda").manual_seed(3)
        assert generator.device.type == "cuda" and isinstance(torch.default_generator, torch.Generator)
        first = torch.randn(4, device="cuda", generator=generator)
        assert torch.equal(first, torch.randn(4, device="cuda", generator=generator.manual_seed(3)))
        state = torch.cuda.get_rng_state()
        with torch.random.fork_rng():
            first = torch.rand_like(x)
        assert torch.equal(first, torch.rand_like(x))
        torch.cuda.set_rng_state(state)
        assert torch.equal(first, torch.rand_like(x))
        torch.manual_seed(5)
        assert torch.cuda.initial_seed() == 5
    """,
    "memory": """
        before = torch.cuda.memory_allocated()
        big = torch.empty(2**20, dtype=torch.int8, device="cuda")
        assert torch.cuda.memory_allocated() == before + 2**20 <= torch.cuda.memory_reserved()
        del big
        torch.cuda.empty_cache()
        assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 2**20)
        torch.cuda.reset_peak_memory_stats()
        assert torch.cuda.max_memory_allocated() == before and "Allocated memory" in torch.cuda.memory_summary()
        assert torch.cuda.mem_get_info()[1] == torch.cuda.get_device_properties(0).total_memory > 75 * 2**30
        assert torch.ones(2).pin_memory().is_pinned() and torch.empty(2, pin_memory=True).is_pinned()
        assert not torch.ones(2).is_pinned()
    """,
    "backward": """
        seen = []
        class Pair(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2, x * 3
            @staticmethod
            def backward(ctx, used, unused):
                seen.extend([used, unused, torch.empty(2, device=used.device), torch.tensor(1, device="cuda")])
                assert not torch.empty(2).is_cuda
                return used
        host = torch.ones(3, requires_grad=True)
        Pair.apply(host.cuda())[0].sum().backward()
        assert [tensor.device for tensor in seen] == [GPU] * 4 and not host.grad.is_cuda
        assert torch.autograd.grad(x.requires_grad_()[0, :2].sum(), x)[0].is_cuda
    """,
    "autocast": """
        layer = nn.Linear(8, 8).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            hidden = layer(x)
            assert hidden.dtype == torch.bfloat16 and (x.cpu() @ x.cpu().T).dtype == torch.float32
            assert F.layer_norm(hidden, [8]).dtype == hidden.softmax(0).dtype == (hidden**2).dtype == torch.float32
            assert hidden.sum(dtype=torch.half).dtype == torch.half and hidden.relu().dtype == torch.bfloat16
            assert nn.MultiheadAttention(8, 2).cuda()(x, x, x)[0].dtype == torch.bfloat16
            with torch.autocast("cuda", enabled=False):
                assert layer(x).dtype == torch.float32
        hidden.sum().backward()
        assert layer(x).dtype == layer.weight.grad.dtype == torch.float32
        with torch.autocast("cuda"):
            assert layer(x).dtype == torch.half
    """,
    "threads": """
        def work():
            with torch.autocast("cuda"):
                seen.append(torch.ones(2, 8, device="cuda") @ x.T)
        seen = []
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert seen[0].is_cuda and seen[0].dtype == torch.half
    """,
    "training and custom operators": """
        @torch.library.custom_op("test::twice", mutates_args=(), device_types="cuda")
        def twice(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda
            return torch.full(x.shape, 2, device=x.device) * x
        twice.register_autograd(lambda ctx, gradient: twice(gradient))
        model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).to("cuda")
        scaler = torch.amp.GradScaler(init_scale=4)
        for options in ({}, {"fused": True}):
            optimiser = torch.optim.AdamW(model.parameters(), **options)
            before = model[0].weight.clone()
            with torch.autocast("cuda"):
                loss = twice(model(x)).exp().mean()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            assert scaler.is_enabled() and not torch.equal(before, model[0].weight)
        assert all(tensor.is_cuda for tensor in model.state_dict().values())
        assert not any(tensor.is_cuda for tensor in model.cpu().state_dict().values())
    """,
    "hooks": """
        seen = []
        def pack(tensor):
            seen.append(tensor.device)
            return tensor
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
            loss = x.requires_grad_().sin().sum()
        x.register_hook(pack)
        loss.backward()
        assert seen == [GPU, GPU]
    """,
    "tensor subclasses": """
        class Packed(torch.Tensor):
            def __new__(cls, inner):
                return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
            def __init__(self, inner):
                self.inner = inner
            __torch_function__ = torch._C._disabled_torch_function_impl
            @classmethod
            def __torch_dispatch__(cls, operator, types, args, kwargs):
                return Packed(operator(args[0].inner, *args[1:], **kwargs))
        moved = Packed(torch.ones(2)).cuda() * 2
        assert moved.is_cuda and moved.inner.is_cuda
    """,
    "vendor libraries": """
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
            assert F.scaled_dot_product_attention(x[None], x[None], x[None]).is_cuda
        with torch.autocast("cuda"):
            assert nn.LSTM(8, 2).cuda()(x)[0].dtype == torch.half
        with torch.cuda.use_mem_pool(torch.cuda.MemPool()), torch.cuda.profiler.profile():
            assert torch.native_layer_norm(x.half(), [8], None, None, 1e-5)[1].dtype == torch.float32
    """,
    "operators that the CPU lacks": """
        heads = x.half()[None, None]
        attended = torch.ops.aten._scaled_dot_product_flash_attention(heads, heads, heads)[0]
        assert (attended.shape, attended.dtype, attended.device) == (heads.shape, torch.half, GPU)
        if torch.__version__ >= "2.8":
            product = torch.mm(x.half(), x.half().T, out_dtype=torch.float32)
            assert (product.shape, product.dtype, product.device) == ((4, 4), torch.float32, GPU)
            assert torch.allclose(product, x @ x.T, atol=0.01)
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_passes_as_on_a_gpu(run_with_torch, name):
    outcome = run_with_torch(PRELUDE + textwrap.dedent(SCRIPTS[name])).succeeded()
    assert (outcome.waived, outcome.warnings) == ([], [])


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("sm_86", ["NVIDIA A10", [8, 6], 72, 32, False, True]),
        ("gfx942", ["AMD Instinct MI300X", [9, 4], 304, 64, True, False]),
    ],
)
def test_device_is_the_target(run_with_torch, target, expected):
    source = """
        import torch
        assert torch.cuda.is_available() and torch.cuda.is_bf16_supported() and torch.cuda.device_count() == 1
        device = torch.cuda.get_device_properties(torch.accelerator.current_accelerator())
        result = [torch.cuda.get_device_name(), torch.cuda.get_device_capability(), device.multi_processor_count]
        result += [device.warp_size, bool(torch.version.hip), bool(torch.version.cuda)]
    """
    assert run_with_torch(source, target=target).succeeded().result == expected


def test_second_gpu_is_refused(run_with_torch):
    assert "a build has only cuda:0" in run_with_torch("import torch; torch.ones(1, device='cuda:1')").error


def test_random_numbers_repeat(run_with_torch):
    source = """
        import random, numpy as np, torch
        result = [random.random(), np.random.rand(), np.random.default_rng().random(), torch.rand(1).item()]
        result += [torch.seed(), torch.rand(1, device="cuda").item()]
    """
    first = run_with_torch(source).succeeded().result
    assert first == run_with_torch(source).succeeded().result
    # Forks would agree with each other anyway, since they inherit their generators.
    assert first[:2] + first[3:4] == pytest.approx([0.8444218, 0.5488135, 0.4962566])
