import pytest
from support import models

from drydock.bundle import read_bundle


@pytest.mark.lengthy
def test_a_model_stays_whole_and_an_edited_kernel_may_write_any_input(built, tmp_path, command):
    before = read_bundle(path := models.tiny_bundle(built, tmp_path / "tiny.dock")).functions[1]
    (tmp_path / "look_up.0.ptx").write_text(command("show", path, "look_up", "--stage", "ptx").stdout)
    command("resume", path, "look_up", "look_up.0.ptx", "-o", "edited.dock")
    after = read_bundle(tmp_path / "edited.dock").functions[1]
    assert (after.model, after.plans[0].regions) == (before.model, before.plans[0].regions)
    assert (before.plans[0].written_inputs, after.plans[0].written_inputs) == ([], [0])
