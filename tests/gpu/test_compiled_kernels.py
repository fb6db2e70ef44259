"""Under `drydock run --strict`, compiled kernels can be used as the JIT's, and `torch.compile` compiles none."""

import os
import sys

import pytest
from support import harness

pytestmark = pytest.mark.gpu

PROGRAMS = harness.TESTS / "gpu/programs"


@pytest.fixture
def serve(tmp_path):
    def run(*arguments):
        caches = {name: str(tmp_path / "cache") for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")}
        done = harness.drydock("run", "--strict", *arguments, env=os.environ | caches | {"CC": "/bin/false"})
        assert not list(tmp_path.rglob("*.cubin"))
        return done.stdout

    return run


def test_handles_launch_and_proton_names_them(bundle, serve, tmp_path):
    served = serve(bundle("handles"), PROGRAMS / "handles.py", "--", tmp_path)
    assert served.startswith("[31.0]\nout of resource") and served.endswith("0\n[127.0] True\n")
    assert served == harness.run([sys.executable, PROGRAMS / "handles.py", tmp_path]).stdout


@pytest.mark.parametrize("case", ["training", "dynamic", "own_kernel", "products"])
def test_inductors_kernels_are_served(bundle, serve, case):
    assert serve(bundle("compiled"), PROGRAMS / "compiled.py", "--", case) == f"{case} is right\n"


def test_what_max_autotune_chose_on_the_gpu_is_served(gpu, serve, tmp_path_factory):
    bundle, script = tmp_path_factory.mktemp("real") / "products.dock", PROGRAMS / "compiled.py"
    harness.drydock("build", script, "--on-gpu", "--exact-only", "-o", bundle, "--", "products")
    assert serve(bundle, script, "--", "products") == "products is right\n"
