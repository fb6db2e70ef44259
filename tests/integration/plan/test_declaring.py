"""What a build makes of `drydock.function`, and what it refuses."""

import json
import math
import os
import textwrap
from dataclasses import replace

import pytest
from support import harness

import drydock
from drydock import _native
from drydock.bundle import read_bundle
from drydock.bundle.writer import encode_bundle
from drydock.schema.dtypes import DTYPES
from drydock.schema.errors import Refusal
from drydock.views.inspect.functions import plan_outline

SCRIPTS = harness.DATA / "functions"
WRAPPERS = SCRIPTS / "wrappers.py"
BESIDE_SCRIPTS = os.environ | {"PYTHONPATH": str(SCRIPTS)}
PRELUDE = """
import torch, triton, triton.language as tl
from torch.export import Dim
import drydock
from wrappers import *
n = Dim("n", min=1, max=100)
"""


def plans_in(bundle):
    return {function["name"]: function["plans"] for function in harness.inspect(bundle)["functions"]}


def dry_run(bundle, name, *inputs, target="sm_90"):
    """The outputs, the workspace's bytes and the launches. An input is a number, or a dtype and a contiguous shape."""
    native = _native.Bundle(bundle)

    def described(dtype, *shape):
        strides = [1] * len(shape)
        for axis in reversed(range(len(shape) - 1)):
            strides[axis] = strides[axis + 1] * shape[axis + 1]
        return DTYPES.index(dtype), 4096, shape, tuple(strides)

    position = [entry[0] for entry in native.function_entries()].index(name)
    given = [described(*item) if isinstance(item, tuple) else item for item in inputs]
    return native.dry_run(position, target, given, [2**40 * (index + 1) for index in range(16)])[2:]


def numbers_passed(bundle, name, *inputs):
    return [[item[2] for item in arguments[2][2:]] for arguments, _, _ in dry_run(bundle, name, *inputs)[2]]


def build(tmp_path, text, *flags, status=0):
    script = harness.write(tmp_path / "script.py", PRELUDE + textwrap.dedent(text))
    flags = flags if "--target" in flags else (*flags, "--target", "sm_90")
    return harness.drydock("build", script, "-o", tmp_path / "out.dock", *flags, env=BESIDE_SCRIPTS, status=status)


def test_outside_a_build_nothing_happens():
    assert drydock.function(pytest.fail, ("called",), dynamic_shapes="anything") is None


def test_a_plan_is_data_that_survives_reading_and_writing(built):
    bundle = built(WRAPPERS)
    assert b"".join(encode_bundle(read_bundle(bundle))) == bundle.read_bytes()
    plans = plans_in(bundle)
    assert [plan["signature"] for plan in plans["add"]] == [
        f"add(x: {dtype}[n], y: {dtype}[n]) for 0 <= n <= 100000" for dtype in ("fp32", "fp16")
    ]
    assert [region["when"] for region in plans["add"][0]["regions"]] == ["n = 0", "n = 1", "2 <= n <= 100000"]
    (((launch,),),) = plans["add"][0]["regions"][2]["steps"]
    assert launch["arguments"] == ["x", "y", "result", "n", "1.0", "256"] and launch["grid"][0] == "(255 + n) // 256"
    assert {name: plan["may_write"] for name, (plan, *_) in plans.items() if plan["may_write"]} == {
        "add_into": ["total"]
    }
    assert {name for name, (plan, *_) in plans.items() if plan["multiprocessors"]} == {"per_multiprocessor"}
    assert "9 <= width <= 100: rejected at wrappers.py:" in harness.drydock("inspect", bundle).stdout


def test_plans_differ_if_only_a_result_lies_elsewhere(built):
    function = next(one for one in read_bundle(built(WRAPPERS)).functions if one.name == "halves")
    (plan,) = function.plans
    *others, last = plan.regions
    low, high, count = last.outputs
    moved = replace(last, outputs=(low, replace(high, offset=low.offset), count))
    assert plan_outline(function, plan) != plan_outline(function, replace(plan, regions=(*others, moved)))


def test_sizes_that_the_wrapper_rejects_are_refused_in_its_words(built):
    assert dry_run(built(WRAPPERS), "row_sums", ("fp32", 3, 8))[2][0][1] == (3, 1, 1)
    with pytest.raises(
        Refusal, match=r"rows=3, width=9: its wrapper rejects .*wrappers.py:\d+: ValueError: a row must"
    ):
        dry_run(built(WRAPPERS), "row_sums", ("fp32", 3, 9))


@pytest.mark.lengthy
def test_an_edited_kernel_may_write_whatever_it_is_given(built, tmp_path):
    text = harness.drydock("show", built(WRAPPERS), "add_up", "--stage", "ptx", "--variant", "0").stdout
    edited = harness.write(tmp_path / "add_up.ptx", text + "// edited\n")
    harness.drydock("resume", built(WRAPPERS), "add_up", edited, "--variant", "0", "-o", tmp_path / "edited.dock")
    plans = plans_in(tmp_path / "edited.dock")
    assert (plans["row_sums"][0]["may_write"], plans["chain"][0]["may_write"]) == (["x"], [])


def test_temporaries_share_the_workspace_by_lifetime(built):
    _, workspace, launches = dry_run(built(WRAPPERS), "chain", ("fp32", 1000))
    assert workspace == 4096 + 4000
    reads, writes = ([arguments[2][at][2] for arguments, _, _ in launches] for at in (0, 2))
    assert reads[1:] == writes[:-1] and all(read != written for read, written in zip(reads, writes, strict=True))


@pytest.mark.lengthy
def test_the_variants_are_those_of_plain_calls_at_every_size(built, tmp_path):
    build(
        tmp_path,
        """
        for size in range(1, 35):
            add(ones(size), ones(size)), add(ones(size, dtype=torch.float16), ones(size, dtype=torch.float16))
            row_sums(ones(size, size % 8 + 1))
        """,
        "--exact-only",
    )

    def exact_variants(bundle):
        kernels = [kernel for kernel in read_bundle(bundle).kernels if kernel.name in ("axpy", "add_up")]
        return {(kernel.id, one.guards) for kernel in kernels for one in kernel.variants if one.tier == "exact"}

    assert exact_variants(built(WRAPPERS)) == exact_variants(tmp_path / "out.dock")


@pytest.fixture
def styles(built):
    return built(SCRIPTS / "styles.py", "--exact-only")


@pytest.mark.parametrize("n", [1, 2, 7, 16, 49, 50, 51, 100])
@pytest.mark.lengthy
def test_arithmetic_rounds_as_python_does(styles, n):
    assert numbers_passed(styles, "arithmetic", ("fp32", n)) == [
        [-(-n // 7), -n // 3],
        [(5 - n) % 4, (n - 50) // -6],
        [n & ~15, n * n],
        [min(n, 10), abs(n - 20)],
        [n // 3, 1 / n],
        [n << 2, n > 9],
    ]
    assert numbers_passed(styles, "powers_of_two", ("fp32", n)) == [
        [1 << (n - 1).bit_length(), 2 if n & (n - 1) else 3]
    ]


@pytest.mark.parametrize("n", [1, 2, 3, 32, 33, 65, 66, 100])
@pytest.mark.lengthy
def test_floats_round_as_python_does(styles, n):
    assert numbers_passed(styles, "steps", ("fp32", n)) == [
        list(divmod(n, 8)),
        [2 ** math.ceil(math.log2(n)), 2 if n < 66 else 3],
    ]
    results = [row[0][2] for row in dry_run(styles, "floats", ("fp32", n), 0.7)[0]]
    assert results == [0.7 * 0.7, 0.7 * n * 1.44, (0.1 + 0.7) * 3 - 0.7, n * 0.1 * 3.0]


@pytest.mark.lengthy
def test_an_input_requires_a_gradient_if_its_example_does(styles):
    assert numbers_passed(styles, "with_gradient", ("fp32", 5)) == [[2, 3]]


@pytest.mark.lengthy
def test_a_kept_sm_count_is_told_from_one_asked_for_anew_at_the_same_line(styles):
    assert {name for name, (plan,) in plans_in(styles).items() if plan["multiprocessors"]} == {"sms_asked", "sms_kept"}


@pytest.mark.lengthy
def test_no_style_of_wrapper_needs_a_region_for_each_size(styles):
    counts = {name: len(plan["regions"]) for name, (plan,) in plans_in(styles).items()}
    assert len(counts) == 15 and max(counts.values()) < 15 and counts["joined"] == counts["rearranged"] == 2


@pytest.mark.workload
def test_real_libraries_export_unmodified(built):
    plans = plans_in(built(SCRIPTS / "libraries.py", "--exact-only"))
    assert len(plans) == 7 and not any(plan["multiprocessors"] for (plan,) in plans.values())
    assert {name: plan["may_write"] for name, (plan,) in plans.items() if plan["may_write"]} == {"rope": ["q", "k"]}
    kernels = {region["when"]: region["steps"][0][0][0]["kernel"] for region in plans["rms_norm"][0]["regions"]}
    assert kernels["32768 <= tokens <= 65536, 129 <= hidden <= 256"] == "_block_rms_norm_forward_kernel"
    assert kernels["2 <= tokens <= 65536, 257 <= hidden <= 512"] == "_rms_norm_forward_kernel"


REFUSED = {
    "swallowed": "reads a tensor's data on the host",
    "item": "reads a tensor's data on the host",
    "branch_on_data": "reads a tensor's data on the host",
    "to_numpy": "reads a tensor's data on the host",
    "address": "uses a tensor's address",
    "storage": "looks at a tensor's memory",
    "overlapping_copy": "the input and the written-to tensor overlap",
    "compiled_beforehand": "compiled beforehand",
    "cached_size": "Write int(size) there",
    "every_size": "over 20 paths across its declared sizes, which is the budget",
    "bad_example": "fails on its own example",
    "reshapes_argument": "changes the shape or strides of an argument",
    "changing_result": "differ in number, dtype or rank",
    "opaque_result": "its result is a dtype",
    "bare tensor": "write (x,)",
    "lambda": "Pass name=",
    "misspelt": "Did you mean x?",
    "too few": "1 items for 2 arguments",
    "no such axis": "axes below 1",
    "no dict": "Give a dict such as",
    "out of range": "x.shape[0] is 5 in the example",
    "unequal": "y.shape[0] makes n 6",
    "twins": "two Dims are named n",
    "dynamic text": "factor is a str",
    **dict.fromkeys(("float branch", "float check", "float power"), "needs the value of a dynamic float"),
}


@pytest.mark.lengthy
def test_what_a_plan_cannot_hold_is_refused_at_its_line(tmp_path):
    script = SCRIPTS / "faults.py"
    done = harness.drydock("build", script, "-o", tmp_path / "x.dock", "--target", "sm_90", "--budget", "20", status=1)
    messages = json.loads(done.stdout)
    assert messages.keys() == REFUSED.keys()
    assert {name: text for name, text in messages.items() if REFUSED[name] not in text} == {}
    lines = {text.rpartition("  # ")[2]: number for number, text in enumerate(script.read_text().splitlines(), 1)}
    marked = lines.keys() & REFUSED.keys()
    assert len(marked) == 11 and all(f"faults.py:{lines[name]}" in messages[name].split("\n")[0] for name in marked)
    assert "swallowed cannot be exported" in done.stderr  # although the script caught it


@pytest.mark.lengthy
def test_a_plan_that_differs_from_its_wrapper_fails_the_build(tmp_path):
    done = build(
        tmp_path,
        """
        def by_type(x):
            return add(x, x, 2.0 if not hasattr(x.shape[0], "node") and x.shape[0] == 77 else 1.0)
        drydock.function(by_type, (ones(5),), dynamic_shapes=({0: n},))
        """,
        "--exact-only",
        status=1,
    )
    assert "differs from it at n=77: argument factor of axpy is 1.0 in the plan, and 2.0 in the wrapper" in done.stderr
    assert not (tmp_path / "out.dock").exists()


LIMITED = """
    @triton.jit
    def narrow(x, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK <= 4)
        tl.store(x + tl.arange(0, BLOCK), 0.0)

    def clear(x):
        narrow[(1,)](x, triton.next_power_of_2(x.shape[0]))

    SMS = torch.cuda.get_device_properties(0).multi_processor_count

    def scaled(x):
        return add(x, x, SMS / 2)

    drydock.function(clear, (ones(2),), dynamic_shapes=({0: Dim("n", min=1, max=8)},))
    drydock.function(scaled, (ones(5),), dynamic_shapes=({0: n},))
"""


@pytest.mark.parametrize(("release", "other"), [("2.3", "sm_80"), ("3.2", "gfx942")])
@pytest.mark.releases
def test_each_target_has_a_plan_of_its_own_on_old_releases_too(tmp_path, release, other):
    copying = "    drydock.function(padded_transpose, (ones(4, 8), 3), dynamic_shapes=({0: n}, None))\n"
    done = build(
        tmp_path, LIMITED + copying, "--exact-only", "--triton", release, "--target", "sm_90", "--target", other
    )
    assert "have no variant, as under the JIT" in done.stderr and "so scaled runs only on a GPU with 132" in done.stderr
    assert "rejects 5 <= n <= 8: a kernel of it does not compile" in done.stdout
    for target, count in (("sm_90", 132), (other, {"sm_80": 108, "gfx942": 304}[other])):
        ((arguments, _, variant),) = dry_run(tmp_path / "out.dock", "scaled", ("fp32", 7), target=target)[2]
        assert arguments[2][4][2] == count / 2 and isinstance(variant, int)
