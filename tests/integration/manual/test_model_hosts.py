"""The manual's models in Python, C and TVM-FFI, with the tiny model for a decoder."""

from dataclasses import replace

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.test_python import TVM_HOST
from support import harness, models

from drydock.bundle import write_bundle
from drydock.export.api import export

pytestmark = pytest.mark.lengthy

FRAGMENTS = """
#include "gpu.h"
#include "llama.h"

static int fail(const char *why) { die("failed", why); return 1; }
static void *const stream = NULL;

static int plain(drydock_bundle *bundle, drydock_arg ids, drydock_arg logits) {
@plain
  return 0;
}

static void typed(const int64_t *ids) {
@typed
}

int main(void) {
  drydock_bundle *bundle;
  gpu_start();
  check(llama_bundle(&bundle));
  drydock_tensor ids = drydock_contiguous(drydock_pointer((uintptr_t)gpu_alloc(16), DRYDOCK_I64), 1, (int64_t[]){2});
  plain(bundle, drydock_tensor_arg(&ids), drydock_pointer((uintptr_t)gpu_alloc(128), DRYDOCK_FP32));
  typed(gpu_alloc(8));
}
"""


@pytest.fixture
def llama(built, tmp_path):
    contents = models.tiny_contents(built)
    write_bundle(tmp_path / "llama.dock", replace(contents, functions=(replace(contents.functions[1], name="decode"),)))
    models.checkpoint(tmp_path)
    return tmp_path / "llama.dock"


def launched(log):
    return [(one.symbol, one.grid[0]) for one in recording.read_launches(log)]


@runs(call=("python", "model.decode("))
def test_python(call, llama, drivers, log, tmp_path):
    start = "import drydock\nfrom recording.arrays import ExchangeArray as Array\nids = Array(3, 'int64')"
    again = "other.decode(Array(2, 'int64'))"
    harness.python("\n".join((start, call.text, again)), cwd=tmp_path, env=drivers.environment(log=log))
    assert launched(log) == [("look_up", 3), ("combine", 3), ("look_up", 2), ("combine", 2)]


@runs(plain=("c", "drydock_call_instance"), typed=("export", "llama_load_weights"))
def test_c(plain, typed, llama, drivers, log, tmp_path):
    export(llama, "c", tmp_path)
    (tmp_path / "main.c").write_text(FRAGMENTS.replace("@plain\n", plain.text).replace("@typed\n", typed.text))
    flags = [*harness.C_FLAGS, "-O0", "-I.", f"-I{harness.ROOT}/examples/c"]
    harness.run(["cc", *flags, *tmp_path.glob("*.c"), "-pthread", "-ldl"], cwd=tmp_path)
    harness.run([tmp_path / "a.out"], cwd=tmp_path, env=drivers.environment(log=log))
    assert launched(log) == [("look_up", 2), ("combine", 2), ("look_up", 1), ("combine", 1)]


@runs(call=("export", "module.load("))
def test_tvm_ffi(call, llama, drivers, log, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", """sh -c 'exec cc "$@" -O0' cc""")  # the last -O wins
    export(llama, "tvm-ffi", tmp_path)
    start = "module, ids = tvm_ffi.load_module('./llama.so'), Array(3, 'int64')"
    harness.python(
        "\n".join(("import sys", TVM_HOST, start, call.text)), cwd=tmp_path, env=drivers.environment(log=log)
    )
    assert launched(log) == [("look_up", 3), ("combine", 3)]
