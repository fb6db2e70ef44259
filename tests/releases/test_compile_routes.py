"""Strict serving compiles nothing, by whatever route the code reaches Triton's compiler."""

import sys

import pytest
from support import harness
from support.releases import matrix

from drydock.jobs.toolchain.fetch import find_toolchain
from drydock.schema.target import TARGETS

pytestmark = pytest.mark.lengthy

SCRIPT = """
    import sys, triton, triton.language as tl
    from recording.arrays import ExchangeArray as Array

    @triton.jit
    def put(x, n, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), n)

    kernels, x = [put], Array(64, "int32")
    if triton.__version__ >= "3.5":
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl

        @gluon.jit
        def put_in_gluon(x, n, BLOCK: gl.constexpr):
            gl.store(x, n + BLOCK)

        kernels.append(put_in_gluon)

    if __name__ == "__main__":
        for kernel in kernels:
            kernel[(1,)](x, 16, 32)
"""
HOST = """
    import os, pathlib, sys
    from concurrent.futures import ThreadPoolExecutor
    import pytest
    from recording import stock_jit
    stock_jit.install()
    import drydock, triton
    from triton import compile as early_compile
    from script import kernels, x

    early_run, release = triton.JITFunction.run, triton.__version__
    refused = lambda words: pytest.raises(drydock.DrydockError, match=f"{words}.*Strict serving")
    count_compiled = lambda: len(list(pathlib.Path(os.environ["TRITON_CACHE_DIR"]).rglob("*.cubin")))

    def data_of(kernel, block):
        found, knobs = [], getattr(triton, "knobs", None)
        hooks, name = (knobs.runtime, "jit_cache_hook") if knobs else (triton.JITFunction, "cache_hook")
        setattr(hooks, name, lambda compile, **_: found.append(compile["specialization_data"]) or True)
        kernel.warmup(x, 16, block, grid=(1,))
        setattr(hooks, name, None)
        return found[0]

    for kernel in kernels:
        built, other = (data_of(kernel, block) if release >= "3" else None for block in (32, 64))
        with drydock.install(sys.argv[1], strict=True):
            with refused(f"{kernel.__name__}: Triton's compiler was called"):
                early_run(kernel, x, 16, 32, grid=(1,), warmup=False)
            if release < "3":
                continue
            handle = kernel.preload(built)
            handle[7, 1, 1](x, 16, *[32] * (release >= "3.3"))
            with refused("no variant"):
                kernel.preload(other)
            with refused("not served"):
                early_compile(handle.src)
            with refused("no variant"):
                triton.compile(handle.src, options={"num_warps": 2})
            if release >= "3.5":
                with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool):
                    assert kernel.preload(built).result().asm["cubin"] == handle.asm["cubin"]
                    with refused("no variant"):
                        kernel.preload(other)
    assert not count_compiled()
    if release >= "3":
        with drydock.install(sys.argv[1]):
            kernel.preload(built), kernel.preload(other)
        assert count_compiled() == 1
        kernel.warmup(x, 16, 32, grid=(1,))  # the JIT's cache has kept nothing of the bundle's
        assert count_compiled() == 2
"""


@pytest.fixture
def built_with(release, drivers, tmp_path):
    script = harness.write(tmp_path / "script.py", SCRIPT)
    matrix.build(script, release, "--exact-only")
    return script.with_suffix(".dock"), drivers.environment("sm_90", log=tmp_path / "log") | {
        "PYTHONPATH": find_toolchain(release, (), print).environment(TARGETS["sm_90"]).get("PYTHONPATH", ""),
        "TRITON_CACHE_DIR": str(tmp_path / "triton"),
        "CC": str(matrix.HERE / "quick-cc"),
    }


@pytest.mark.parametrize("release", matrix.row(matrix.span(), always=()))
def test_preload_is_served_and_no_other_route_compiles(release, built_with, tmp_path):
    bundle, environment = built_with
    done = harness.python(HOST, bundle, env=environment, cwd=tmp_path)
    assert done.stderr.count("falling back to the JIT") == (release >= "3")


CHILD = """
    import sys
    sys.path[:0] = sys.argv[1].split(":")
    from recording import stock_jit
    stock_jit.install()
    from script import put, x
    from triton.runtime.cache import get_cache_manager
    put[(1,)](x, 16, 32)
    print(type(get_cache_manager("00")).__name__)
"""


@pytest.mark.parametrize("release", matrix.row(matrix.span(), always=()))
def test_a_python_that_a_shell_script_hides_cannot_compile(release, built_with, tmp_path):
    bundle, environment = built_with
    harness.write(tmp_path / "child.py", CHILD)
    harness.write(tmp_path / "own.py", "from triton.runtime import cache\nclass Own(cache.FileCacheManager): ...")
    lines = (f'{sys.executable} {flag} child.py "$PWD:$PYTHONPATH" || echo refused\n' for flag in ("", "-I"))
    harness.write(tmp_path / "start.sh", "".join(lines))
    parent = harness.write(tmp_path / "parent.py", "import os; os.system('sh start.sh')")
    environment["TRITON_CACHE_MANAGER"] = "own:Own"
    done = harness.drydock("run", "--strict", bundle, parent, env=environment, cwd=tmp_path)
    assert done.stdout.split() == ["Own", "refused"], done.stderr
    assert "Start it without -I" in done.stderr and not list(tmp_path.rglob("*.cubin"))
