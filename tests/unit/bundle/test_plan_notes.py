"""What a bundle keeps of its plans for the views: the user's lines, the temporaries and the times."""

from dataclasses import replace

import pytest
from support.fuzz import seeds

from drydock.bundle import read_bundle, write_bundle, writer
from drydock.bundle.plan_notes import plan_note
from drydock.schema.errors import DrydockError
from drydock.schema.function import Frame, Profile, Temporary
from drydock.serve.findings import Measured

STACK = (Frame("lib/ops.py", 3, "scale", 2, "launch(\n    x)", True), Frame("f.py", 2, "sizes", 2, "scale(x)", False))
PROFILE = Profile("NVIDIA H100", (64, 0), (0,), (2.5,))


def noted():
    contents = seeds.whole_contents()
    (function,) = contents.functions
    served, rejecting = function.plans[0].regions
    served = served.with_launches(lambda launch: replace(launch, stacks=(STACK, STACK[1:])))
    served = replace(served, temporaries=(Temporary(2, 0, 0, 0),), profiles=(PROFILE,))
    plan = replace(function.plans[0], regions=(served, rejecting), example=(64, 0))
    return replace(contents, functions=(replace(function, plans=(plan,)),))


def test_they_are_read_back_and_a_stripped_bundle_has_none(tmp_path):
    write_bundle(path := tmp_path / "noted.dock", noted())
    (plan,) = read_bundle(path).functions[0].plans
    region = plan.regions[0]
    assert (plan.example, region.temporaries, region.profiles) == ((64, 0), ((2, 0, 0, 0),), (PROFILE,))
    assert plan.launches[0].stacks == (STACK, STACK[1:])
    assert writer.encode_bundle(noted(), strip=True) == writer.encode_bundle(seeds.whole_contents(), strip=True)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["frames"], None),
        (["frames", 0], ["f.py", "2", "", 2, "", False]),
        (["stacks", 0, 0], -1),
        (["plans"], []),
        (["plans", 0, 0], [1]),
        (["plans", 0, 1, 0, 0], [[0], [0]]),
        (["plans", 0, 1, 0, 1], [[99, 0, 0, 0]]),
        (["plans", 0, 1, 0, 1], [[2, 0, 0, 1]]),
        (["plans", 0, 1, 0, 2], [["GPU", [64, 0], [1], [2.5]]]),
        (["plans", 0, 1, 0, 2], [["GPU", [64, 0], [0], [float("nan")]]]),
    ],
)
def test_a_note_that_does_not_fit_its_plan_is_damage(tmp_path, monkeypatch, path, value):
    note = inner = plan_note(noted().functions[0])
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    monkeypatch.setattr(writer, "plan_note", lambda function: note)
    write_bundle(tmp_path / "odd.dock", noted())
    with pytest.raises(DrydockError, match="is damaged: its note on the plans of sizes"):
        read_bundle(tmp_path / "odd.dock")


@pytest.mark.parametrize(("device", "times"), [("NVIDIA H100", [9.0]), ("NVIDIA L4", [9.0, 2.5])])
def test_new_times_replace_those_of_the_same_gpu_model(device, times):
    measured = Measured(profiles={("sizes", 0, 0): [PROFILE._replace(device=device, microseconds=(9.0,))]})
    region = measured.added_to(noted().functions[0]).plans[0].regions[0]
    assert [profile.microseconds[0] for profile in region.profiles] == times
