import textwrap

import pytest
from support import harness

import drydock

pytestmark = pytest.mark.lengthy

PRELUDE = """import copy, resource, sys, torch
from drydock.capture import hand_to_kernel
N = 2**33
"""


@pytest.fixture
def run(run_with_torch):
    """Line 4 is the first of the text."""
    return lambda text, data=False: run_with_torch(PRELUDE + textwrap.dedent(text).lstrip("\n"), data=data)


def lines(places):
    return [int(place.split(":")[1]) for place in places]


def test_a_hundred_gigabytes_take_no_memory_and_no_dynamo(run):
    outcome = run("""
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x, y = torch.rand(N, device="cuda"), torch.randn(N).cuda()
        out = torch.empty_like(x)
        hand_to_kernel([x, y, out])
        torch.testing.assert_close(out, (x + y * 2).exp())
        assert torch.allclose(out, x) and (out - x).abs().max() < 1e-3 and torch.equal(out, y)
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        result = [torch.cuda.memory_allocated() // 2**30, grown < 200_000, "torch._dynamo" in sys.modules]
    """).succeeded()
    assert outcome.result == [96, True, False]
    assert (lines(outcome.waived), outcome.warnings) == ([8, 9], [])


def test_a_limit_on_memory_does_not_count_tensors_with_no_data(run):
    script = """
        import resource, torch
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        result = torch.zeros(16 << 30, dtype=torch.uint8, device="cuda")[-2:].tolist()
    """
    assert run(script, data=False).succeeded().result == [0, 0]


def test_small_arguments_with_a_large_result(run):
    outcome = run("""
        row, index = torch.ones(2**17), torch.zeros(2**17, dtype=torch.long)
        made = [
            row[:, None] * row, row[:, None] @ row[None], row.repeat(2**17), torch.eye(2**17), row.diag_embed(),
            torch.arange(N * 2), torch.arange(0, 1, 2**-34), row[None][index], row.new_zeros(N * 2),
            row.clone().resize_(N * 2), torch.add(row[:, None], row, out=torch.empty(0)), torch.randperm(N * 2),
            row.expand(2**17, -1).contiguous(), torch.nn.functional.pad(row, (0, N * 2 - 2**17)),
            torch.empty(2, 2**34)[torch.tensor([False, True])],
        ]
        made.append(copy.deepcopy(made[0]))
        result = [tensor.untyped_storage().nbytes() // tensor.element_size() for tensor in made]
    """).succeeded()
    assert outcome.result == [2**34] * 16


def test_layouts_are_those_with_data(run):
    script = """
        F = torch.nn.functional
        x = torch.randn(1024, 768, device="cuda", requires_grad=True)
        half, image = x.detach().bfloat16(), x.detach().view(4, 3, 256, 256)
        model = torch.nn.Sequential(torch.nn.Linear(768, 512), torch.nn.LayerNorm(512), torch.nn.GELU()).cuda()
        with torch.autocast("cuda"):
            hidden = model(x)
        hidden.sum().backward()
        torch.optim.AdamW(model.parameters()).step()
        heads = half.view(2, 512, 12, 64).transpose(1, 2)
        tensors = [
            hidden, x.grad, model[0].weight.grad, half[1:, 3:], half.t() + 1, half.t().contiguous(), half.cpu(),
            half.t().reshape(-1)[5:], half * x, half > 0, half.to(torch.float8_e4m3fn), half.sum(0), half.argmax(1),
            *half.chunk(3, 1), *half.sort(), half.softmax(1), torch.cat([half, half]), half.view(torch.int8)[:, 1:],
            half.t().clone().mul_(2), half[torch.tensor([1, 2])], half.clone().resize_(7), half.unsafe_split(9)[1],
            image.contiguous(memory_format=torch.channels_last).relu(), F.conv2d(image, image[:, :, :3, :3]),
            F.scaled_dot_product_attention(heads, heads, heads), copy.deepcopy(half[3:]), half.cpu().pin_memory(),
        ]
        result = [
            repr((t.shape, t.stride(), t.dtype, t.device, t.data_ptr() % 16, t.untyped_storage().nbytes()))
            for t in tensors
        ]
    """
    assert run(script).succeeded().result == run(script, data=True).succeeded().result


def test_small_tensors_keep_their_values_and_need_no_sympy(run):
    outcome = run("""
        big = torch.empty(N, device="cuda")
        lengths = torch.tensor([3, 5, 9], device="cuda") + torch.randint(1, (3,), device="cuda")
        offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        result = [offsets.tolist(), lengths.max().item(), (lengths > 3).nonzero().numel(), "sympy" in sys.modules]
    """).succeeded()
    assert (outcome.result, outcome.warnings) == ([[0, 3, 8, 17], 9, 2, False], [])


def test_very_many_small_tensors_lose_their_data_too(run):
    outcome = run("""
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kept = [torch.ones(2**18) for _ in range(3000)]
        result = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        kept[-1][0].item()
    """).succeeded()
    assert outcome.result < 700_000
    assert lines(outcome.warnings) == [7]


@pytest.mark.parametrize(
    "read",
    [
        "result = x.max().item()",
        "result = x[:4].tolist()",
        "result = len(x[:4].numpy())",
        "print(x)",
        "print(f'{x}')",
        "result = int(x.sum().clone() + 1)",
        "result = torch.tensor(x[5]).item()",
        "result = len(x[:100].nonzero())",
        "result = len(torch.ones(100)[x[:100] > 0])",
        "result = torch.ones(1).copy_(x[:1]).item()",
        "torch.save(x[:4].clone(), 'x.pt')",
        "if not torch.allclose(x, x + 1): result = 1",
    ],
)
def test_a_read_of_left_out_values_warns(run, read):
    (warning,) = run(f"x = torch.rand(N)\n{read}").succeeded().warnings
    assert warning.startswith("script.py:5: warning: this reads values from a tensor too large to keep")


@pytest.mark.parametrize(
    "read", ["x.tolist()", "x.numpy()", "x.nonzero()", "x[x > 0]", "x.unique()", "torch.save(x, 'x')"]
)
def test_a_read_of_a_whole_large_tensor_is_refused(run, read):
    error = run(f"x = torch.rand(N)\n{read}").error
    assert error.startswith("script.py:5: error: ")
    assert "32768 MiB, and this run keeps no data in large tensors" in error


def test_a_branch_that_checks_left_out_values_is_listed(run):
    outcome = run("x = torch.rand(N)\nif not torch.allclose(x, x + 1): raise ValueError").succeeded()
    assert (outcome.waived, outcome.warnings) == (["script.py:5"], [])


def test_a_comparison_whose_verdicts_are_small_enough_to_keep_is_waived(run):
    assert run("torch.testing.assert_close(*torch.rand(2, 500_000))").succeeded().waived == ["script.py:4"]


def test_a_product_accumulates_into_a_wider_dtype(run):
    source = """
        result = []
        for n in (4, 2**14):
            a, total = torch.ones(n, n, device="cuda").half(), torch.ones(n, n, device="cuda")
            assert torch.addmm(total, a, a, out_dtype=torch.float32, out=total) is total
            result.append(total[0, 0].item())
    """
    assert run(source).succeeded().result == [5, 0]


def test_mistakes_still_fail(run):
    assert 'script.py", line 4' in run("torch.rand(N) + torch.rand(N + 1)").error
    assert "dtype" in run("torch.testing.assert_close(torch.rand(N), torch.rand(N).half())").error
    assert "script.py:4: note: the script had read a large" in run("1 / torch.ones(N).sum().item()").error


def test_the_bundle_is_the_same(tmp_path):
    script = harness.write(
        tmp_path / "views.py",
        """
        import torch, triton, triton.language as tl

        @triton.jit
        def copy(source, target, n):
            tl.store(target + tl.arange(0, 64), tl.load(source + tl.arange(0, 64)) + n)

        x = torch.rand(2**20, device="cuda") * 2
        copy[(1,)](x[1:], x.half(), torch.tensor([7, 9]).sum().item())
        copy[(1,)](x, torch.empty(2**31, dtype=torch.int8, device="cuda")[:64], 1)
        print(x.sum())
        """,
    )
    drydock.build(script, tmp_path / "with.dock", targets="gfx942", exact_only=True)
    done = harness.drydock(
        "build", script, "--target", "gfx942", "--exact-only", "--no-data", "-o", tmp_path / "without.dock"
    )
    assert "views.py:10: warning: this reads values from a tensor too large" in done.stderr
    assert (tmp_path / "with.dock").read_bytes() == (tmp_path / "without.dock").read_bytes()
