"""The manual's Python."""

import re
import shutil
import struct
import textwrap

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.shell import type_in
from support import harness

pytestmark = pytest.mark.lengthy

ARRAYS = """
import sys, drydock
from recording.arrays import ExchangeArray as Array
x, y, out = (Array(n := 2001) for _ in range(3))
"""
WEIGHTS = """
x, norm = Array((70, 512), "float16"), Array(512, "float16")
gate, up, down = (Array(shape, "float16") for shape in ((1408, 512), (1408, 512), (512, 1408)))
"""
# With TVM-FFI's own tensors, since the stand-in arrays cannot take over a result that a module made.
TVM_HOST = """
sys.modules["torch"] = None  # tvm_ffi would import it, which takes seconds
import ctypes, tvm_ffi
from recording import arrays
Array = lambda *layout: tvm_ffi.from_dlpack(arrays.DLPackArray(*layout))
assert not ctypes.CDLL(None).TVMFFIEnvSetDLPackManagedTensorAllocator(arrays._TABLE.allocate, 0, None)
"""
MLP = ["normalise", "project", "project", "swiglu", "project"]


@pytest.fixture
def launch(folder, drivers, log):
    """Run these pieces as one program, and give its launches."""

    def launch(*pieces):
        harness.python("\n".join(pieces), cwd=folder, env=drivers.environment(log=log))
        return recording.read_launches(log)

    return launch


@runs(call=("python", 'drydock.load("add.dock")'))
def test_a_launch(call, launch):
    (one,) = launch(ARRAYS, call.text, "assert not {'torch', 'triton'} & set(sys.modules)")
    assert (one.symbol, one.parameters[3]) == ("add", struct.pack("<i", 2001))


@runs(refusal=("python", "argument y is"), session=("python", ">>>"))
def test_what_a_call_is_told(refusal, session, launch):
    code = f"""
        import doctest, pytest
        kernels = drydock.load("add.dock")
        with pytest.raises(drydock.DrydockError) as refused:
            kernels.add[(2,)](x, Array(n, "float16"), out, n)
        assert str(refused.value) == {refusal.text.strip()!r}, refused.value
        test = doctest.DocTestParser().get_doctest({session.text!r}, globals(), "python.md", None, 0)
        assert doctest.DocTestRunner().run(test) == (0, 1)
    """
    assert launch(ARRAYS, textwrap.dedent(code)) == []


@runs(call=("python", "y = kernels.mlp("), replay=("python", "graph.replay"))
def test_a_function(call, replay, built, launch):
    load = f"kernels = drydock.load({str(built(harness.ROOT / 'examples/mlp/mlp.py'))!r})"
    refill = "x.copy_, next_batch = id, None"
    launches = launch(ARRAYS, WEIGHTS, load, call.text, refill, replay.text, "assert y is graph.result")
    assert [one.symbol for one in launches] == MLP * 2


@runs(export=("export", "--to tvm-ffi -o kernels"), kernel=("export", "load_module"), call=("export", "module.mlp"))
def test_tvm_ffi(export, kernel, call, everything, folder, launch):
    shutil.copy(everything, folder / "square.dock")
    type_in(export, folder)
    launches = launch(ARRAYS, TVM_HOST, kernel.text, WEIGHTS, call.text, "assert tuple(y.shape) == (70, 512)")
    assert [one.symbol for one in launches] == ["square_kernel", *MLP]


@runs(checks=("scripts", "# waived"))
def test_which_checks_are_waived(checks, folder, script, no_gpu):
    """One build: each line that the page says fails is caught, and must have raised."""
    script("vector_add.py")
    lines = ["import pytest, torch; from vector_add import add", "n, grid = 4096, (4,)"]
    lines.append("x, y, out = torch.rand(3, n, device='cuda')")
    for line in checks.text.splitlines():
        lines.append(f"with pytest.raises(AssertionError): {line}" if "# fails the build" in line else line)
    harness.write(folder / "checks.py", "\n".join(lines))
    said = harness.drydock("build", "checks.py", "--exact-only", cwd=folder, env=no_gpu).stdout
    waived = [number for number, line in enumerate(lines, 1) if "# waived" in line]
    assert list(map(int, re.findall(r"\d+", said.partition("were waived")[2]))) == waived != []


@runs(declaration=("functions", "liger_rms_norm"), op=("python", "register_op"))
@pytest.mark.workload
def test_a_library_function_as_a_custom_op(declaration, op, folder, no_gpu, launch):
    harness.write(folder / "norm.py", declaration.text)
    harness.drydock("build", "norm.py", cwd=folder, env=no_gpu, timeout=1800)
    on_host = """
        import drydock, torch
        from support import host_tensors
        host_tensors.install()
        kernels, x, w = drydock.load("norm.dock"), torch.ones(3, 100), torch.ones(100)
    """
    calls = "assert kernels.rms_norm(x, w, 1e-6).shape == compiled(x, w).shape == x.shape"
    direct, compiled = launch(textwrap.dedent(on_host), op.text, calls)
    assert direct.symbol == compiled.symbol and "rms_norm" in direct.symbol
