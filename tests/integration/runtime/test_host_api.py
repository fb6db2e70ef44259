"""What drydock.h gives a host that has no driver of its own. Most checks are in host.c."""

from dataclasses import replace

import pytest
from recording import Launch, Wait

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.function import Opcode, Operation

pytestmark = pytest.mark.sanitizer
on_both = pytest.mark.parametrize("devices", ["sm_90,sm_90", "gfx942,gfx942"])


def test_inputs_outputs_and_written_pointers_are_described_with_no_driver_call(run_c, wrappers, plans):
    run_c("host", "describing", wrappers, plans)


def test_with_no_gpu_results_are_those_on_which_all_targets_agree(run_c, wrappers, plans, tmp_path):
    def changed(function):
        """On its second target it multiplies, and needs a workspace."""
        if function.name not in ("add", "multiply"):
            return function
        first, second = function.plans
        operations = (Operation(Opcode.MULTIPLY, 0, 1), Operation(Opcode.CONSTANT, constant=512))
        regions = (replace(second.regions[0], operations=operations),)
        return replace(function, plans=(first, replace(second, regions=regions)))

    contents = read_bundle(plans)
    write_bundle(tmp_path / "differing.dock", replace(contents, functions=tuple(map(changed, contents.functions))))
    run_c("host", "no_gpu", wrappers, tmp_path / "differing.dock", devices="")


@on_both
@pytest.mark.parametrize("name", ["devices", "variants", "memory", "capturing", "tools"])
def test_a_thread_with_no_context(run_c, wrappers, plans, name, devices):
    run_c("host", name, wrappers, plans, devices=devices)


@on_both
def test_other_streams_are_ordered_around_a_warm_launch_and_once_around_a_call(run_c, wrappers, plans, devices):
    log = run_c("host", "ordering", wrappers, plans, devices=devices)
    before, after = Wait(0x5000, 0x6000), Wait(0x6000, 0x5000)
    seen = [
        record.stream if isinstance(record, Launch) else record for record in log if isinstance(record, Launch | Wait)
    ]
    assert seen == [0x5000, before, 0x5000, after, before, 0x5000, 0x5000, after, Wait(0x7000, 0x5000)]
