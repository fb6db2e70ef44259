"""What merging keeps, joins and refuses. The kernels are made without a compiler."""

from dataclasses import replace

import pytest
from support import harness, models
from support.samples import constant, small_kernel

from drydock import DrydockError
from drydock.builder.merge.api import merge
from drydock.builder.merge.parts import Input
from drydock.bundle import read_bundle, write_bundle
from drydock.bundle.writer import encode_bundle
from drydock.schema.basis import Basis, family_of
from drydock.schema.constants import to_value
from drydock.schema.kernel import Blob, Contents, Option, Win
from drydock.schema.model import ModelTensor, Role
from drydock.schema.values import OMITTED

KERNEL = replace(small_kernel(), id="a" * 64, other_ids={})
H100, H200 = "sm_90 (H100, 132 SMs)", "sm_90 (H200, 132 SMs)"


def variant(block=64, *, code="", warps=4, wins=None, target="sm_90", **changes):
    """With `wins`, which are sizes, it is an autotune config."""
    sample = KERNEL.variants[1]
    keys = (Win("H100", (to_value(size), *[OMITTED] * 6)) for size in wins or ())
    config = replace(
        sample.config, values=(*[OMITTED] * 6, to_value(block)), keys=None, wins=(*keys,), untuned=not wins
    )
    fields = {
        "guards": (*sample.guards[:-1], constant(block)),
        "options": (Option("num_warps", to_value(warps)),),
        "config": None if wins is None else config,
        "binary": Blob.of(f"{block} {warps} {code}".encode()),
        "stages": {"source": f"tt.func {code}".encode()},
    }
    return replace(sample, target=target, **fields | changes)


def bundle(*variants, card="H100", **changes):
    profiles = {one.target: {"device": card, "multiprocessors": 132} for one in variants}
    return Contents((replace(KERNEL, variants=variants, **changes),), profiles)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def merged(tmp_path, notes):
    """Inputs and result go through files."""

    def stored(name, contents):
        write_bundle(tmp_path / name, contents)
        return read_bundle(tmp_path / name)

    def run(*bundles, prefer=None):
        inputs = [Input(name, stored(name, contents)) for name, contents in zip("ABC", bundles, strict=False)]
        return stored("out", merge(inputs, prefer, notes.append))

    return run


def binaries(contents, target="sm_90"):
    return sorted(
        [one.binary.read().decode().strip() for one in kernel.variants if one.target == target]
        for kernel in contents.kernels
    )


def data(contents):
    return b"".join(encode_bundle(contents))


def test_calls_are_joined_and_a_shared_one_is_kept_once(merged, notes):
    moved = variant(32, binary=Blob.of(b"the same code, with other lines"))
    result = merged(bundle(variant(16), variant(32)), bundle(moved, variant(64), origin="sample.py:9"))
    assert (binaries(result), notes) == ([["16 4", "32 4", "64 4"]], [])


def test_stages_are_kept_if_either_has_them(merged):
    (kernel,) = merged(bundle(variant(stages={})), bundle(variant())).kernels
    assert [list(one.stages) for one in kernel.variants] == [["source"]]


def test_other_source_is_another_kernel(merged, notes):
    result = merged(bundle(variant()), bundle(variant(code="new"), id="b" * 64))
    assert binaries(result) == [["64 4"], ["64 4 new"]]
    assert "2 kernels are named sample" in notes[0]


def test_other_settings_give_a_sibling_once(merged):
    debug = variant(code="debug", basis=Basis(((("TRITON_DEBUG", "1"),),)))
    result = merged(bundle(variant()), bundle(debug))
    assert binaries(result) == [["64 4"], ["64 4 debug"]]
    assert {family_of(kernel.id) for kernel in result.kernels} == {family_of(KERNEL.id)}
    assert data(merged(result, bundle(debug), result)) == data(result)


def test_releases_may_differ_but_not_for_one_call(merged, notes):
    old, new = bundle(variant(16, triton="3.2.0"), variant(code="old", triton="3.2.0")), bundle(variant(code="new"))
    assert binaries(merged(bundle(variant(16, triton="3.2.0")), new)) == [["16 4", "64 4 new"]]
    with pytest.raises(DrydockError, match=r"from Triton 3.2.0 in A, and from Triton 3.6.0 in B.\n.*--prefer"):
        merged(old, new)
    assert binaries(merged(old, new, prefer="first")) == [["16 4", "64 4 old"]]
    assert binaries(merged(old, new, prefer="last")) == [["64 4 new", "16 4"]]
    assert [note.rpartition(". ")[2] for note in notes] == ["That of A is kept.", "That of B is kept."]


def test_each_key_has_the_winner_of_the_first_bundle_that_was_tuned_for_it(merged):
    untuned = bundle(variant(wins=[]))
    small, both = bundle(variant(wins=[1])), bundle(variant(wins=[]), variant(warps=8, wins=[1, 2]))

    def winners(result):
        (kernel,) = result.kernels
        return {one.binary.read(): [win.key[0].number for win in one.config.wins] for one in kernel.variants}

    assert winners(merged(untuned, small, both)) == {b"64 4 ": [1], b"64 8 ": [2]}
    assert winners(merged(untuned, small, both, prefer="last")) == {b"64 4 ": [], b"64 8 ": [1, 2]}


def test_a_kernel_whose_globals_differ_by_target_is_one_kernel(merged):
    (kernel,) = merged(bundle(variant()), bundle(variant(target="sm_80"), id="b" * 64)).kernels
    assert (kernel.id, kernel.other_ids) == ("b" * 64, {"sm_90": KERNEL.id})


def test_each_card_has_its_own_code_first_and_loses_no_call(merged):
    h100, h200 = bundle(variant(16)), bundle(variant(32), card="H200")
    result = merged(h100, h200, bundle(variant(8), name="other", id="c" * 64, card="H200"))
    assert sorted(result.profiles) == [H100, H200]
    assert binaries(result, H100) == [["16 4", "32 4"], ["8 4"]]
    assert binaries(result, H200) == [["32 4", "16 4"], ["8 4"]]
    by_count = merged(h100, bundle(variant(32), card="H200", id="b" * 64))
    assert (binaries(by_count, H100), binaries(by_count, H200)) == ([["16 4"]], [["32 4"]])


def test_a_choice_of_inductors_that_gives_way_is_named(merged, notes):
    first, second = (replace(bundle(variant()), outcomes={"pad": {"choice": pads}}) for pads in (False, True))
    assert merged(first, first).outcomes == first.outcomes and not notes
    assert merged(first, second).outcomes == first.outcomes
    assert "choices of template or padding in B give way" in notes[0]


def test_an_edited_kernel_is_never_mixed_with_its_source(merged):
    edited = bundle(variant(code="edit", tier="edited"))
    assert binaries(merged(edited, edited, bundle(variant(), name="other", id="c" * 64))) == [["64 4"], ["64 4 edit"]]
    with pytest.raises(DrydockError, match="edited with `drydock resume` in B"):
        merged(bundle(variant(16)), edited, prefer="first")


@pytest.mark.parametrize("name", ["add", "functions"])
def test_a_stored_bundle_merges_with_itself_unchanged(merged, name):
    stored = read_bundle(harness.DATA / f"stored/format1/{name}.dock")
    assert data(merged(stored, stored)) == data(stored)


def only(contents, *names):
    return replace(contents, functions=tuple(one for one in contents.functions if one.name in names))


def test_a_models_functions_come_together_again(merged, built):
    whole = models.tiny_contents(built)
    assert data(merged(only(whole, "forward", "double"), only(whole, "forward", "remember"))) == data(whole)


def test_a_model_with_other_weights_is_left_out_whole(merged, built, notes):
    extra = ModelTensor(("extra",), Role.WEIGHT, "fp32", (4,), (1,), b"", True)
    first, second = only(models.tiny_contents(built), "forward"), models.tiny_contents(built, extra=extra)
    with pytest.raises(DrydockError, match="forward is another function in B than in A: its weights or state"):
        merged(first, second)
    assert [one.name for one in merged(first, second, prefer="first").functions] == ["double", "forward"]
    assert notes[0].endswith("forward, remember of B are left out.")


def test_a_function_cannot_have_a_kernels_name(merged, built):
    with pytest.raises(DrydockError, match="double is a function in B and a kernel in A"):
        merged(bundle(variant(), name="double"), models.tiny_contents(built), prefer="first")


def test_a_card_keeps_the_declarations_that_only_another_cards_bundle_has(merged, built):
    def on_card(card, dtype):
        whole = only(models.tiny_contents(built), "double")
        (function,), profile = whole.functions, {"device": card, "multiprocessors": 132}
        plans = (replace(plan, inputs=(replace(plan.inputs[0], dtype=dtype),)) for plan in function.plans)
        return replace(whole, functions=(replace(function, plans=(*plans,)),), profiles={"sm_90": profile})

    def declared(*bundles):
        return sorted((plan.target, plan.inputs[0].dtype) for plan in merged(*bundles).functions[0].plans)

    assert declared(on_card("H100", "fp32"), on_card("H200", "fp32")) == [(H100, "fp32"), (H200, "fp32")]
    both = [(card, dtype) for card in (H100, H200) for dtype in ("fp32", "i32")]
    assert declared(on_card("H100", "fp32"), on_card("H200", "i32")) == both


def test_one_declaration_with_other_launches_is_a_conflict(merged, built):
    first = only(models.tiny_contents(built), "double")
    second = replace(first, functions=(models.repeated(first.functions[0], 2),))
    with pytest.raises(DrydockError, match="double has other launches for the same inputs on sm_90"):
        merged(first, second)
    assert merged(first, second, prefer="last").functions == second.functions


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("script", "first", "second"), [(models.SCRIPT, "sm_90", "sm_80"), (harness.SCRIPTS / "by_card.py", "H200", "H100")]
)
def test_a_bundle_for_each_target_merges_into_the_build_for_both(built, command, tmp_path, script, first, second):
    command("merge", *(built(script, "--target", target) for target in (first, second)), "-o", "both.dock")
    assert (tmp_path / "both.dock").read_bytes() == built(script, "--target", first, "--target", second).read_bytes()
