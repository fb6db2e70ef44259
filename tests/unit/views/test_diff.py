import re
from dataclasses import replace

import pytest
from support.forked import drydock
from support.views import AMD, GENERAL, KERNELS, changed, each_variant, kernel_in, rewritten

from drydock.schema.constants import to_value
from drydock.schema.kernel import Config, Win
from drydock.schema.values import OMITTED
from drydock.views.code_diff import code_diff
from drydock.views.diff.pairing import pair_kernels, pair_variants


def changes(stage, old, new):
    return [line for line in code_diff(stage, old, new) if line[0] in "+-"]


@pytest.mark.parametrize(
    ("number", "stage", "name"),
    [
        (0, "ttgir", r"%\w+?_|#blocked|#loc"),
        (0, "llir", r"%|!dbg !"),
        (0, "ptx", r"%rd?|\.loc\t1 "),
        (AMD, "amdgcn", r"\.LBB0_|\.Ltmp"),
    ],
)
def test_numbering_and_locations_are_no_change(bundle, number, stage, name):
    old = kernel_in(bundle, "matmul").variants[number].stages[stage].decode()
    new = re.sub(rf"({name})(\d+)\b", lambda found: f"{found[1]}{int(found[2]) + 900}", old)
    new = re.sub(r"^(\d+):", lambda found: f"{int(found[1]) + 900}:", new, flags=re.MULTILINE)
    assert new != old
    assert code_diff(stage, old, new.replace("kernels.py", "moved.py")) == []


@pytest.mark.parametrize(
    ("stage", "program"),
    [
        ("ttir", "%{0} = tt.get_program_id x\n%{1} = tt.get_program_id y\n%{2} = arith.subi %{3}, %{4}\nuse %{2}"),
        ("llir", "%{0} = call @x()\n%{1} = call @y()\n%{2} = sub %{3}, %{4}\nret %{2}"),
        ("ptx", "mov %r{0}, %tid.x;\nmov %r{1}, %tid.y;\nsub %r{2}, %r{3}, %r{4};\nst [%r{2}];"),
        ("sass", "S2R R{0}, X ;\nS2R R{1}, Y ;\nISUB R{2}, R{3}, R{4} ;\nSTG [R{2}] ;"),
        ("amdgcn", "v_x v{0}\nv_y v{1}\nv_sub v{2}, v{3}, v{4}\nglobal_store_dword v{2}"),
    ],
)
def test_swapped_operands_are_a_change_of_one_line(stage, program):
    old = program.format(1, 2, 3, 1, 2)
    assert changes(stage, old, program.format(2, 1, 7, 2, 1)) == []
    assert [line[0] for line in changes(stage, old, program.format(5, 6, 7, 6, 5)) if "sub" in line.lower()] == [
        "-",
        "+",
    ]
    assert len(changes(stage, old, program.format(5, 6, 7, 6, 5))) == 2


def test_a_reused_register_is_no_change():
    old = "LDC R1, c[0] ;\nFADD R2, R1, 1 ;\nLDC R3, c[4] ;\nSTG [R3], R2 ;"
    assert changes("sass", old, "LDC R1, c[0] ;\nFADD R1, R1, 1 ;\nLDC R0, c[4] ;\nSTG [R0], R1 ;") == []


def test_variants_pair_across_order_targets_and_edits(bundle):
    variants = kernel_in(bundle, "triple").variants
    assert pair_variants(variants, variants[::-1]) == [(at, 5 - at) for at in range(6)]
    assert pair_variants(variants[:AMD], variants[: AMD - 1 : -1]) == [(0, 2), (1, 1), (2, 0)]
    assert pair_variants(variants[:1], variants[:1] + variants[AMD:][:1]) == [(0, 0), (None, 1)]
    assert (GENERAL, 0) in pair_variants(variants, [replace(variants[GENERAL], tier="edited")])
    hinted = (replace(variants[0].guards[0], divisor=64), *variants[0].guards[1:])
    assert (0, 0) in pair_variants(variants, [replace(variants[0], tier="edited", guards=hinted)])


def test_namesakes_pair_by_id_and_then_by_place(bundle):
    kernel = kernel_in(bundle, "triple")
    a, b, c = (replace(kernel, id=name, origin=f"{name}.py:1") for name in "abc")
    new = [replace(c, id="x", origin="c.py:9"), replace(b, origin="a.py:1"), replace(a, name="other")]
    assert pair_kernels([a, b, c], new) == [(0, None), (1, 1), (2, 0), (None, 2)]


def test_a_stripped_copy_does_not_differ(bundle, stripped):
    checked = drydock("diff", bundle, stripped, "--check")
    assert checked.stdout == "12 variants compared: no differences.\n"
    assert "only spills were checked in 12 variants" in checked.stderr
    assert not drydock("diff", bundle, bundle, "--check").stderr
    assert "--strip" in drydock("diff", bundle, stripped, "--stage", "ttir", status=1).stderr


def test_an_edit_shows_in_a_stage(bundle, tmp_path):
    ttir = kernel_in(bundle, "triple").variants[0].stages["ttir"].decode()
    (tmp_path / "k.ttir").write_text(changed(ttir, "3.000000e+00", "5.000000e+00"))
    drydock("resume", bundle, "triple", tmp_path / "k.ttir", "-o", tmp_path / "edited.dock")
    report = drydock("diff", bundle, tmp_path / "edited.dock", "--stage", "sass", "--kernel", "triple").stdout
    assert "variant 0 (sm_90, exact, Triton 3.6.0) -> variant 0 (sm_90, edited" in report
    assert "machine code differs" in report and "contract" not in report
    changed_lines = re.findall(r"^([+-]) +(\w+) .* (\S+) ;", report, re.MULTILINE)
    assert sorted(changed_lines) == [("+", "FMUL", "5")] * 8 + [("-", "FMUL", "3")] * 8
    assert report.count("removed variant") == 5


def test_tuning_is_a_difference_that_passes_the_check(bundle, tmp_path):
    def tuned(kernel):
        unsaid = (OMITTED,) * len(kernel.arguments)
        config = Config(unsaid, wins=(Win("NVIDIA H200", (*unsaid[:-1], to_value(7))),))
        return replace(kernel, variants=tuple(replace(variant, config=config) for variant in kernel.variants))

    other = rewritten(bundle, tmp_path / "tuned.dock", tuned)
    win = f"NVIDIA H200 {kernel_in(bundle, 'triple').arguments[-1].name}=7"
    assert f"tuning    wins: none -> {win}" in drydock("diff", bundle, other, "--check").stdout
    assert f'"{win}"' in drydock("inspect", other, "--json").stdout


def test_another_block_size_changes_the_contract(bundle, built):
    small = built(KERNELS, "--target", "sm_90", "--exact-only", "-j", "1", "--", "small")
    report = drydock("diff", bundle, small, "--kernel", "matmul", "--check", status=1).stdout
    assert "matmul: variant 0 (sm_90, exact" in report and "guard TILE: 64 -> 32" in report
    assert re.search(r"shared: 49152 -> \d+", report) and re.search(
        r"matrix instructions: 4 wgmma.* -> \d+ mma", report
    )


@pytest.mark.parametrize(
    ("change", "forwards", "backwards"),
    [
        (each_variant(lambda one: replace(one, registers=one.registers + 8)), 0, 0),
        (each_variant(lambda one: replace(one, spill_bytes=one.spill_bytes + 8)), 1, 0),
        (each_variant(lambda one: replace(one, contract=replace(one.contract, cooperative=True))), 1, 1),
        (each_variant(lambda one: replace(one, contract=replace(one.contract, params=one.contract.params[:-1]))), 1, 1),
        (lambda kernel: kernel if kernel.name == "triple" else None, 1, 0),
    ],
)
def test_check(bundle, tmp_path, change, forwards, backwards):
    other = rewritten(bundle, tmp_path / "other.dock", change)
    assert "no differences" not in drydock("diff", bundle, other, "--check", status=forwards).stdout
    drydock("diff", other, bundle, "--check", status=backwards)
