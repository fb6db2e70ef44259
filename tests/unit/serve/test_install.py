"""`drydock.install` and `drydock run`."""

import signal

import pytest
from support import harness
from unit.serve.conftest import LIBRARY


def test_a_script_is_served_with_no_compile_no_autotuning_and_no_c_compiler(host, first_configs):
    done = host.drydock("run", "--strict", first_configs, LIBRARY)
    assert (done.stdout, done.stderr) == ("2\n", "")  # as after timing, the output is reset once for each key
    assert [(launch.symbol, launch.grid[0], launch.block[0]) for launch in host.launches] == [
        ("scale", 8, 128),
        ("count", 4, 64),
        ("count", 128, 64),
        ("fill", 4, 128),
        ("fill", 32, 128),
    ]
    assert not host.cache.exists() and not host.misses.exists()


def test_a_served_launch_is_the_jits_and_undo_gives_the_jit_back(host, first_configs):
    host.python(
        """
        import os, triton
        x, stock = Array(1024), triton.JITFunction.run
        with drydock.install(BUNDLE, strict=True):
            assert triton.runtime.driver.active.get_current_target().arch == 90
            scale[(8,)](x, 1024, 128)
        assert triton.JITFunction.run is stock and not os.path.exists(os.environ["TRITON_CACHE_DIR"])
        scale[(8,)](x, 1024, 128)
        """,
        first_configs,
        compiler=True,
    )
    served, jitted = host.launches
    assert served == jitted


def test_a_changed_kernel_never_gets_the_old_binary(host, first_configs):
    host.python(
        """
        import triton.language as tl
        drydock.install(BUNDLE, strict=True)
        def launch():
            scale[(8,)](Array(1024), 1024, 128)
        def is_refused():
            with pytest.raises(drydock.DrydockError, match="scale: its source or a global .* has changed"):
                launch()
        launch()
        library.GAIN = tl.constexpr(3)
        is_refused()
        library.GAIN = tl.constexpr(2)
        launch()
        amplify._unsafe_update_src(amplify.src.replace("*", "+"))
        is_refused()
        """,
        first_configs,
    )
    assert len(host.launches) == 2


def test_only_configs_that_the_code_still_has_and_that_this_call_allows_are_served(host, first_configs):
    host.python(
        """
        import triton
        drydock.install(BUNDLE, strict=True)
        fill[blocks](Array(1), 512)  # unseen, and both configs are allowed
        fill[blocks](Array(1), 272)  # not a multiple of 256, for which only EVEN=True was built
        assert events[-2:] == [(272, 16)] * 2  # the pre_hook, then the grid
        with pytest.raises(drydock.DrydockError, match="argument EVEN is False"):
            fill[blocks](Array(1), 100)
        count.configs = [triton.Config({"BLOCK": 512})]
        with pytest.raises(drydock.DrydockError, match="argument BLOCK is 512"):
            count[blocks](Total(1, "int32"), 256)
        """,
        first_configs,
    )
    assert [launch.grid[0] for launch in host.launches] == [2, 17]


def test_a_miss_falls_back_to_the_jit_and_is_logged_once(host, first_configs):
    done = host.python(
        """
        drydock.install(BUNDLE)
        for _ in range(2):
            scale[(8,)](Array(1024, "float16"), 1024, 128)
        count[blocks](Total(1, "int64"), 256)
        assert scale[(8,)](Array(1024), 1024, 128).metadata.num_warps == 4
        """,
        first_configs,
        compiler=True,
    )
    assert [launch.symbol for launch in host.launches] == ["scale"] * 2 + ["count"] * 4 + ["scale"]
    assert [line.partition(" falling back to the JIT. ")[2] for line in done.stderr.splitlines()] == [
        "scale: argument x is *fp16, but the bundle has *fp32. Pass that, or build with such a call.",
        "count: argument total is *i64, but the bundle has *i32. Pass that, or build with such a call.",
    ]
    assert len(host.misses.read_text().splitlines()) == 2


def test_a_kernel_that_has_been_served_is_still_watched(host, first_configs):
    """From its second launch, the extension serves it without Python."""
    done = host.python(
        """
        from concurrent.futures import ThreadPoolExecutor
        drydock.install(BUNDLE)
        def launch(dtype="int32"):
            return count.fn[(4,)](Total(1, dtype), n=256, BLOCK=64, num_warps=2)
        launch()
        assert launch().metadata.num_warps == 2
        launch("int64")
        count.fn.add_pre_run_hook(lambda *args, **kwargs: events.append(kwargs["BLOCK"]))
        launch()
        assert events == [64]

        # While the JIT takes one thread's miss, another thread's launch still gets its hook.
        others = []
        def grid(meta):
            with ThreadPoolExecutor() as other:
                others.append(other.submit(launch).result())
            return (4,)
        count.fn[grid](Total(1, "int64"), n=256, BLOCK=64, num_warps=2)
        assert others and events == [64] * (2 + len(others))
        count.fn.pre_run_hooks.clear()

        count[blocks](Total(1, "int32"), 256)
        count.best_config.kwargs["BLOCK"] = 512
        count[blocks](Total(1, "int32"), 256)
        assert count.best_config.kwargs["BLOCK"] == events[-1][1] != 64

        count.fn._unsafe_update_src(count.fn.src.replace("+ n", "- n"))
        launch()
        """,
        first_configs,
        compiler=True,
    )
    reasons = [line.partition(" falling back to the JIT. count: ")[2] for line in done.stderr.splitlines()]
    assert reasons[0] == "argument total is *i64, but the bundle has *i32. Pass that, or build with such a call."
    assert reasons[-1] == (
        f"its source or a global that it uses has changed since {first_configs} was built. Build the bundle again."
    )
    assert [launch.grid[0] for launch in host.launches[:5]] == [4] * 5


def test_run_passes_on_the_scripts_arguments_status_and_traceback(host, first_configs, tmp_path):
    script = harness.write(tmp_path / "script.py", "import sys\nsys.exit(int(sys.argv[2]))")
    host.drydock("run", first_configs, script, "--", "--status", "7", status=7)
    errors = host.drydock("run", first_configs, script, status=1).stderr
    assert "IndexError" in errors and "drydock" not in errors and "runpy" not in errors


def test_a_thread_that_outlives_the_scripts_body_still_has_its_module(host, first_configs, tmp_path):
    script = """
        import pickle, sys, threading
        class Own: pass
        def late():
            threading.main_thread().join()
            print(type(pickle.loads(pickle.dumps(Own()))).__name__, sys.argv[0])
        threading.Thread(target=late).start()
    """
    harness.write(tmp_path / "script.py", script)
    done = harness.drydock("run", first_configs, "script.py", cwd=tmp_path, env=host.environment())
    assert done.stdout == "Own script.py\n"


@pytest.mark.parametrize(
    ("command", "number"), [("run", signal.SIGTERM), ("verify", signal.SIGHUP), ("tune", signal.SIGTERM)]
)
@pytest.mark.lengthy
def test_a_signal_ends_a_threaded_script_as_under_python(host, first_configs, tmp_path, command, number):
    script = f"""
        import os, threading
        threading.Thread(target=threading.Event().wait, args=[30]).start()
        os.kill(os.getpid(), {number:d})
    """
    host.drydock(command, first_configs, harness.write(tmp_path / "script.py", script), status=-number)


def test_a_script_has_ended_only_once_its_threads_have(tmp_path):
    """`verify` and `tune` give Triton its launch back at that point."""
    script = """
        import sys, threading
        threading.Thread(target=lambda: (threading.main_thread().join(), print("launched", flush=True))).start()
        sys.exit(0)
    """
    code = """
        import pathlib, sys
        from drydock.serve.scripts import run_script
        print("ended with", run_script(pathlib.Path(sys.argv[1]), []), flush=True)
    """
    assert harness.python(code, harness.write(tmp_path / "script.py", script)).stdout == "launched\nended with 0\n"
