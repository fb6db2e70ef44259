"""Python's views, on bundles that no build would write."""

import json
from dataclasses import replace
from random import Random

import pytest
from support.fuzz import seeds, views
from support.fuzz.capping import capped
from support.fuzz.repairing import build_repairer
from support.samples import small_kernel

from drydock.bundle import read_bundle
from drydock.bundle.writer import encode_bundle
from drydock.compiler.mlir import Module
from drydock.schema.errors import DrydockError
from drydock.schema.function import TreeSpec
from drydock.schema.kernel import Contents
from drydock.views.code_lines import code_lines
from drydock.views.inspect import instructions
from drydock.views.show.stage_folder import distinct_names
from drydock.views.source_lines import source_lines

ODD_TEXTS = ("\ud800", "\0", "")


def test_what_the_reader_fuzzer_kept_gives_a_view_or_an_error(tmp_path):
    repaired, sound = build_repairer(tmp_path), seeds.whole_contents()
    inputs = Random(0).sample(seeds.kept_inputs("reader"), 40)
    assert {views.try_bundle(tmp_path, repaired(content), sound) for content in inputs} == {True, False}


def test_a_changed_stage_or_binary_gives_a_view_or_an_error(tmp_path):
    sound = read_bundle(seeds.STORED / "add.dock")
    assert all(views.try_bundle(tmp_path, views.with_a_changed_stage(Random(seed), sound), sound) for seed in range(6))


def odd_contents():
    """What only JSON or several changes at once could hold."""
    kernel, function = small_kernel(), seeds.small_function()
    ports, (hopper, ampere) = function.parameters.items, kernel.variants
    (tile,) = hopper.contract.params
    no_box = replace(hopper.contract, params=(replace(tile, tensor_map=replace(tile.tensor_map, box=(0,) * 5)),))
    kernels = [
        replace(kernel, variants=(replace(hopper, contract=no_box),)),
        replace(kernel, arguments=tuple(replace(one, name="") for one in kernel.arguments)),
        *(replace(kernel, doc=text, other_ids={text: text}) for text in ODD_TEXTS),
        *(replace(kernel, variants=(replace(ampere, stages={f"file:{text}": b"x"}),)) for text in ODD_TEXTS),
    ]
    (with_model,) = seeds.model_contents().functions
    weight, *others = with_model.model.tensors
    odd_models = [
        *(replace(with_model.model, name=text, faults=(text,)) for text in ODD_TEXTS),
        *(replace(with_model.model, tensors=(replace(weight, names=(text,)), *others)) for text in ODD_TEXTS),
    ]
    functions = [
        *(replace(with_model, model=model) for model in odd_models),
        *(replace(function, positional=count) for count in (3, 2**70)),
        *(replace(function, doc=text) for text in ODD_TEXTS),
        *(replace(function, parameters=TreeSpec("dict", items=ports, keys=(text, "x"))) for text in ODD_TEXTS),
        *(replace(function, result=TreeSpec("tuple", items=ports, keys=(text, "x"))) for text in ODD_TEXTS),
        *(
            replace(function, result=TreeSpec("list", items=(*ports, TreeSpec("fixed", json.dumps(text)))))
            for text in ODD_TEXTS
        ),
        replace(function, plans=(replace(function.plans[0], regions=()),)),
    ]
    return [
        *(Contents((one,)) for one in kernels),
        *(Contents((kernel,), functions=(one,)) for one in functions),
        Contents((kernel,), functions=(function, function)),
        Contents((kernel, kernel)),
        Contents(()),
    ]


@pytest.mark.parametrize("contents", odd_contents())
def test_odd_contents_give_a_view_or_an_error(tmp_path, contents):
    was_read = views.try_bundle(tmp_path, b"".join(encode_bundle(contents)), contents)
    assert was_read == all(one.positional <= 2 for one in contents.functions)


def count_lines(stage, start, repeated):
    text = f"{start}{repeated * (400_000 // len(repeated))} ) loc(x) // ; v1 )"
    if stage == "cache":
        return len(Module(f"tt.func public @f() {{\n{text}\n}}").code.splitlines())
    assert instructions._of_ptx(text).widest_load == 0 and len(code_lines(stage, text)) <= 1
    return len(source_lines(stage, text))


@pytest.mark.parametrize(
    ("stage", "start", "repeated"),
    [
        *((stage, "", '\\"') for stage in ("ttir", "llir", "ptx", "amdgcn", "sass", "cache")),
        ("ttir", "", "%value, "),
        ("llir", "!1 = !DIFile(", "a"),
        ("ptx", "", ".reg "),
        ("ptx", "", "cp.async.ca.x"),
    ],
)
def test_a_long_line_is_not_searched_again_from_each_place_in_it(stage, start, repeated):
    assert capped(count_lines, stage, start, repeated) == 1


def test_many_kernels_of_one_name_get_files_of_their_own():
    assert len(set(capped(distinct_names, ["k"] * 30_000))) == 30_000


@pytest.mark.parametrize(("name", "whose"), [(b"sm_x0", "variant"), (b"sm_89", "variant"), (b"gfx90", "plan")])
def test_a_target_whose_name_and_numbers_differ_is_damaged(tmp_path, name, whose):
    content = seeds.small_bundle()
    at = content.rindex(b"sm_80\0") if whose == "plan" else content.index(b"sm_80\0")
    (tmp_path / "odd.dock").write_bytes(build_repairer(tmp_path)(content[:at] + name + content[at + 5 :]))
    with pytest.raises(DrydockError, match=f"a {whose}'s target does not match its architecture"):
        read_bundle(tmp_path / "odd.dock")
