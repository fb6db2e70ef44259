"""Functions and models under JAX on a real GPU, with XLA's command buffers and without."""

import os
import re
import sys

import pytest
from support.harness import ROOT, TESTS, python, run
from support.xla.running import arguments_of_cases

pytestmark = pytest.mark.gpu

COMMAND_BUFFERS = (
    "--xla_gpu_enable_command_buffer=FUSION,CUSTOM_CALL,WHILE,CONDITIONAL --xla_gpu_graph_min_graph_size=1"
)


@pytest.fixture
def bundle(built, gpu):
    return lambda script=ROOT / "examples/jax/ops.py": built(script, "--target", gpu)


@pytest.fixture
def environment(need_library):
    need_library("jax")
    return lambda flags="": os.environ | {"XLA_FLAGS": flags, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.mark.parametrize("flags", [COMMAND_BUFFERS, "--xla_gpu_enable_command_buffer="], ids=["captured", "direct"])
def test_results(flags, bundle, environment, tmp_path):
    arguments = arguments_of_cases(bundle, tmp_path)
    run([sys.executable, *arguments], env=environment(flags))


def test_the_example_is_a_command_buffer(bundle, environment, tmp_path):
    env = environment(f"{COMMAND_BUFFERS} --xla_dump_to={tmp_path} --xla_dump_hlo_module_re=jit_step")
    done = run([sys.executable, ROOT / "examples/jax/main.py", bundle()], env=env)
    assert done.stdout == "0 of 1000 results are wrong\n"
    (thunks,) = (path.read_text() for path in tmp_path.glob("*jit_step*thunk_sequence_after_thunk_passes.txt"))
    assert re.search(r"(?m)^\d+: kCommandBuffer.*\n(?:[ \t].*\n|\n)*[ \t]+\d+: kCustomCall", thunks), thunks


def test_the_host_does_not_wait(bundle, environment):
    code = """
        import sys, drydock, jax
        blend, big = drydock.load(sys.argv[1]).blend, jax.numpy.full((8192, 8192), 2.0**-13)
        slow = jax.jit(lambda big: jax.lax.fori_loop(0, 100, lambda _, one: one @ big, big, unroll=True)[0])
        for call in (blend, jax.jit(blend, static_argnums=2)):
            call(slow(big), big[0], 3.0).block_until_ready()
            row = big[0]
            found = call(pending := slow(big), row, 3.0)
            assert not pending.is_ready() and (found == 2.0**-11).all()
    """
    python(code, bundle(), env=environment())


def test_a_model_from_inductor(bundle, environment):
    code = """
        import sys, drydock, jax, numpy as np
        sizes = {"0.weight": (100, 64), "1.weight": (256, 64), "1.bias": (256,), "3.weight": (10, 256), "3.bias": (10,)}
        random = np.random.default_rng(0)
        weights = {name: jax.numpy.asarray(random.normal(size=shape) / 4, "bfloat16") for name, shape in sizes.items()}
        classify = drydock.load(sys.argv[1], weights=weights).classify
        table, up, up_bias, down, down_bias = (np.asarray(one, np.float64) for one in weights.values())
        program = jax.jit(lambda ids: classify(ids + 1) * 2)
        for ids in [jax.numpy.asarray(random.integers(99, size=size)) for size in (7, 7, 7, 7, 64, 7)]:
            expected = np.maximum(table[np.asarray(ids) + 1] @ up.T + up_bias, 0) @ down.T + down_bias
            np.testing.assert_allclose(np.asarray(program(ids), np.float64), 2 * expected, atol=0.1)
    """
    python(code, bundle(TESTS / "gpu/programs/classifier.py"), env=environment(COMMAND_BUFFERS))
