"""A bundle says that a kernel leaves an argument alone only if the IR of every variant shows it."""

from dataclasses import replace

import pytest

from drydock.builder.read_only import with_read_only
from drydock.bundle import read_bundle, write_bundle
from drydock.schema.constants import to_value
from drydock.schema.kernel import Contents, Option
from drydock.schema.stages import EDITED_TIER

POINTERS = {0, 1, 2}  # x, y and out


@pytest.fixture
def add(sampler):
    return next(kernel for kernel in read_bundle(sampler).kernels if kernel.name == "add")


def stored(kernel, folder):
    write_bundle(folder / "add.dock", Contents((kernel,)), strip=True)
    return read_bundle(folder / "add.dock").kernels[0].variants[0].read_only & POINTERS


def with_last(kernel, **changes):
    return replace(kernel, variants=(*kernel.variants[:-1], replace(kernel.variants[-1], **changes)))


def test_a_build_notes_it_and_stripping_keeps_it(add, tmp_path):
    assert stored(add, tmp_path) == {0, 1}


def test_an_edited_variant_may_write_anything(add, tmp_path):
    assert stored(with_last(add, tier=EDITED_TIER), tmp_path) == set()


@pytest.mark.parametrize("changes", [{"stages": {}}, {"options": (Option("ir_override", to_value("a.ptx"), True),)}])
def test_so_may_one_whose_ir_is_missing_or_was_overridden(add, tmp_path, changes):
    assert stored(with_read_only(with_last(add, **changes)), tmp_path) == set()
