"""Memory planning on hand-written IR, and the sweep that checks its result."""

import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drydock.plan import ir
from drydock.plan.passes.lowering import lower
from drydock.plan.passes.memory import SLOT_ALIGNMENT, plan_memory
from drydock.plan.passes.packing import pack
from drydock.plan.verify.compare import overlap_while_live
from drydock.schema.constants import to_value
from drydock.schema.expressions import Variable, evaluate, multiply
from drydock.schema.function import Dimension, TreeSpec, ValueKind

N = Variable(0)
SIGNATURE = ir.Signature(
    (Dimension("n", 1, 100, 0),), (ir.Input("n", ValueKind.INT, shape=(N,)),), (), (1,), TreeSpec("port"), 1
)
WORKSPACE = 1  # the memory after one input and no output


def trace_of(sizes, uses, options=(), outputs=()):
    """`uses` has the buffers of each step."""

    def step(buffers):
        arguments = tuple(ir.Argument("x", ir.Pointer(buffer, 0, "fp32")) for buffer in buffers)
        return ((ir.Launch("kernel@0", arguments, options, (1, 1, 1), "script.py:1"),),)

    outcome = ir.Returned(TreeSpec("fixed", "null"), ("result",) * len(outputs), outputs)
    return ir.Trace((1,), ((1, 100),), (), tuple(map(ir.Buffer, sizes)), tuple(map(step, uses)), outcome)


def offsets_of(trace):
    return {buffer: at.offset for buffer, at in plan_memory(trace, 1).allocations.items()}


def pairwise_overlap(spans, lifetimes):
    return any(
        max(spans[one][0], spans[other][0]) < min(spans[one][1], spans[other][1])
        and max(lifetimes[one][0], lifetimes[other][0]) <= min(lifetimes[one][1], lifetimes[other][1])
        for one, other in itertools.combinations(spans, 2)
    )


SIZES = st.one_of(
    st.integers(0, 2000), st.sampled_from([1, 7, 40, 256, 768, 1024]).map(lambda scale: multiply(scale, N))
)


@given(st.lists(SIZES, min_size=8, max_size=8), st.lists(st.sets(st.integers(0, 7), max_size=3)), st.integers(1, 100))
def test_live_buffers_never_overlap_at_any_size(sizes, uses, n):
    memory = plan_memory(trace_of(sizes, uses), 1)
    times = {buffer: [time for time, used in enumerate(uses) if buffer in used] for buffer in set().union(*uses)}
    starts = {buffer: evaluate(at.offset, (n,)) for buffer, at in memory.allocations.items()}
    spans = {buffer: (start, start + evaluate(sizes[buffer], (n,))) for buffer, start in starts.items()}
    assert spans.keys() == times.keys() and {at.memory for at in memory.allocations.values()} <= {WORKSPACE}
    assert all(not low % SLOT_ALIGNMENT and high <= evaluate(memory.workspace, (n,)) for low, high in spans.values())
    assert not pairwise_overlap(spans, {buffer: (used[0], used[-1]) for buffer, used in times.items()})


@given(st.lists(st.tuples(SIZES, st.integers(0, 6), st.integers(0, 3)), max_size=12), st.integers(1, 100))
def test_nor_do_packed_ones(buffers, n):
    sizes = {buffer: size for buffer, (size, _, _) in enumerate(buffers)}
    lifetimes = {buffer: (first, first + length) for buffer, (_, first, length) in enumerate(buffers)}
    offsets, end = pack(sizes, lifetimes, SLOT_ALIGNMENT)
    starts = {buffer: evaluate(offsets[buffer], (n,)) for buffer in sizes}
    spans = {buffer: (start, start + evaluate(sizes[buffer], (n,))) for buffer, start in starts.items()}
    assert all(not low % SLOT_ALIGNMENT and high <= evaluate(end, (n,)) for low, high in spans.values())
    assert not pairwise_overlap(spans, lifetimes)


def test_a_buffer_takes_the_free_slot_nearest_in_size():
    trace = trace_of([256, 1024, 4096, 4000, 300, 640], [[0, 1, 2], [3, 4], [5]])
    assert offsets_of(trace) == {0: 0, 1: 768, 2: 1792, 3: 1792, 4: 0, 5: 0}
    assert plan_memory(trace, 1).workspace == 1792 + 4096


@pytest.mark.parametrize("unit", [1024, multiply(N, 1024)])
def test_small_buffers_of_a_model_take_the_place_of_a_large_one(unit):
    """An encoder's layer: q, k and v, attention, its projection, a wide product and a narrow one."""
    sizes = [multiply(unit, count) for count in (1, 1, 1, 1, 1, 1, 4, 1)]
    trace = trace_of(sizes, [[0, 1, 2, 3], [1, 2, 3, 4], [0, 4, 5], [5, 6], [5, 6, 7]])
    ends = [evaluate(plan_memory(trace, 1, may_pack=may_pack).workspace, (3,)) for may_pack in (False, True)]
    assert ends == [count * evaluate(unit, (3,)) for count in (8, 6)]


def test_nothing_is_shared_beside_a_users_dependent_launch():
    assert offsets_of(trace_of([4, 4], [[0], [1]], (("launch_pdl", to_value(False)),))) == {0: 0, 1: 0}
    assert offsets_of(trace_of([4, 4], [[0], [1]], (("launch_pdl", to_value(True)),))) == {0: 0, 1: 256}


def test_an_output_lies_in_the_first_result_that_views_it():
    view = ir.View(ir.Pointer(1, 0, "fp32"), (), ())
    memory = plan_memory(trace_of([4, 4], [[0, 1]], outputs=(view, view)), 1)
    assert memory.allocations == {0: (3, 0), 1: (1, 0)}


def calls_to_plan_and_lower(count):
    """Half the buffers stay live to the end, so that there are many slots, deep offsets and many free slots too."""
    uses = [*([at, at + 1] for at in range(count)), *([at] for at in range(0, count, 2))]
    uses += [[at] for at in range(count + 1, 2 * count)]
    trace, calls = trace_of([multiply(1 + at % 50, N) for at in range(2 * count)], uses), itertools.count()
    sys.setprofile(lambda *_: next(calls))
    try:
        lower(SIGNATURE, [trace], [plan_memory(trace, 1)], "sm_90")
    finally:
        sys.setprofile(None)
    return next(calls)


def test_the_work_grows_as_the_launches_do():
    assert calls_to_plan_and_lower(2000) < 8.5 * calls_to_plan_and_lower(250)


INTERVALS = st.tuples(st.integers(0, 12), st.integers(0, 4)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(st.tuples(INTERVALS, INTERVALS), max_size=6))
def test_the_sweep_finds_what_a_check_of_all_pairs_does(buffers):
    spans, lifetimes = ({number: pair[part] for number, pair in enumerate(buffers)} for part in (0, 1))
    assert overlap_while_live(spans, lifetimes) == pairwise_overlap(spans, lifetimes)
