"""Exported packages give right results beside Drydock, and so do copies of modules that hold a bundle."""

import sys
import textwrap

import pytest
from support import harness, models, wheels

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def folder(built, gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    wheels.package(built(wheels.OPS, "--target", gpu), folder, "fastops")
    models.checkpoint(folder)
    return wheels.package(models.tiny_bundle(built, folder / "tiny.dock", "--target", gpu), folder, "tiny")


def run(folder, code, *arguments):
    env = wheels.importing_from(folder) | {"CC": "/bin/false", "TRITON_CACHE_DIR": str(folder / "triton")}
    return harness.run([sys.executable, "-c", textwrap.dedent(code), *arguments], env=env, cwd=folder).stdout


def test_the_example_then_streams_graphs_and_install(folder):
    code = """
        import runpy, sys, pytest
        with pytest.raises(SystemExit, match="False"):
            runpy.run_path(sys.argv[1], run_name="__main__")
        assert "drydock" not in sys.modules

        import drydock, fastops, tiny, torch
        x, y = torch.rand(2, 4096, device="cuda")
        fastops.blend(x, y, 0.5)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            out = fastops.blend(x, y, 0.5)
        x.uniform_()
        graph.replay()
        assert torch.equal(out, x / 2 + y)
        assert torch.equal(fastops.blend.register_op("fastops::blend")(x, y, 2.0), 2 * x + y)

        with tiny.install(strict=True), fastops.install(strict=True), drydock.install("tiny.dock", strict=True):
            assert torch.equal(runpy.run_path(sys.argv[2])["blend"](x, y, 4.0), 4 * x + y)
    """
    assert run(folder, code, wheels.USE, wheels.OPS) == "0 of 10002 results are wrong\n"


def test_copies_of_a_module_go_on_from_its_state(folder):
    code = """
        import copy, io, drydock, tiny, torch
        from safetensors.torch import load_file

        class Holder(torch.nn.Module):
            def __init__(self, model):
                super().__init__()
                self.model, self.remember = model, model.remember

        def saved(module):
            torch.save(module, file := io.BytesIO())
            return torch.load(io.BytesIO(file.getvalue()), weights_only=False)

        weights = load_file("model.safetensors", device="cuda")
        ids, ones = torch.tensor([3, 31], device="cuda"), torch.ones(16, device="cuda")
        scale = torch.arange(16, device="cuda")
        expected = lambda total: 2 * (weights["head.weight"][ids] * scale + weights["head.bias"] + total)
        for model in (tiny.load(weights="model.safetensors"), drydock.load(open("tiny.dock", "rb"), weights=weights)):
            holder = Holder(model)
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(10**8)
                holder.remember(torch.ones(16, device="cuda"))
            for copied in (copy.deepcopy(holder), saved(holder)):
                copied.remember(ones)
                assert torch.equal(copied.model.forward(ids), expected(3))
                copied.model.reset()
                assert torch.equal(copied.model.forward(ids), expected(1))
            assert torch.equal(model.forward(ids), expected(2))
    """
    run(folder, code)


def test_two_copies_under_one_jax_jit(folder, need_library):
    need_library("jax")
    code = """
        import os
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import drydock, jax, jax.numpy as jnp, tiny
        own, x = drydock.load("tiny.dock"), jnp.arange(48, dtype=jnp.float32).reshape(3, 16)
        assert (jax.jit(lambda x: own.double(tiny.double(x) + 1))(x) == 4 * x + 2).all()
    """
    run(folder, code)
