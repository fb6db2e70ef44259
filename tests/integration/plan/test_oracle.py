"""A small model's plans, run on the CPU. `verify` passes the right ones, and says where a damaged one goes wrong."""

import re
from dataclasses import replace

import pytest
from support import harness, oracle

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.function import ValueKind
from drydock.schema.model import Role

pytestmark = pytest.mark.lengthy

SCRIPT = harness.SCRIPTS / "small_decoder.py"
SOURCE, TARGET, COUNT = range(3)  # the arguments of squared_relu


@pytest.fixture(scope="module")
def bundle(built):
    return built(SCRIPT, "--configs", "all")


def own_step(region):
    return next(at for at, step in enumerate(region.steps) if step[0][0].kernel.startswith("squared_relu@"))


def with_operand(region, old, new):
    """From the script's own kernel on."""
    later = replace(region, steps=region.steps[own_step(region) :]).with_launches(
        lambda launch: replace(launch, operands=tuple(new if one == old else one for one in launch.operands))
    )
    return replace(region, steps=region.steps[: own_step(region)] + later.steps)


def dropped(region, operands):
    return replace(region, steps=region.steps[: own_step(region)] + region.steps[own_step(region) + 1 :])


def overlapped(region, operands):
    """The kernel's target takes the place of the product's input, which is still needed."""
    product = region.steps[own_step(region) - 1][0][0].operands
    needed = next(one for one in product if one.kind == ValueKind.POINTER and one.memory == operands[TARGET].memory)
    assert needed.register not in (operands[SOURCE].register, operands[TARGET].register)
    return with_operand(region, operands[TARGET], needed)


def with_own(region, change):
    at = own_step(region)
    step = change(replace(region, steps=region.steps[at : at + 1])).steps
    return replace(region, steps=region.steps[:at] + step + region.steps[at + 1 :])


def short(region, operands):
    """One program, as along its second axis."""
    return with_own(region, lambda own: own.with_launches(lambda launch: replace(launch, grid=(launch.grid[1],) * 3)))


def long(region, operands):
    """It takes the count of bytes for that of elements."""
    count = replace(operands[COUNT], register=operands[SOURCE].size)
    return with_own(region, lambda own: with_operand(own, operands[COUNT], count))


@pytest.fixture(scope="module")
def faults(bundle, tmp_path_factory):
    """By damage, what is found in a bundle that has only `prefill`."""
    contents, folder = read_bundle(bundle), tmp_path_factory.mktemp("damaged")
    (function,) = (function for function in contents.functions if function.name == "prefill")
    ((plan,), model) = function.plans, function.model
    (region,) = plan.regions
    operands = region.steps[own_step(region)][0][0].operands
    damaged = {
        damage.__name__: replace(function, plans=(replace(plan, regions=(damage(region, operands),)),))
        for damage in (dropped, overlapped, short, long)
    }
    tensors = (replace(one, role=Role.CONSTANT) if one.name == "cache" else one for one in model.tensors)
    damaged["constant"] = replace(function, model=replace(model, tensors=tuple(tensors)))
    for name, changed in damaged.items():
        write_bundle(folder / name, replace(contents, functions=(changed,)))
    found = oracle.findings([folder / name for name in damaged], SCRIPT)
    return {name: "\n".join(one.faults) for name, one in zip(damaged, found, strict=True)}, own_step(region) + 1


def test_verify_passes_the_plans_and_the_instance_with_state_carried_over(bundle, drivers):
    rows = [line.split() for line in oracle.on_driver(drivers, "verify", bundle, SCRIPT).stdout.splitlines()[2:]]
    assert {row[-1] for row in rows} == {"passes"}
    assert {"tokens=7", "tokens=2", "tokens=9", "its"} < {row[1] for row in rows}
    assert all(0 < float(row[3]) < 0.02 for row in rows if row[0] == "prefill")


def test_each_damage_is_found_at_its_launch(faults):
    found, own = faults
    assert re.search(
        rf"result departs .* it is .* first launch that departs is {own} of \d+: drydock_", found["dropped"]
    )
    assert re.search(rf"first launch that departs is {own + 1} of \d+: drydock_", found["overlapped"])
    assert re.search(rf"departs is {own} of \d+: squared_relu, for \S*small_decoder.py:39", found["short"])
    assert re.search(rf"launch {own}, squared_relu .*: it reads byte \d+ of source, which has 448", found["long"])
    assert "eager torch changes cache, which is not state in the bundle" in found["constant"]


def test_tune_stores_winners_that_the_runtime_takes(bundle, drivers, tmp_path):
    """The made-up clock favours the config with the fewest programs, which the build did not put first."""
    tuned = tmp_path / "tuned.dock"
    report = oracle.on_driver(drivers, "tune", bundle, SCRIPT, "-o", tuned, "--drop-losers").stdout
    assert re.search(r"squared_relu +count=224 +BLOCK=256", report)
    assert re.search(r"squared_relu +count=32 +BLOCK=64", report)
    (region,) = read_bundle(tuned).functions[1].plans[0].regions
    own = {one.point: (one.choices[own_step(region)], one.microseconds[own_step(region)]) for one in region.profiles}
    assert own[7,] == (1, 1.0) and own[9,] == (1, 2.0)
    code = """
        import sys, drydock
        from recording.arrays import ExchangeArray
        from recording.control import Driver
        from drydock.bundle import read_bundle
        for path in sys.argv[1:]:
            stored = [one for one in read_bundle(path).functions[0].model.tensors if one.is_in_state_dict]
            model = drydock.load(path, weights={one.name: ExchangeArray(one.shape, "bfloat16") for one in stored})
            with Driver().on_launch(lambda launch: launch.symbol == "squared_relu" and print(launch.grid[0])):
                model.prefill(ExchangeArray(9, "int64"))
    """
    assert harness.python(code, bundle, tuned, env=drivers.environment("sm_90")).stdout.split() == ["5", "2"]
