"""`install` does what the stock JIT does, or misses before anything has happened."""

import re
import textwrap
from pathlib import Path

import pytest
import recording
from support import harness
from support.builds import script_in

from drydock.bundle import read_bundle

TWINS = Path(__file__).with_name("twins.py")
QUICK_CC = "support/releases/quick-cc"
PRELUDE = """
import sys
import pytest
from recording import stock_jit
driver = stock_jit.install()
import drydock
from unit.serve.twins import *
BUNDLE, x = sys.argv[1], Array(1024)
"""


@pytest.fixture
def run(host, built, shared_folder):
    """The tests share what the JIT compiles."""

    def with_jit(code, *flags, devices="sm_90", **variables):
        host.log.unlink(missing_ok=True)
        environment = host.environment(compiler=True, devices=devices)
        environment |= {"TRITON_CACHE_DIR": str(shared_folder / "twins"), "CC": str(harness.TESTS / QUICK_CC)}
        bundle = built(TWINS, "--target", "sm_90", "--exact-only", "--configs", "all", *flags)
        return harness.python(PRELUDE + textwrap.dedent(code), bundle, env=environment | variables)

    return with_jit


@pytest.mark.parametrize(
    "arguments", ["range(220), 1, with_misses=False", pytest.param("range(300), 4, True", marks=pytest.mark.lengthy)]
)
def test_generated_calls_edits_and_settings(run, arguments):
    run(f"from unit.serve.differential import compare; compare(BUNDLE, {arguments})")


@pytest.mark.lengthy
def test_an_error_of_ours_goes_on_in_the_jit_and_nothing_happens_twice(run, host):
    done = run(
        """
        from unittest import mock
        from drydock.serve.lookup import Lookup
        scale.add_pre_run_hook(lambda *args, **kwargs: events.append("hook"))
        def launch():
            scale[lambda meta: events.append("grid") or (7,)](x, 64)
            fill[lambda meta: events.append("grid") or (8,)](x, 64, 64, num_warps=2)
        broken = mock.patch.object(Lookup, "find", side_effect=RecursionError("deep"))
        with drydock.install(BUNDLE):
            with broken:
                launch()
            launch()
            for nth in (1, 3):  # the JIT's own launch comes between
                driver.fail("cuLaunchKernelEx", code=1, nth=nth)
            launch()
        assert events == ["hook", "grid", "grid"] * 3
        with drydock.install(BUNDLE, strict=True), broken:
            with pytest.raises(drydock.DrydockError, match="scale: RecursionError: deep"):
                launch()
        """
    )
    assert [launch.grid[0] for launch in host.launches] == [7, 8] * 3
    assert done.stderr.count("falling back to the JIT") == 4


@pytest.mark.lengthy
def test_a_launch_that_fails_once_it_is_queued_is_not_made_again(run, host):
    run(
        """
        from concurrent.futures import ThreadPoolExecutor
        drydock.install(BUNDLE)
        scale[(1,)](x, 64)
        driver.fail("cuCtxPopCurrent_v2", code=201)
        with ThreadPoolExecutor() as new_thread, pytest.raises(drydock.DrydockError):
            new_thread.submit(scale[(2,)], x, 64).result()
        """
    )
    assert [launch.grid[0] for launch in host.launches] == [1, 2]


@pytest.mark.lengthy
def test_a_module_that_may_have_been_set_up_stays_in_use(run):
    run(
        """
        drydock.install(BUNDLE)
        def modules_loaded_by(call):
            before = driver.live("modules")
            call()
            return driver.live("modules") - before
        handle = scale.warmup(x, 64, grid=(1,))
        handle._init_handles()
        assert handle.module and not modules_loaded_by(lambda: scale[(1,)](x, 64))
        with pytest.raises(drydock.DrydockError, match="the caller may have set up its module"):
            handle[1, 1, 1](x, 17, 32)
        triton.knobs.runtime.jit_post_compile_hook = lambda **kwargs: None
        assert modules_loaded_by(lambda: wide[(1,)](x, 64, num_warps=2)) == 1
        triton.knobs.runtime.jit_post_compile_hook = None
        assert not modules_loaded_by(lambda: wide[(1,)](x, 64, num_warps=2))

        handle = fill[(1,)](x, 64, 64, num_warps=2)
        assert modules_loaded_by(lambda: handle[1, 1, 1](x, 17, 64, True)) == 1  # a miss, which the JIT takes
        handle = fill.warmup(x, 64, 32, num_warps=1, grid=(1,))
        fill._unsafe_update_src(fill.src.replace("1.0", "2.0"))
        assert "1.000000e+00" in handle.asm["ttir"] and modules_loaded_by(lambda: handle[1, 1, 1](x, 64, 32, True)) == 1
        with pytest.raises(drydock.DrydockError, match="has changed since this kernel was served"):
            handle[1, 1, 1](x, 17, 32, True)
        """
    )


# Stands in for the tensors' values and for the profiler's native half, which need a GPU.
HANDLES_HOST = """
import pathlib, runpy, sys, torch
from types import SimpleNamespace
from unittest import mock
from recording import stock_jit
from recording.arrays import ExchangeArray
stock_jit.install()
import drydock
from triton._C import libproton

class Array(ExchangeArray):
    unique = __getitem__ = lambda *_: torch.tensor(0)
torch.zeros = torch.ones = lambda size, device, dtype=torch.float32: Array(size, str(dtype).removeprefix("torch."))
torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0)
proton = libproton.proton = mock.Mock()
proton.finalize_all = lambda _: pathlib.Path("profile.hatchet").write_text(str(proton.enter_op.call_args_list))
program, *bundles = sys.argv[1:]
for bundle in bundles:
    drydock.install(bundle, strict=True)
sys.argv[1:] = ["."]
runpy.run_path(program, run_name="__main__")
"""


@pytest.mark.lengthy
def test_the_gpus_program_of_handles_launches_as_under_the_jit(host, built, tmp_path):
    program = harness.TESTS / "gpu/programs/handles.py"

    def run(*bundles, **variables):
        host.log.unlink(missing_ok=True)
        done = harness.python(HANDLES_HOST, program, *bundles, env=host.environment() | variables, cwd=tmp_path)
        return done.stdout.splitlines(), host.launches

    printed, launches = run(built(program, "--exact-only", "--strip"))
    assert printed[1].startswith("out of resource") and printed[3:] == ["0", "0 True"] and not host.cache.exists()
    assert [launch.symbol for launch in launches] == ["add"] * 5 + ["square"] + ["add"] * 2
    jit_printed, jit_launches = run(CC=str(harness.TESTS / QUICK_CC))
    assert launches == jit_launches and printed[1] == jit_printed[1]


@pytest.mark.lengthy
def test_tensors_of_another_device_are_the_jits_to_launch(run):
    run(
        """
        drydock.install(BUNDLE, strict=True)
        with pytest.raises(drydock.DrydockError, match="on device 1, and the JIT launches on the current one, 0"):
            scale[(1,)](Array(64, device=1), 64)
        driver.use_device(1)
        scale[(1,)](Array(64, device=1), 64)
        """,
        devices="sm_90,sm_90",
    )


@pytest.mark.lengthy
def test_a_stored_winner_runs_and_an_untimed_choice_is_not_kept(run, host, tmp_path):
    run(
        """
        class Own(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                return super().run(*args, **kwargs)
        def launch(n):
            times, configs = iter([2.0, 1.0]), [triton.Config({"BLOCK": b}, num_warps=b // 32) for b in (64, 32)]
            timer = lambda launch, quantiles: [next(times)] * 3
            tuner = Own(fill, fill.arg_names, configs, ["n"], None, None, do_bench=timer, cache_results=True)
            tuner[lambda meta: (meta["BLOCK"],)](x, n)
            return tuner
        launch(64)
        with drydock.install(BUNDLE, strict=True):
            launch(64)
            untimed = launch(128)
            assert list(untimed.cache.values()) == [untimed.best_config] and not hasattr(untimed, "configs_timings")
        assert not untimed.cache
        launch(128)
        """,
        TRITON_CACHE_DIR=str(tmp_path / "stored"),
    )
    assert [launch.grid[0] for launch in host.launches] == [32, 32, 64, 32]


@pytest.mark.lengthy
def test_a_pre_hook_that_shapes_a_descriptor_runs_once(run, host):
    run(
        """
        drydock.install(BUNDLE, strict=True)
        clear.configs.reverse()
        clear[(1,)](descriptor())
        assert events == [("set_block", 8)]
        """,
        "--",
        "descriptors",
    )
    assert recording.TensorMap.decode(host.launches[0].parameters[0]).box == (32, 8)


@pytest.mark.lengthy
def test_an_interpreted_kernel_is_left_alone(run):
    run(
        """
        from unittest import mock
        drydock.install(BUNDLE, strict=True)
        with mock.patch.object(type(fill), "run") as interpret:
            tuned[(1,)](x, 64)
        assert interpret.call_count == 1
        """,
        TRITON_INTERPRET="1",
    )


@pytest.mark.lengthy
def test_a_build_keeps_restored_winners_and_says_who_gets_made_up_timings(tmp_path, own_cache):
    text = f"""
        os.environ["TRITON_CACHE_DIR"] = {str(tmp_path / "own")!r}
        @triton.autotune([triton.Config({{"B": b}}) for b in (1, 2)], key=["n"], cache_results=True)
        @triton.jit
        def put(x, n, B: tl.constexpr):
            tl.store(x, B)
        put.cache[16, "torch.int32"] = triton.Config({{"B": 3}})
        put[(1,)](x, 16)
        put[(1,)](x, 32)
        put.configs_timings
        triton.testing.do_bench(lambda: None)
    """
    script = script_in(tmp_path, text)
    done = harness.drydock("build", script, "--target", "90", "--exact-only", "--configs", "all", cwd=tmp_path)
    assert [variant.guards[2].value.plain for variant in read_bundle(tmp_path / "script.dock").kernels[0].variants] == [
        3,
        1,
        2,
    ]
    lines = script.read_text().splitlines()
    warned = [lines[int(number) - 1] for number in re.findall(r":(\d+): warning: nothing can be timed", done.stderr)]
    assert warned == ["put.configs_timings", "triton.testing.do_bench(lambda: None)"]
    assert not list(tmp_path.rglob("*.autotune.json"))
