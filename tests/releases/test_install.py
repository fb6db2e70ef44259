"""`install` against each release's own JIT: hooks, autotuning and options."""

import json

import pytest
from support import harness
from support.releases import matrix

from drydock.jobs.toolchain.fetch import find_toolchain
from drydock.schema.target import TARGETS

SCRIPT = """
    import triton
    import triton.language as tl
    from recording.arrays import ExchangeArray as Array

    events = []

    class Total(Array):
        def zero_(self):
            events.append("zeroed")

    @triton.jit
    def count(total, n, BLOCK: tl.constexpr):
        tl.atomic_add(total, tl.sum(tl.arange(0, BLOCK), 0) + n)

    def config(block):
        return triton.Config({"BLOCK": block}, num_warps=block // 32, pre_hook=lambda values: events.append(block))

    tuned = triton.autotune([config(32), config(64)], key=["n"], reset_to_zero=["total"])(count)
    x = Total(1, "int32")

    def main():
        for n in (16, 32, 16):
            tuned[lambda meta: events.append("grid") or (meta["BLOCK"],)](x, n)
        for key in tuned.cache:
            tuned.cache[key] = config(64)
        tuned[lambda meta: (meta["BLOCK"],)](x, 32)

    if __name__ == "__main__":
        main()
"""
HOST = """
    import contextlib, json, os, pathlib, sys
    from recording import read_launches, stock_jit
    stock_jit.install()
    import drydock, triton
    from script import *

    tuned._bench = lambda *args, **kwargs: [1.0] * 3
    if hasattr(count, "pre_run_hooks"):
        count.add_pre_run_hook(lambda *args, **kwargs: events.append(repr(sorted(kwargs))))
    runs = []
    def refusal(call):
        try:
            call()
        except drydock.DrydockError as error:
            return str(error)
    with drydock.install(sys.argv[1], strict=True):
        main()
        omitted = refusal(lambda: count[(1,)](x, 16, 32))
        knobs = getattr(triton, "knobs", None)
        hooks, name = (knobs.runtime, "jit_cache_hook") if knobs else (triton.JITFunction, "cache_hook")
        setattr(hooks, name, print)
        hooked = refusal(lambda: tuned[(1,)](x, 16))
        setattr(hooks, name, None)
    served, events[:] = list(events), []
    assert not list(pathlib.Path(os.environ["TRITON_CACHE_DIR"]).rglob("*.cubin"))
    tuned.cache.clear()
    main()
    launches = read_launches(pathlib.Path(os.environ["RECORDING_LOG"]))
    assert launches[:4] == launches[4:], launches
    print(json.dumps([served, events, [launch.grid[0] for launch in launches[:4]], omitted, hooked]))
"""


@pytest.mark.lengthy
@pytest.mark.parametrize("release", matrix.row(matrix.span()))
def test_install_does_as_the_jit(release, drivers, tmp_path):
    script = harness.write(tmp_path / "script.py", SCRIPT)
    matrix.build(script, release, "--exact-only", "--configs", "all")
    environment = find_toolchain(release, (), print).environment(TARGETS["sm_90"])
    environment = drivers.environment("sm_90", log=tmp_path / "log") | {
        "PYTHONPATH": environment.get("PYTHONPATH", ""),
        "TRITON_CACHE_DIR": str(tmp_path / "triton"),
        "CC": str(matrix.HERE / "quick-cc"),
    }
    done = harness.python(HOST, script.with_suffix(".dock"), env=environment, cwd=tmp_path)
    served, jitted, blocks, omitted, hooked = json.loads(done.stdout)
    assert served == jitted and served.count("zeroed") == 2 and blocks == [32, 32, 32, 64]
    assert "does not ask for num_" in omitted and "cache_hook is set" in hooked
