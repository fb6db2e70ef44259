"""`drydock run` and the plugin, in the processes that a script or an engine starts."""

import json
import os

import pytest
from support import harness
from unit.serve.conftest import LIBRARY

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

SUBPROCESSES = harness.SCRIPTS / "subprocesses.py"


@pytest.fixture
def ways(built):
    return built(SUBPROCESSES, "--exact-only")


def test_every_kind_of_process_is_served(host, ways, tmp_path):
    done = host.drydock("run", "--strict", ways, SUBPROCESSES)
    assert {launch.grid[0] for launch in host.launches} == set(range(1, 13))
    assert not host.cache.exists() and not done.stderr


def test_a_subprocess_that_misses_raises_and_logs_in_the_one_file(host, ways, tmp_path):
    text = f"""
        import os, subprocess, sys
        os.environ["PYTHONPATH"] = {str(harness.TESTS)!r}
        os.mkdir("inner"), os.chdir("inner")
        assert os.system(f"{{sys.executable}} {SUBPROCESSES} 99")
        words = [sys.executable, "{SUBPROCESSES}", "99"]
        assert os.waitpid(os.posix_spawnp(words[0], words, {{**os.environ, "DRYDOCK_MISSES": ""}}), 0)[1]
        subprocess.run([sys.executable, "-I", "-c", "pass"])
        subprocess.run([sys.executable, "-I", "{SUBPROCESSES}", "-c", "settings"])
    """
    script, environment = harness.write(tmp_path / "script.py", text), host.environment() | {"DRYDOCK_MISSES": "misses"}
    bundle = os.path.relpath(ways, tmp_path)
    done = harness.drydock("run", "--strict", bundle, script, env=environment, cwd=tmp_path, status=1)
    assert "Strict serving does not fall back" in done.stderr
    assert "warning: `drydock run` cannot reach" in done.stderr and "RuntimeError: `drydock run` cannot" in done.stderr
    assert [json.loads(line)["kernel"] for line in host.misses.read_text().splitlines()] == ["put"]


def test_strict_holds_for_a_bundle_that_a_library_installs_without_it(host, first_configs, ways, tmp_path):
    text = f"""
        import drydock, pytest, runpy, subprocess, sys
        drydock.install({str(ways)!r})
        launch = runpy.run_path({str(SUBPROCESSES)!r})["launch"]
        launch(1)
        with pytest.raises(drydock.DrydockError, match="Strict serving"):
            launch(99)
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    host.drydock("run", "--strict", first_configs, harness.write(tmp_path / "script.py", text))
    assert len(host.launches) == 2 and not host.cache.exists()


def test_a_subprocess_that_cannot_install_never_compiles_under_strict(host, ways, tmp_path):
    text = f"""
        import runpy, sys
        sys.modules["drydock"] = None
        runpy.run_path({str(SUBPROCESSES)!r})["launch"](1)
    """
    child = harness.write(tmp_path / "child.py", text)
    script = harness.write(tmp_path / "s.py", f"import os, sys; os.execv(sys.executable, [sys.executable, '{child}'])")
    done = host.drydock("run", "--strict", ways, script, status=1)
    assert "leaves out the launches" in done.stderr and "Install Drydock there" in done.stderr


@pytest.mark.parametrize("group", ["vllm.general_plugins", "sglang.srt.plugins"])
def test_the_plugin_is_idle_without_a_bundle(group):
    code = f"""
        import sys
        from importlib.metadata import entry_points
        entry_points(group="{group}")["drydock"].load()()
        assert not {{"triton", "torch", "drydock.serve.install"}} & sys.modules.keys()
    """
    harness.python(code)


def test_the_plugin_installs_each_bundle_once_and_starts_no_driver(host, first_configs, ways):
    code = f"""
        import os, runpy, triton
        from drydock.serve.processes.plugin import register
        for _ in range(2):
            register()
        assert "libcuda" not in open("/proc/self/maps").read()
        runpy.run_path({str(LIBRARY)!r}, run_name="__main__")
        launch = runpy.run_path({str(SUBPROCESSES)!r})["launch"]
        launch(1), launch(99)
    """
    variables = {"DRYDOCK_BUNDLE": f"{first_configs}:{ways}", "DRYDOCK_STRICT": "1"}
    done = harness.python(code, env=host.environment() | variables, status=1)
    assert len(host.launches) == 6 and "put: " in done.stderr and "Strict serving" in done.stderr


IN_WORKERS = """
import multiprocessing, sys
from recording import stock_jit
from unit.serve import library

def work(n):
    stock_jit.install()
    library.count[library.blocks](library.Total(1, "int32"), n)

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(work, [256])
    multiprocessing.get_context("spawn").Process(target=work, args=(8192,)).start()  # Python waits for it at exit
"""


def test_tuning_takes_the_winners_of_workers(host, all_configs, tmp_path):
    script, tuned = harness.write(tmp_path / "script.py", IN_WORKERS), tmp_path / "tuned.dock"
    output = host.drydock("tune", all_configs, script, "-o", tuned).stdout
    assert {("n=256", "BLOCK=32"), ("n=8192", "BLOCK=128")} <= {tuple(row.split()[1:3]) for row in output.splitlines()}
    (count,) = [kernel for kernel in read_bundle(tuned).kernels if kernel.name == "count"]
    assert {variant.guards[-1].value.plain for variant in count.variants if variant.config.wins} == {32, 128}


def test_a_miss_in_a_worker_fails_verification(host, ways, tmp_path):
    text = f"""
        import multiprocessing, runpy, torch
        del torch.cuda.get_device_properties
        launch = runpy.run_path({str(SUBPROCESSES)!r})["launch"]
        multiprocessing.get_context("fork").Process(target=launch, args=(99,)).start()
    """
    done = host.drydock("verify", ways, harness.write(tmp_path / "script.py", text), status=1, compiler=True)
    assert "failed verification:\nput: " in done.stderr and "status" not in done.stderr
