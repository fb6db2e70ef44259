"""Each target and declaration has its own list of a model's tensors, and a bundle has one."""

from dataclasses import replace

import pytest
from support.fuzz.seeds import small_function
from support.models import TENSORS

from drydock.plan.passes.joining import join_functions
from drydock.schema.errors import DrydockError
from drydock.schema.function import Operand, ValueKind
from drydock.schema.model import Model, Role

TABLE, BIAS, SCALE, TOTAL, _, FAULT = TENSORS.values()
FIRST = 5  # the memory of a model's first tensor


def part(target, *tensors, name="f", model="f", faults=()):
    """Its launch points at its output, and then, inside a tuple, at each tensor."""
    function = small_function()
    pointers = tuple(Operand(ValueKind.POINTER, memory=FIRST + at) for at in range(len(tensors)))
    operands = (Operand(ValueKind.POINTER, memory=2), Operand(ValueKind.TUPLE, items=pointers))
    region = function.plans[0].regions[0].with_launches(lambda launch: replace(launch, operands=operands))
    plan = replace(function.plans[0], target=target, regions=(region,))
    return replace(function, name=name, plans=(plan,), model=Model(model, tensors, faults) if tensors else None)


def reached(function):
    """The tensors that each plan points at, by target."""
    assert {plan.launches[0].operands[0].memory for plan in function.plans} == {2}
    return [
        (plan.target, [function.model.tensors[one.memory - FIRST] for one in plan.launches[0].operands[1].items])
        for plan in function.plans
    ]


def test_each_plan_still_reaches_its_own_tensors():
    other = replace(SCALE, pattern=bytes(4))
    ours, theirs = [TABLE, SCALE, TOTAL, FAULT], [FAULT, other, TOTAL, BIAS, SCALE, TABLE]
    parts = [part("sm_90", *ours, faults=("a", "b")), part("sm_80", *theirs, faults=("c", "a")), part("sm_75")]
    (function,) = join_functions(parts, ())
    assert reached(function) == [("sm_90", ours), ("sm_80", theirs), ("sm_75", [])]
    assert function.model == Model("f", (*ours, other, BIAS), ("a", "b", "c"))


def test_functions_that_share_a_model_on_any_target_share_it_on_all():
    parts = [
        *(part("sm_90", TOTAL, name=name, model=name) for name in "fh"),
        part("sm_90", SCALE, name="g", model="g"),
        *(part("sm_80", SCALE, TOTAL, name=name) for name in "fg"),
        part("sm_90", name="plain"),
    ]
    f, g, h, plain = join_functions(parts, ())
    assert f.model is g.model and (f.model.name, h.model.name, plain.model) == ("f", "h", None)
    assert reached(g) == [("sm_90", [SCALE]), ("sm_80", [SCALE, TOTAL])]


def test_declarations_of_one_name_may_have_their_own_constants():
    halves = replace(SCALE, dtype="fp16", pattern=bytes(2))
    (function,) = join_functions([part("sm_90", SCALE, FAULT), part("sm_90", halves, FAULT)], ())
    assert reached(function) == [("sm_90", [SCALE, FAULT]), ("sm_90", [halves, FAULT])]


def test_declarations_of_one_name_may_not_have_their_own_weights():
    with pytest.raises(DrydockError, match=r"f has other weights or state here .* the same weights="):
        join_functions([part("sm_90", TABLE), part("sm_90", TABLE, BIAS)], ())


@pytest.mark.parametrize(
    ("tensor", "change", "words"),
    [
        (TABLE, {"dtype": "fp16"}, r"embedding.weight is fp16\[32, 16\] for sm_80, but fp32\[32, 16\] at f.py:1"),
        (TABLE, {"strides": (1, 32)}, r"strides \[1, 32\] for sm_80"),
        (TABLE, {"names": ("head.weight",)}, "known as head.weight for sm_80, but known as embedding.weight and head"),
        (BIAS, {"role": Role.STATE}, "written for sm_80, but only read"),
        (TOTAL, {"pattern": bytes(4)}, "0x00000000 for sm_80, but filled at first with 0x0000803f"),
    ],
)
def test_targets_must_agree_on_weights_and_state(tensor, change, words):
    with pytest.raises(DrydockError, match=words):
        join_functions([part("sm_90", tensor), part("sm_80", replace(tensor, **change))], ())
