"""A program that has only drydock.h allocates, orders streams, and moves a model's state."""

import pytest
from support import models
from support.harness import C_FLAGS, RUNTIME, TESTS, run

pytestmark = pytest.mark.gpu


def test_a_host_with_no_driver_of_its_own(built, gpu, tmp_path):
    bundle = models.tiny_bundle(built, tmp_path / "tiny.dock", "--target", gpu)
    sources = [TESTS / "gpu/programs/bare_host.c", RUNTIME / "src/drydock.c"]
    run(["cc", *C_FLAGS, f"-I{RUNTIME}/include", *sources, "-pthread", "-ldl", "-o", tmp_path / "host"])
    run([tmp_path / "host", bundle, models.checkpoint(tmp_path)])
