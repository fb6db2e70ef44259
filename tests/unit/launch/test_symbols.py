"""The runtime measures results in a host's symbols as it does in numbers, and asks for few guards."""

import itertools
import operator
import random
from dataclasses import replace

import pytest

from drydock import _native
from drydock.bundle import write_bundle
from drydock.schema.errors import Refusal
from drydock.schema.expressions import Emitter, Variable, apply
from drydock.schema.function import Dimension, Function, IOSpec, Opcode, Operation, Plan, Region, TreeSpec, ValueKind
from drydock.schema.kernel import Contents

pytestmark = pytest.mark.devices(None)

MEANINGS = {"+": operator.add, "*": operator.mul, "//": operator.floordiv, "%": operator.mod, "min": min, "max": max}
MEANINGS |= {"&": operator.and_, "|": operator.or_, "<": operator.lt, "==": operator.eq}
A, B = Variable(0), Variable(1)
WHOLE = ((0, 6), (0, 6))
SHIFT = 1000  # a handle is its value plus this, so one that is taken for a number shows


def measured(bundle, *values, position=0):
    """The one result, and how many guards it took."""
    guards = []

    def arithmetic(operation, left, right):
        if operation == "constant":
            return left + SHIFT
        if operation in ("value", "<", "=="):
            guards.append(operation)
            return left - SHIFT if operation == "value" else MEANINGS[operation](left, right)
        return MEANINGS[operation](left - SHIFT, right - SHIFT) + SHIFT

    (result,) = bundle.measure_symbols(position, tuple(value + SHIFT for value in values), arithmetic)
    return result - SHIFT, len(guards)


def region(bounds, result, requirement=1, rejection=""):
    emitter = Emitter(2)
    required = emitter.register(requirement)
    emitter.operations.append(Operation(Opcode.REQUIRE, required))
    outputs = () if rejection else (IOSpec(ValueKind.INT, offset=emitter.register(result)),)
    workspace = emitter.register(0)
    return Region(bounds, tuple(emitter.operations), outputs=outputs, workspace=workspace, rejection=rejection)


def plan(*regions, bounds=WHOLE, target="sm_90"):
    dimensions = tuple(Dimension(name, *bounds[index], input=index) for index, name in enumerate("ab"))
    return Plan(target, dimensions, (), (IOSpec(ValueKind.INT, offset=0), IOSpec(ValueKind.INT, offset=1)), regions)


@pytest.fixture
def bundle_of(tmp_path):
    def bundle(*plans_of_each):
        parameters = TreeSpec("dict", items=(TreeSpec("port"),) * 2, keys=("a", "b"))
        model = Function("f", "made.py:1", ("a", "b"), ("result",), parameters, 2, TreeSpec("port"), ())
        functions = (replace(model, name=f"f{at:03}", plans=plans) for at, plans in enumerate(plans_of_each))
        write_bundle(tmp_path / "made.dock", Contents((), functions=tuple(functions)))
        return _native.Bundle(tmp_path / "made.dock")

    return bundle


def test_one_rule_that_regions_write_differently_takes_no_guard(bundle_of):
    product = apply(Opcode.MULTIPLY, apply(Opcode.ADD, A, 1), apply(Opcode.MAXIMUM, B, 1))
    expanded = apply(Opcode.ADD, B, apply(Opcode.MULTIPLY, B, A))
    regions = [
        region(((0, 6), (0, 0)), apply(Opcode.ADD, 1, A)),
        region(((0, 0), (1, 6)), B),
        region(((1, 3), (1, 6)), product, apply(Opcode.LESS, A, B)),
        region(((1, 6), (1, 6)), expanded),
    ]
    bundle = bundle_of([plan(*regions)])
    assert [measured(bundle, *sizes) for sizes in ((3, 0), (0, 4), (5, 2))] == [(4, 0), (4, 0), (12, 0)]


def test_regions_and_plans_that_differ_are_told_apart(bundle_of):
    low = plan(region(WHOLE, 0, apply(Opcode.EQUAL, A, 2), "no"), region(((0, 3), (0, 6)), A), bounds=((0, 4), (0, 6)))
    bundle = bundle_of([low, plan(region(((0, 4), (0, 6)), B), region(((5, 5), (0, 6)), 9))])
    assert [measured(bundle, a, 6)[0] for a in (1, 2, 3, 5)] == [1, 6, 3, 9]
    with pytest.raises(Refusal, match="not declared for these sizes"):
        measured(bundle, 6, 6)


def test_targets_must_agree_where_there_is_no_gpu(bundle_of):
    bundle = bundle_of([plan(region(WHOLE, A)), plan(region(WHOLE, B), target="gfx942")])
    assert measured(bundle, 3, 3)[0] == 3
    with pytest.raises(Refusal, match="differ between sm_90 and gfx942"):
        measured(bundle, 3, 4)


@pytest.mark.devices("gfx942")
def test_the_gpu_that_is_present_decides(bundle_of):
    assert measured(bundle_of([plan(region(WHOLE, A)), plan(region(WHOLE, B), target="gfx942")]), 3, 4) == (4, 0)


def test_the_hosts_error_is_raised(bundle_of):
    with pytest.raises(ZeroDivisionError):
        measured(bundle_of([plan(region(WHOLE, apply(Opcode.FLOOR_DIVIDE, A, B)))]), 1, 0)


def random_rule(pick, depth):
    """Gives a function of the two sizes, which folds those that are numbers."""
    if not depth:
        leaf = pick.randrange(-2, 6)
        return lambda sizes: sizes[leaf % 2] if leaf > 2 else leaf
    code = pick.choice([*range(Opcode.ADD, Opcode.POWER), Opcode.ADD, Opcode.MULTIPLY, Opcode.MAXIMUM])
    left, right = random_rule(pick, depth - 1), random_rule(pick, pick.randrange(depth))
    if code in (Opcode.FLOOR_DIVIDE, Opcode.MODULO):
        return lambda sizes: apply(Opcode(code), left(sizes), apply(Opcode.MAXIMUM, right(sizes), 1))
    return lambda sizes: apply(Opcode(code), left(sizes), right(sizes))


def test_random_plans_give_what_their_calls_do(bundle_of):
    pick, plans = random.Random(18), []
    for _ in range(300):
        usual, rare, regions = random_rule(pick, 3), random_rule(pick, 1), []
        for bounds in itertools.product([(0, 0), (1, 1), (2, 4)], [(0, 0), (1, 4)]):
            sizes = [least if least == most else Variable(at) for at, (least, most) in enumerate(bounds)]
            regions.append(region(bounds, (rare if pick.random() < 0.1 else usual)(sizes)))
        plans.append([plan(*regions)])
    bundle, unguarded = bundle_of(*plans), set()
    for position, a, b in itertools.product(range(len(plans)), range(5), range(5)):
        ((data, *_),) = bundle.dry_run(position, "sm_90", [a, b], [0] * 4)[2]
        result, guards = measured(bundle, a, b, position=position)
        assert result == data[2], (position, a, b)
        unguarded |= set() if guards else {position}
    assert 100 < len(unguarded) < 280
