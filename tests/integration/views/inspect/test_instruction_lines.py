import re
from dataclasses import replace

import pytest
from support.advice import PIPELINES, dot_lines, matrix_lines

from drydock.bundle import read_bundle
from drydock.views import stages

pytestmark = pytest.mark.lengthy


@pytest.fixture(params=["sm_90", "sm_100", "gfx942"])
def variants(request, built):
    contents = read_bundle(built(PIPELINES, "--target", request.param, "--exact-only", "-j", "1"))
    return [(kernel, kernel.variants[0]) for kernel in contents.kernels]


def test_matrix_instructions_lie_on_their_dots(variants):
    for kernel, variant in variants:
        in_assembly = matrix_lines(kernel, variant, stages.assembly_of(variant))
        assert in_assembly.keys() == dot_lines(kernel, variant)
        if variant.target != "gfx942":
            assert matrix_lines(kernel, variant, "sass") == in_assembly


def test_what_the_line_table_loses_is_unknown(built):
    kernel = read_bundle(built(PIPELINES, "--target", "sm_90", "--exact-only", "-j", "1")).kernels[0]
    stripped = replace(kernel.variants[0], stages={})
    assert matrix_lines(kernel, stripped, "sass").keys() == {None}
    (text,) = stages.sass_of(kernel.variants, lambda release: None)
    assert re.search(r"//## No source line\n.* BRA .*\n(.*NOP;\n)+\Z", text)
