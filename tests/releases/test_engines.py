"""vLLM and SGLang themselves: their plugin loaders, and kernels that they choose by asking for the GPU."""

import hashlib
import os
import shutil
import sys
import sysconfig

import pytest
import recording
import uv
from support import harness
from unit.serve.conftest import LIBRARY

from drydock.bundle import read_bundle

pytestmark = [pytest.mark.releases, pytest.mark.matrix]

REQUIREMENTS = harness.DATA / "engines" / "requirements.txt"
LOADERS = {
    "vllm": "from vllm.plugins import load_general_plugins as load",
    "sglang": "from sglang.srt.plugins import load_plugins as load",
}


@pytest.fixture(scope="module")
def engines():
    """The environment of a process that has them. They use the tests' torch and Triton."""
    name = f"{hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:8]}-{sysconfig.get_config_var('SOABI')}"
    folder = harness.ROOT / "build" / "engines" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with harness.locked(folder):
        if not folder.exists():
            shutil.rmtree(draft := folder.with_name("draft"), ignore_errors=True)
            flags = ["--quiet", "--no-deps", "--python", sys.executable, "--target", draft, "-r", REQUIREMENTS]
            harness.run([uv.find_uv_bin(), "pip", "install", *flags], cwd=folder.anchor, timeout=1800)
            draft.rename(folder)
    return {"PYTHONPATH": str(folder), "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}


@pytest.mark.parametrize("engine", LOADERS)
def test_an_engines_loader_installs_the_bundle_that_is_named(engine, engines, built, drivers, tmp_path):
    """The engine is imported once, and the settings that serve nothing get a fork each."""
    code = f"""
        import os, runpy, sys, triton
        {LOADERS[engine]}
        stock, os.environ["DRYDOCK_STRICT"] = triton.JITFunction.run, "1"
        for bundle in ("", "missing.dock"):
            if not os.fork():
                os.environ["DRYDOCK_BUNDLE"] = bundle
                load()
                assert triton.JITFunction.run is stock and "drydock.serve.processes.plugin" in sys.modules
                os._exit(0)
            print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        os.environ["DRYDOCK_BUNDLE"] = sys.argv[1]
        load()
        runpy.run_path({str(LIBRARY)!r}, run_name="__main__")
    """
    own = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "HOME": str(tmp_path), "CC": "/bin/false"}
    environment = drivers.environment("sm_90", log=tmp_path / "log") | engines | own
    done = harness.python(code, built(LIBRARY), env=environment)
    assert [line for line in done.stdout.splitlines() if line.startswith("status")] == ["status 0", "status 1"]
    assert "DRYDOCK_BUNDLE names a bundle that cannot be installed" in done.stderr
    assert len(recording.read_launches(tmp_path / "log")) == 5 and not list(tmp_path.rglob("*.cubin"))


def test_vllm_builds_the_block_sizes_of_the_target(engines, tmp_path):
    script, bundle = REQUIREMENTS.with_name("vllm_kernels.py"), tmp_path / "vllm.dock"
    harness.drydock("build", script, "-o", bundle, "--target", "sm_90", "--exact-only", env=os.environ | engines)
    kernels = {kernel.name: kernel for kernel in read_bundle(bundle).kernels}
    assert kernels.keys() == {"_fwd_kernel", "fused_moe_kernel"}
    attention = kernels["_fwd_kernel"]
    guards = dict(zip((one.name for one in attention.arguments), attention.variants[0].guards, strict=True))
    assert guards["BLOCK_M"].value.plain == guards["BLOCK_N"].value.plain == 128  # and 64 where it finds no GPU
