"""A model gives the right values from C and through TVM-FFI."""

import sys

import pytest
from support import examples, models
from support.harness import C_FLAGS, ROOT, TESTS, run, with_tests_on_path

pytestmark = pytest.mark.gpu


@pytest.fixture
def tiny(built, gpu, tmp_path):
    return models.tiny_bundle(built, tmp_path / "tiny.dock", "--target", gpu)


def test_from_c(tiny, tmp_path):
    folder = examples.export(tiny, "c", tmp_path / "tiny", "tiny")
    sources = [TESTS / "integration/export/programs/model.c", *folder.glob("*.c")]
    includes = [f"-I{folder}", f"-I{ROOT}/examples/c"]
    run(["cc", *C_FLAGS, "-O0", *includes, *sources, "-pthread", "-ldl", "-o", tmp_path / "model"])
    run([tmp_path / "model", models.checkpoint(tmp_path), "values"])


def test_tvm_ffi_on_torch_tensors(tiny, tmp_path):
    library = examples.export(tiny, "tvm-ffi", tmp_path / "tiny", "tiny") / "tiny.so"
    program = TESTS / "gpu/programs/model_tvm_torch.py"
    run([sys.executable, program, library, models.checkpoint(tmp_path)], env=with_tests_on_path())
