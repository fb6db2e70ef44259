"""Bundles with a model, made with no Inductor: some inputs of a wrapper's plan become the model's tensors.

The tiny model, all in fp32, has these functions. `double` is beside them, and has no model.

    forward(ids: i64[n]) -> [n, 16]    2 * (table[ids] * scale + bias + total), for n from 1 to 64. Two launches
    remember(x: [16]) -> [16]          adds x to total, and returns total + offset. Two launches
    double(x: [n, 16]) -> [n, 16]
"""

import struct
from dataclasses import replace

import numpy as np
from safetensors.numpy import save_file
from support.harness import DATA

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.function import ValueKind
from drydock.schema.model import Model, ModelTensor, Role

SCRIPT = DATA / "functions/tiny_model.py"
FAULT_MESSAGE = "tiny_model.py:20: an index is outside 0 to 31"
TENSORS = {  # by the name of the wrappers' input
    "table": ModelTensor(("embedding.weight", "head.weight"), Role.WEIGHT, "fp32", (32, 16), (16, 1), b"", True),
    "bias": ModelTensor(("head.bias",), Role.WEIGHT, "fp32", (16,), (1,), b"", True),
    "scale": ModelTensor(("scale",), Role.CONSTANT, "fp32", (16,), (1,), struct.pack("<16f", *range(16))),
    "total": ModelTensor(("total",), Role.STATE, "fp32", (16,), (1,), struct.pack("<f", 1)),
    "offset": ModelTensor(("offset",), Role.STATE, "fp32", (16,), (1,), struct.pack("<2f", 0, 5), True),
    "fault": ModelTensor((), Role.FAULT, "i32", (1,), (1,)),
}
WEIGHTS = {
    "head.weight": np.arange(512, dtype=np.float32).reshape(32, 16),
    "head.bias": np.arange(16, dtype=np.float32) / 2,
}


def checkpoint(folder):
    save_file(WEIGHTS, path := folder / "model.safetensors")
    return path


def with_model(function, model, numbers):
    """`numbers` maps the names of inputs to those of the model's tensors. No Dim or output may rest on one."""
    kept = [index for index, name in enumerate(function.inputs) if name not in numbers]
    kept += range(len(function.inputs), len(function.inputs) + len(function.outputs) + 1)
    memories = {old: new for new, old in enumerate(kept)}
    tensors = {index: len(kept) + numbers[name] for index, name in enumerate(function.inputs) if name in numbers}

    def operand_with(operand):
        if operand.kind == ValueKind.POINTER:
            return replace(operand, memory=(memories | tensors)[operand.memory])
        return replace(operand, items=tuple(map(operand_with, operand.items)))

    def region_with(region):
        moved = region.with_launches(lambda one: replace(one, operands=tuple(map(operand_with, one.operands))))
        outputs = (replace(one, memory=memories[one.memory]) if one.dtype else one for one in region.outputs)
        return replace(moved, outputs=tuple(outputs))

    def without_tensors(items):
        return tuple(item for index, item in enumerate(items) if index in memories)

    plans = tuple(
        replace(
            plan,
            dimensions=tuple(replace(one, input=memories[one.input]) for one in plan.dimensions),
            inputs=without_tensors(plan.inputs),
            regions=tuple(map(region_with, plan.regions)),
        )
        for plan in function.plans
    )
    inputs = without_tensors(function.inputs)
    parameters = replace(function.parameters, items=without_tensors(function.parameters.items), keys=inputs)
    return replace(function, inputs=inputs, parameters=parameters, positional=len(inputs), plans=plans, model=model)


def repeated(function, times):
    def plan_with(plan):
        return replace(plan, regions=tuple(replace(region, steps=region.steps * times) for region in plan.regions))

    return replace(function, plans=tuple(map(plan_with, function.plans)))


def tiny_contents(built, *flags, **changes):
    """`changes` replace tensors of TENSORS, or add ones that no launch uses. `flags` are the build's."""
    tensors = TENSORS | changes
    model = Model("forward", tuple(tensors.values()), (FAULT_MESSAGE,))
    numbers = {name: number for number, name in enumerate(tensors)}
    found = read_bundle(built(SCRIPT, *flags))
    functions = (one if one.name == "double" else with_model(one, model, numbers) for one in found.functions)
    return replace(found, functions=tuple(functions))


def tiny_bundle(built, path, *flags, **changes):
    write_bundle(path, tiny_contents(built, *flags, **changes))
    return path
