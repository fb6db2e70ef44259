"""Models that are only a list of tensors, and what loading them leaves on the recording driver."""

from dataclasses import replace

import numpy as np
from recording.control import Driver
from support.fuzz import seeds
from support.models import TENSORS

from drydock.bundle import write_bundle
from drydock.schema.dtypes import DTYPE_SIZES
from drydock.schema.model import ModelTensor, Role

TINY = {
    "embedding.weight": np.arange(512, dtype="f4").reshape(32, 16),
    "head.bias": np.arange(16, dtype="f4") / 4,
}


def weight(name, shape, strides=None, dtype="fp32", **changes):
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    tensor = ModelTensor((name,), Role.WEIGHT, dtype, tuple(shape), tuple(strides or dense), b"", True)
    return replace(tensor, **changes)


NO_WEIGHTS = {  # the tiny model's weights as constants
    key: replace(tensor, role=Role.CONSTANT, pattern=bytes(4), is_in_state_dict=False)
    for key, tensor in TENSORS.items()
    if tensor.role == Role.WEIGHT
}


def bundle_of(path, *tensors):
    """A model that needs only these tensors of a checkpoint. It can be loaded, but not called."""
    contents = seeds.model_contents()
    (function,) = contents.functions
    model = replace(function.model, name="forward", tensors=(*(TENSORS | NO_WEIGHTS).values(), *tensors))
    write_bundle(path, replace(contents, functions=(replace(function, model=model),)))
    return path


def addresses(model, name="forward"):
    """Where a loaded model has each tensor on the recording driver, by its first name."""
    instance = model._instances[name]
    return {one.name: at for one, at in zip(instance.model.tensors, instance.weights.addresses(), strict=True)}


def on_device(model, name, dtype="f4", backend="cuda"):
    """A copy of that tensor's elements, read by the strides that it was built with."""
    tensor = next(one for one in model._instances["forward"].model.tensors if name in one.names)
    memory = bytes(Driver(backend).memory(addresses(model)[tensor.name], tensor.size))
    return np.ndarray(tensor.shape, dtype, memory, 0, [DTYPE_SIZES[tensor.dtype] * step for step in tensor.strides])
