"""What a script uses of Triton beside its launches. `tests/releases/test_probing.py` holds more against the JIT."""

import pytest
from support import harness
from support.builds import build, ptxas_in, script_in

from drydock import DrydockError

pytestmark = pytest.mark.lengthy

PUT = """
@triton.jit
def put(x, N: tl.constexpr):
    tl.static_assert(N > 0, "no elements")
    tl.store(x + tl.arange(0, N), N)
"""


@pytest.fixture(autouse=True)
def with_tests_on_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", harness.with_tests_on_path()["PYTHONPATH"])


def sizes(built):
    return [variant.guards[1].value.plain for variant in built.kernels[0].variants]


def test_a_script_that_catches_nothing_ends_before_anything_has_compiled(tmp_path, own_cache, monkeypatch):
    waiting = f"""has put && {{ timeout 30 sh -c 'until [ -e {tmp_path}/ended ]; do sleep 0.05; done' || exit 1; }}"""
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas_in(tmp_path, waiting))
    text = f"""
try:
    with open("{tmp_path}/begun", "w"):
        put.warmup(x, 1, grid=(1,))[1, 1, 1](x, 1)
        put[(1,)](x, 2)
except KeyError:
    pass
os.mkdir("{tmp_path}/ended")
"""
    assert sizes(build(script_in(tmp_path, PUT + text))) == [1, 2]


def test_a_call_whose_error_is_caught_once_still_fails_the_build_where_it_is_not(tmp_path):
    text = "try: put[(1,)](x, 0)\nexcept Exception: put[(1,)](x, 1)\n"
    built = build(script_in(tmp_path, PUT + text))
    assert sizes(built) == [1] and "the script catches this, so put lacks the call: static assertion" in built.notes
    with pytest.raises(DrydockError, match=r"script.py:\d+:\d+: error: static assertion failed: no elements"):
        build(script_in(tmp_path, PUT + text + "put[(1,)](x, 0)"))


def test_a_compile_hook_runs_once_for_each_new_call_and_may_stop_it(tmp_path):
    text = """
seen = []
triton.knobs.runtime.jit_cache_hook = lambda compile, **_: seen.append(compile["constants"][1,]) or seen[-1] == 4
assert [put[(1,)](x, size) is None for size in (1, 2, 1, 4)] == [False, False, False, True] and seen == [1, 2, 4]
"""
    assert sizes(build(script_in(tmp_path, PUT + text))) == [1, 2]


def test_a_kernel_whose_file_is_gone_keeps_its_source_and_not_its_folder(tmp_path):
    text = f"""
import pathlib, runpy, tempfile
with tempfile.TemporaryDirectory() as folder:
    (path := pathlib.Path(folder, "made.py")).write_text({"import triton, triton.language as tl" + PUT!r})
    made = runpy.run_path(str(path))["put"]
made[(1,)](x, 2)
"""
    first, second = (build(script_in(tmp_path, text)) for _ in range(2))
    assert first.data == second.data
    assert b"tl.store(x" in first.kernels[0].variants[0].stages["file:/drydock/made.py"]


def test_proton_and_cublas_do_nothing(tmp_path):
    text = f"""
import triton.profiler as proton
from triton._C.libtriton import nvidia
nvidia.cublas.CublasLt(x).matmul(x, x, x)
session = proton.start("{tmp_path}/profile", hook="triton")
proton.deactivate(session)
proton.activate(session)
with proton.scope("put", {{"bytes": 8}}):
    put[(1,)](x, 2)
proton.finalize()
import triton.profiler.viewer as viewer
viewer.print_tree(*viewer.parse(["time/ms"], "{tmp_path}/profile.hatchet"))
"""
    assert sizes(build(script_in(tmp_path, PUT + text))) == [2] and not list(tmp_path.glob("profile*"))


def test_aot_inductor_is_refused_at_its_line(tmp_path):
    text = """
        import torch
        program = torch.export.export(torch.nn.ReLU(), (torch.ones(4, device="cuda"),))
        torch._inductor.aoti_compile_and_package(program, package_path="model.pt2")
    """
    with pytest.raises(DrydockError, match=r"script.py:3: error: AOTInductor cannot run in a build"):
        build(harness.write(tmp_path / "script.py", text))
