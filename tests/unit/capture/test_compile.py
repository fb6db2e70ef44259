"""`torch.compile` during a build, and Inductor's launches outside one."""

import os
import re

import pytest
import recording
from support import forked, harness

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

SCRIPT = harness.SCRIPTS / "compiled.py"


@pytest.fixture(scope="module")
def build(shared_folder):
    """The bundle and the warnings of one build, which has no C++ compiler."""
    bundle, log = shared_folder / "compiled.dock", shared_folder / "compiled.log"
    with harness.locked(bundle):
        if not log.exists():
            flags = ("--target", "sm_90", "--exact-only", "-j", "1")
            done = harness.drydock("build", SCRIPT, "-o", bundle, *flags, env=os.environ | {"CXX": "absent"})
            log.write_text(done.stdout + done.stderr)
    return bundle, log.read_text()


@pytest.fixture(scope="module")
def variants(build):
    return [variant for kernel in forked.inspect(build[0])["kernels"] for variant in kernel["variants"]]


def line_of(text):
    return f"compiled.py:{SCRIPT.read_text().splitlines().index(text) + 1}: warning: "


def test_forward_backward_resumed_and_template_kernels_are_built(variants):
    # Releases differ in which of the fused operators a name lists.
    symbols = {re.sub(r"_(gelu(?=_gelu)|mul(?=_0))", "", variant["symbol"]) for variant in variants}
    assert symbols == {
        "double",
        "triton_poi_fused_add_gelu_0",
        "triton_poi_fused_add_gelu_backward_0",
        "triton_poi_fused_sum_1",
        "triton_per_fused_exp_gt_sum_0",
        "triton_poi_fused_sin_0",
        "triton_poi_fused__to_copy_add_0",
        "triton_tem_fused_mm_relu_0",
    }


def test_own_kernel_has_each_config_with_inductors_options(variants):
    own = [variant for variant in variants if variant["symbol"] == "double"]
    assert sorted((each["constants"]["BLOCK"], each["threads"]) for each in own) == [(64, 128), (128, 64)]
    assert not any(each["options"]["sanitize_overflow"] for each in own)


def test_values_are_computed_and_only_guesses_and_failures_warn(build):
    assert "waived" not in build[1]
    timed, constant, failed = (line for line in build[1].splitlines() if ": warning: " in line)
    assert line_of("def product(a):") + "Inductor times" in timed
    assert line_of("def halved(x):") + "torch.tensor" in constant
    assert line_of("def broken(x):") + "torch.compile failed" in failed
    assert "--on-gpu" in timed and "--on-gpu" in failed


def test_unused_compile_imports_no_compiler(run_with_torch):
    source = """\
        import sys, torch
        unused = torch.compile(mode="max-autotune")(lambda: 0)
        result = "torch._dynamo" in sys.modules
    """
    assert run_with_torch(source).succeeded().result is False


def test_traced_backward_is_that_of_torchs_engine():
    harness.python("""
        import torch
        from torch.fx.experimental.proxy_tensor import make_fx
        from drydock.capture.inductor.backward import gradients

        class Twice(torch.autograd.Function):
            forward = staticmethod(lambda context, factor, x: x * factor)
            backward = staticmethod(lambda context, gradient: (None, gradient * 2))

        def traced(engine):
            def step(x, bias, unused, seed):
                first, second, _ = (x + bias).chunk(3, dim=1)
                y = torch.nn.functional.layer_norm(first * second + first, (2,))
                outputs = [Twice.apply(2, y).sum(), (bias * bias).float().sum()]
                with torch.no_grad():
                    return engine(outputs, [seed, seed], [x, bias, unused])

            inputs = [torch.ones(4, 6), torch.ones(6, dtype=torch.half), torch.ones(1), torch.ones(())]
            return make_fx(step)(*(each.requires_grad_() for each in inputs)).code

        stock = traced(lambda outputs, seeds, inputs: torch.autograd.grad(outputs, inputs, seeds, allow_unused=True))
        assert "native_layer_norm_backward" in stock and traced(gradients) == stock, stock + traced(gradients)
    """)


# Loads a generated module as Inductor does from a compile worker, and launches it through the watch.
WATCHED = """
import pickle, sys
import torch
from recording import stock_jit
from recording.arrays import ExchangeArray
stock_jit.install()
torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = torch.cuda.synchronize = lambda device: 0

import drydock
from drydock.capture.inductor.launches import watch_inductor
from drydock.schema.identity import fingerprint

bundle, identity, source = drydock.load(sys.argv[1]), sys.argv[2], open(sys.argv[3]).read()

def on_launch(launch):
    assert fingerprint(launch.function) == identity
    for candidate in launch.candidates:
        candidate.run()
        bundle["double"][candidate.grid](*launch.args, **candidate.kwargs)

undo = watch_inductor(on_launch)
assert "torch._inductor.runtime.triton_heuristics" not in sys.modules
from torch._inductor import codecache
from torch._inductor.runtime import compile_tasks

def load():
    codecache.PyCodeCache.cache_clear()
    return codecache._load_triton_kernel_from_source("double", source)

sent, _ = compile_tasks._worker_compile_triton(load, {}, {"use_static_cuda_launcher": False})
tuner = pickle.loads(pickle.dumps(sent))
tuner.restore_after_unpickle(None)
tuner.precompile(reload_kernel=load)
tuner.bench = lambda launcher, *args: -launcher.config.kwargs["BLOCK"]
arguments = ExchangeArray(1000), ExchangeArray(1000), 1000
tuner.run(*arguments, stream=0)
undo()
tuner.run(*arguments, stream=0)
"""


def write_module(bundle, name, folder):
    """The module that Inductor wrote for a kernel, of which a bundle keeps only the function."""
    (kernel,) = (each for each in read_bundle(bundle).kernels if each.name == name)
    files = (text for stage, text in kernel.variants[0].stages.items() if stage.startswith("file:"))
    (source,) = (text for text in files if f"def {name}".encode() in text)
    imports = (
        b"import triton, triton.language as tl; from torch._inductor.runtime import triton_heuristics, triton_helpers; "
        b"from torch._inductor.runtime.hints import *; "
        b"from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math"
    )
    (folder / f"{name}.py").write_bytes(imports + source)
    return kernel.id, folder / f"{name}.py"


@pytest.fixture
def environment(drivers, tmp_path):
    caches = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    return drivers.environment("sm_90", log=tmp_path / "log") | caches


# Asks for kernels as Inductor's wrapper does: from the bundle, with a miss, and then from Inductor itself.
SERVED = """
import os, pathlib, sys
import pytest, torch
from recording import stock_jit
from recording.arrays import ExchangeArray as Array
stock_jit.install()
torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = torch.cuda.synchronize = lambda device: 0
import drydock

finders, installation = list(sys.meta_path), drydock.install(sys.argv[1], strict=True)
(ours,) = set(sys.meta_path) - set(finders)
assert "torch._inductor.async_compile" not in sys.modules
from torch._inductor import async_compile, codecache, config
config.compile_threads, config.use_static_cuda_launcher = 1, False
arguments = Array(1000), Array(1000)

def launch(name, *sizes, edit=("", "")):
    codecache.PyCodeCache.cache_clear()
    tuner = async_compile.AsyncCompile().triton(name, pathlib.Path(f"{name}.py").read_text().replace(*edit))
    tuner.bench = lambda launcher, *args: launcher.config.kwargs.get("BLOCK", 0)
    tuner.run(*arguments, *sizes, stream=0x7770)

def launch_both():
    launch("double", 1000)
    launch("triton_poi_fused_sin_0", 8)

launch_both()
launch("triton_poi_fused_sin_0", 8, edit=("{'x': 8}", "{'x': 4096}"))  # the bundle has none of these configs
for edit in (
    ("tl_math.sin", "tl_math.cos"),
    ("xnumel = 8", "xnumel = 7"),
    ("'*fp32'", "'*fp64'"),
    ("'xnumel': 'i32'", "'xnumel': 'i64'"),
    ("(0,): [['tt.divisibility', 16]], ", ""),
    ("'assert_indirect_indexing': True", "'assert_indirect_indexing': False"),
):
    with pytest.raises(drydock.DrydockError, match="sin_0: the bundle lacks this kernel of Inductor's"):
        launch("triton_poi_fused_sin_0", 8, edit=edit)
assert not list(pathlib.Path().rglob("*.cubin"))
installation.undo()
assert ours not in sys.meta_path
launch_both()
"""


def test_install_gives_inductor_the_bundles_kernels(build, environment, tmp_path):
    for name in ("double", "triton_poi_fused_sin_0"):
        write_module(build[0], name, tmp_path)
    harness.python(SERVED, build[0], env=environment, cwd=tmp_path)
    double, sin, borrowed, *compiled = recording.read_launches(tmp_path / "log")
    assert [double, sin] == compiled and borrowed == sin and (double.grid, double.stream) == ((16, 1, 1), 0x7770)


def test_the_choices_that_a_gpu_would_time_are_kept(build):
    (choice,) = (outcome["choice"] for outcome in read_bundle(build[0]).outcomes.values())
    assert choice.startswith("triton_mm_ ") and "BLOCK_M=" in choice


def test_watched_launches_equal_those_from_the_bundle(build, environment, tmp_path):
    harness.python(WATCHED, build[0], *write_module(build[0], "double", tmp_path), env=environment)
    chosen, ours, other, our_other, unwatched = recording.read_launches(tmp_path / "log")
    assert (chosen.grid, other.grid) == ((8, 1, 1), (16, 1, 1))
    for launch, same in ((chosen, ours), (other, our_other), (chosen, unwatched)):
        assert (launch.grid, launch.block, launch.parameters) == (same.grid, same.block, same.parameters)
        assert launch.text_hash == same.text_hash


def test_the_watch_says_that_it_cannot_follow_an_older_torch():
    done = harness.python("""
        import sys, types
        from drydock.capture.inductor.launches import watch_inductor

        class Tuner:
            def run(self, *args, grid, stream):
                print(*args, grid, stream)

        sys.modules["torch"] = types.SimpleNamespace(__version__="2.6.0")
        sys.modules["torch._inductor.runtime.triton_heuristics"] = types.SimpleNamespace(CachingAutotuner=Tuner)
        watch_inductor(sys.exit)
        for _ in range(2):
            Tuner().run(1, grid=2, stream=3)
    """)
    assert done.stdout == "1 2 3\n" * 2
    assert done.stderr.count("this is torch 2.6, so Inductor's kernels run but are neither recorded nor compared") == 1
