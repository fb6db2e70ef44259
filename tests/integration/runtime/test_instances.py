"""Instances and their graphs, from C, on both drivers. Most checks are in instances.c."""

from dataclasses import replace

import pytest
from integration.runtime import handmade
from recording import Attributes, Launch, Wait
from support import models
from support.models import repeated

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.function import IOFlag, Opcode, Operation
from drydock.schema.model import Model, ModelTensor, Role

pytestmark = pytest.mark.sanitizer

DEVICES = {"cuda": "sm_90,sm_90", "hip": "gfx942,gfx942"}
STREAM, OTHER_STREAM = 0x5000, 0x6000
on_both = pytest.mark.parametrize("backend", DEVICES)


def reading_an_address(function, name, change):
    """`change` is given the second launch, and a register that holds one bit of x's address."""
    zero, one, address, page, number, bit = range(2, 8)
    added = (
        Operation(Opcode.ADDRESS, zero),
        Operation(Opcode.CONSTANT, constant=4096),
        Operation(Opcode.FLOOR_DIVIDE, address, page),
        Operation(Opcode.AND, number, one),
    )
    (region,) = function.plans[0].regions
    first, ((second,),) = region.steps
    steps = (first, first, ((change(second, bit),),))
    region = replace(region, operations=region.operations + added, steps=steps)
    return replace(function, name=name, plans=tuple(replace(plan, regions=(region,)) for plan in function.plans))


def with_grid(launch, register):
    return replace(launch, grid=(register, *launch.grid[1:]))


def with_size(launch, register):
    """The pointer is to the workspace, so only the number shows that the launch has changed."""
    x, n, gain = launch.operands
    return replace(launch, operands=(replace(x, memory=2), replace(n, register=register), gain))


def deep(function, name, flags):
    """Its one input has those flags, and is read by each of 16 layers."""
    plans = tuple(replace(plan, inputs=(replace(plan.inputs[0], flags=flags),)) for plan in function.plans)
    return repeated(replace(function, name=name, plans=plans), 16)


def of_another_model(function):
    return replace(function, name="of_another_model", model=Model("of_another_model", (models.TENSORS["total"],)))


@pytest.fixture(scope="module")
def handmade_bundles(built, plain_kernels, tmp_path_factory):
    """The tiny model beside functions of handmade.py, for each backend alone."""
    cache = {name: ModelTensor((name,), Role.STATE, "i32", (16,), (1,), b"\xff" * 4) for name in ("keys", "values")}
    tiny = models.tiny_contents(built, "--target", "sm_90", "--target", "gfx942", **cache)
    plans, scale = handmade.plans(plain_kernels), plain_kernels["scale"]

    def with_contract(name, **fields):
        return replace(
            scale,
            name=name,
            variants=[replace(one, contract=replace(one.contract, **fields)) for one in scale.variants],
        )

    dependent = with_contract("dependent", dependent=True, scratch_per_program=128, scratch_alignment=128)
    clustered = with_contract("clustered", cluster=(2, 1, 1))
    on_a_page = [
        replace(one, guards=(replace(one.guards[0], divisor=4096), *one.guards[1:]))
        for one in with_contract("", shared=1).variants
    ]
    picky = replace(scale, name="picky", variants=(*on_a_page, *scale.variants))
    forward = next(one for one in tiny.functions if one.name == "forward")
    functions = (
        *tiny.functions,
        deep(forward, "reading", IOFlag(0)),
        deep(forward, "writing", IOFlag.MAY_BE_WRITTEN),
        *(function for function in plans.functions if function.name.startswith("then_")),
        handmade.scale_then("then_dependent", scale, dependent),
        handmade.scale_then("then_clustered", scale, clustered),
        handmade.scale_then("then_picky", scale, picky),
        reading_an_address(plans.functions[0], "grid_by_address", with_grid),
        reading_an_address(plans.functions[0], "size_by_address", with_size),
        handmade.scale_then("overlapping", dependent, dependent),
        of_another_model(plans.functions[0]),
    )
    long = replace(
        repeated(plans.functions[0], 4000), name="long", model=next(filter(None, (one.model for one in tiny.functions)))
    )
    paths = {}
    for backend, devices in DEVICES.items():
        kept = [
            replace(function, plans=tuple(plan for plan in function.plans if plan.target in devices))
            for function in (*functions, long)
        ]
        paths[backend] = tmp_path_factory.mktemp("instances") / "tiny.dock"
        kernels = (*tiny.kernels, *plans.kernels, dependent, clustered, picky)
        write_bundle(paths[backend], replace(tiny, kernels=kernels, functions=tuple(kept)))
    return paths


@pytest.fixture
def scenario(run_c, handmade_bundles):
    def run(name, backend, bundle=None, logs=False, **settings):
        settings |= {"devices": DEVICES[backend], "linking": ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"]}
        return run_c("instances", name, bundle or handmade_bundles[backend], logs=logs, **settings)

    return run


@on_both
def test_state_starts_as_its_pattern_or_the_checkpoints_value_and_returns_to_it(scenario, backend):
    scenario("state", backend)


@on_both
def test_state_is_saved_and_restored_through_the_host_or_the_device(scenario, backend):
    scenario("saved_state", backend)


@on_both
def test_misuse_is_named_and_launches_nothing(scenario, backend):
    assert not any(isinstance(record, Launch) for record in scenario("misuse", backend, logs=True))


@on_both
def test_a_fault_is_reported_once_in_place_of_a_call(scenario, backend):
    scenario("faults", backend)


@on_both
def test_each_call_waits_on_the_device_for_the_last_even_if_its_stream_is_gone(scenario, backend):
    log = [record for record in scenario("streams", backend, logs=True) if isinstance(record, Launch | Wait)]
    brief = log[3].stream
    assert [record if isinstance(record, Wait) else record.stream for record in log] == [
        *(Wait(STREAM), STREAM, STREAM),
        *(Wait(brief, STREAM), brief, brief),
        Wait(OTHER_STREAM, brief),
        *(Wait(STREAM, OTHER_STREAM), STREAM, STREAM),
        *(Wait(STREAM, OTHER_STREAM), Wait(STREAM, STREAM), STREAM, STREAM, Wait(OTHER_STREAM, STREAM)),
    ]


@on_both
def test_replays_equal_direct_launches_whatever_the_kind_of_launch(scenario, backend):
    scenario("seeded", backend)


def test_replays_equal_direct_launches_whatever_the_wrapper(scenario, wrappers, tmp_path):
    contents = read_bundle(wrappers)
    functions = [repeated(function, 2) for function in contents.functions]  # one launch alone gets no graph
    write_bundle(tmp_path / "twice.dock", replace(contents, functions=(*functions, of_another_model(functions[0]))))
    scenario("seeded", "cuda", tmp_path / "twice.dock")


@on_both
@pytest.mark.parametrize("name", ["warm", "switched_off"])
def test_a_warm_call_allocates_nothing_and_never_waits(scenario, backend, name):
    scenario(name, backend)


def test_an_input_that_moves_costs_no_update_for_each_layer(scenario):
    scenario("moving_inputs", "cuda")


def test_a_refusal_in_the_middle_of_an_update_leaves_no_wrong_node(scenario):
    scenario("half_updated", "cuda")


@on_both
def test_a_replay_is_given_the_devices_address_of_pinned_memory(scenario, backend):
    scenario("pinned_inputs", backend)


def test_a_replay_keeps_each_launchs_attributes(scenario):
    launches = [record for record in scenario("attributes", "cuda", logs=True) if isinstance(record, Launch)]
    assert launches[1::4] == launches[3::4]
    assert [launch.attributes for launch in launches[3::4]] == [
        Attributes(cooperative=True),
        Attributes(cluster=(2, 1, 1), cluster_policy=1),
        Attributes(pdl=True),
    ]


def test_launches_that_may_overlap_do_not_share_scratch(scenario):
    launches = [record for record in scenario("dependent_scratch", "cuda", logs=True) if isinstance(record, Launch)]
    first, second, *later = (int.from_bytes(launch.parameters[3], "little") for launch in launches)
    assert second >= first + 5 * 128 and first % 128 == second % 128 == 0 and later == [first, second] * 2
    assert all(launch.attributes.pdl for launch in launches[1::2])


@pytest.mark.parametrize("name", ["many_sizes", "long_graphs"])
def test_graphs_are_bounded_and_seldom_made(scenario, name):
    scenario(name, "cuda")


@on_both
def test_the_workspace_and_scratch_seldom_grow_and_free_what_they_outgrow(scenario, backend):
    scenario("growing", backend)


@on_both
def test_a_callers_capture_gets_the_launches_and_keeps_their_memory(scenario, backend):
    scenario("within_a_capture", backend)


@on_both
def test_a_captured_call_waits_for_the_last_one_of_its_own_capture_and_of_no_other(scenario, backend):
    scenario("order_in_captures", backend)


@on_both
def test_each_driver_call_fails_in_turn_nothing_leaks_and_a_later_call_works(scenario, backend):
    scenario("failing", backend)


def test_an_instance_runs_only_in_its_own_context(scenario):
    scenario("contexts", "cuda")


@on_both
def test_a_forked_child_is_refused_and_can_free_an_instance(scenario, backend):
    scenario("forking", backend)


@on_both
def test_threads_have_instances_of_their_own_and_share_one(scenario, backend):
    scenario("threads", backend, sanitize="thread")
