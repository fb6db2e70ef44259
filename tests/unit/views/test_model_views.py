"""`inspect`, `diff` and a build's summary, on bundles with a model."""

import json
from dataclasses import replace

import pytest
from support import models
from support.fuzz import seeds

from drydock.bundle import write_bundle
from drydock.schema.model import ModelTensor, Role
from drydock.views import tables
from drydock.views.diff.api import compare
from drydock.views.inspect.functions import function_lines
from drydock.views.inspect.models import folded_name

LAYERS, KERNELS = 80, 30


def weight(name, *shape):
    return ModelTensor((name,), Role.WEIGHT, "bf16", shape, (1,) * len(shape), is_in_state_dict=True)


def large(width=512, scale=models.TENSORS["scale"]):
    """Each layer launches each kernel once. Besides the layers, 20 weights have names of their own."""
    contents = seeds.model_contents()
    (kernel,), (function,) = contents.kernels, contents.functions
    kernels = tuple(replace(kernel, name=f"drydock_fused_{number}", id=f"{number:02}ab") for number in range(KERNELS))
    (plan,) = function.plans
    steps = tuple(((replace(plan.launches[0], kernel=one.qualified_name),),) for one in kernels) * LAYERS
    plan = replace(plan, regions=(replace(plan.regions[0], steps=steps),))
    layers = [weight(f"layers.{layer}.{name}.weight", width) for layer in range(LAYERS) for name in ("up", "down")]
    tensors = (*(models.TENSORS | {"scale": scale}).values(), *layers, *(weight(f"w{at}", 1) for at in range(20)))
    function = replace(function, plans=(plan,), model=replace(function.model, tensors=tensors))
    return replace(contents, kernels=kernels, functions=(function,))


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_inspect_gives_a_models_tensors_workspace_and_launches(built, tmp_path, command):
    path = models.tiny_bundle(built, tmp_path / "tiny.dock")
    assert {
        "2 launches, 64 B to 4.0 KiB of workspace",
        "model of forward, remember: 2 weights (2.1 KiB), 1 constant (64 B), 2 state tensors (128 B), 1 index check",
        "weight embedding.weight = head.weight fp32[32, 16] 2.0 KiB",
        "state total fp32[16] 64 B",
    } <= set(lines_of(command("inspect", path).stdout))
    facts = json.loads(command("inspect", path, "--json").stdout)
    double, forward, _ = facts["functions"]
    assert [(one["model"], one["launches"]) for one in (double, forward)] == [(None, 1), ("forward", 2)]
    assert forward["workspace_bytes"] == {"least": 64, "most": 4096}
    arguments = forward["plans"][0]["regions"][0]["steps"][0][0][0]["arguments"]
    assert arguments == ["ids", "embedding.weight", "head.bias", "scale", "total", "a fault", "workspace"]
    (model,) = facts["models"]
    assert (model["weight_bytes"], model["constant_bytes"], model["state_bytes"]) == (2112, 64, 128)
    assert [one["role"] for one in model["tensors"]] == ["weight", "weight", "constant", "state", "state"]


def test_a_large_model_fits_a_terminal(tmp_path, command):
    write_bundle(path := tmp_path / "large.dock", large())
    text = command("inspect", path).stdout
    lines = lines_of(text)
    assert len(lines) < KERNELS + 35 and max(map(len, text.splitlines()[1:])) <= 120
    assert "weight layers.N.up.weight 80 x bf16[512] 80.0 KiB" in lines
    assert "weight and 8 more, which --json lists 16 B" in lines
    assert f"{LAYERS * KERNELS} launches of {KERNELS} kernels" in text
    assert sum(line.startswith(f"{LAYERS} 2 ") for line in lines) == KERNELS
    one = command("inspect", path, "--kernel", "@07").stdout
    assert "drydock_fused_7(" in one and "fused_8" not in one and "model of" not in one
    assert f"It has: {KERNELS} kernels of plans, which" in command("show", path, "x", status=None).stderr


@pytest.mark.parametrize(
    ("name", "folded"),
    [
        ("a.12.fc1.weight", "a.N.fc1.weight"),
        ("key_cache_3", "key_cache_N"),
        ("kv[7]", "kv[N]"),
        ("c_01ab23", "c_01ab23"),
    ],
)
def test_only_whole_numbers_are_folded(name, folded):
    assert folded_name(name) == folded


def test_a_builds_summary_does_not_list_each_kernel_of_a_model():
    contents = large()
    labels = [cell.plain for cell in tables.summary(contents).columns[0].cells]
    assert labels == [f"{KERNELS} kernels of plans", f"{KERNELS} kernels of plans (untuned)"]
    function, model = function_lines(contents)
    assert f"{LAYERS * KERNELS} launches" in function and "182 weights" in model


@pytest.mark.parametrize(
    ("change", "lines", "fails"),
    [
        ({}, [], False),
        (
            {"width": 64},
            [f"weight layers.N.{one}.weight (all 80) bf16[512] -> bf16[64]" for one in ("up", "down")],
            True,
        ),
        ({"scale": replace(models.TENSORS["scale"], pattern=bytes(4))}, ["constant scale has another value"], False),
        ({"scale": weight("gain", 4)}, ["weight gain was added, as bf16[4]", "constant scale was removed"], True),
    ],
)
def test_diff_names_what_changed_in_a_model(change, lines, fails):
    report = compare(replace(large(), kernels=()), replace(large(**change), kernels=()), None, None, None)
    assert report.lines[:-1] == [f"model sizes: {line}" for line in lines] and bool(report.failure) == fails
