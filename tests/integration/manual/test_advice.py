"""The manual's case of advice."""

import pytest
from integration.manual.blocks import runs
from integration.manual.shell import shown, type_in
from support import harness

pytestmark = pytest.mark.lengthy


@runs(session=("advice", "$ drydock inspect"))
def test_a_narrow_load(session, tmp_path):
    (tmp_path / "benchmarks").symlink_to(harness.ROOT / "benchmarks")
    _, listing = type_in(session, tmp_path)
    assert " ".join(shown(session).split()) in " ".join(listing.stdout.split())
