"""Gives a bundle's models the weights that `drydock.load` was passed."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from drydock.launch.models.instance import Instance
from drydock.launch.models.tensors import CUDA, Source, loaded_sources, read_sources
from drydock.schema.errors import DrydockError, suggestion

_CURRENT = -1


def device_number(device: Any) -> int:
    """Takes a number, "cuda:1", or a device of torch, CuPy or JAX."""
    if device is None:
        return _CURRENT
    text = str(getattr(device, "id", device))
    if getattr(device, "platform", "gpu") != "gpu" or not (found := re.fullmatch(r"cuda|(?:cuda:)?([0-9]{1,4})", text)):
        raise DrydockError(f'device is {device!r}. Pass the number of a GPU, or one such as "cuda:1".')
    return int(found[1] or _CURRENT)


def choose_models(path: str, instances: Sequence[Instance], name: str | None) -> Sequence[Instance]:
    names = [instance.model.name for instance in instances]
    if name is not None and name not in names:
        known = f"{suggestion(name, names)} Its models are: {', '.join(names)}" if names else " Leave out model=."
        raise DrydockError(f"{path} has no model named {name}.{known}")
    return instances if name is None else [instances[names.index(name)]]


def _start(instance: Instance, sources: Mapping[str, Source], device: int, convert: bool) -> None:
    on_gpus = Counter(source.layout.device for source in sources.values() if source.layout.memory >= CUDA)
    if device == _CURRENT and on_gpus:
        device = on_gpus.most_common(1)[0][0]
    weights = instance.make_weights(tuple((name, source.layout) for name, source in sources.items()), device, convert)
    addresses = set(weights.addresses()) - {0}
    weights.borrowed = [source.owner for source in sources.values() if source.layout.address in addresses]
    instance.start(weights)


def _choice_among(instances: Sequence[Instance]) -> str:
    names = " or ".join(f"model={instance.model.name!r}" for instance in instances)
    return f"Load the bundle once for each model, with {names}."


def share_weights(instances: Sequence[Instance], others: Sequence[Instance], device: int, convert: bool) -> None:
    """Each model takes those of its namesake. A bundle's only model may have any name."""
    loaded = {one.model.name: loaded_sources(one.model, one.weights) for one in others if one.names and one.weights}
    takers = [instance for instance in instances if instance.names]
    if len(takers) == len(loaded) == 1:
        loaded = {takers[0].model.name: loaded.popitem()[1]}
    shared = [instance for instance in takers if instance.model.name in loaded]
    if not shared and (wanting := [instance.model.name for instance in takers if instance.needs_weights]):
        raise DrydockError(
            f"weights is a bundle that has loaded none for {' or '.join(wanting)}. Pass one that has them, and is open."
        )
    for instance in shared:
        _start(instance, loaded[instance.model.name], device, convert)


def _as_source(weights: Any) -> bytes | Mapping[Any, Any]:
    if isinstance(weights, str | os.PathLike):
        if b"\0" not in (path := os.fsencode(weights)):
            return path
    elif isinstance(weights, Mapping):
        return weights
    elif callable(getattr(weights, "state_dict", None)):
        return dict(weights.state_dict())
    raise DrydockError(
        f"weights is a {type(weights).__name__} that names no tensors. Pass a mapping of names to tensors, a module, "
        "the path of a .safetensors file or of its folder, or a model that the same load() gave."
    )


def load_weights(path: str, instances: Sequence[Instance], weights: object, device: int, convert: bool) -> None:
    source = _as_source(weights)
    takers = [instance for instance in instances if instance.names]
    if not takers and (isinstance(source, bytes) or len(source)):
        raise DrydockError(
            f"{instances[0].model.name if len(instances) == 1 else path} takes no weights, so these would have no "
            "effect. Leave out weights=, or declare its functions with weights= the module that has them."
        )
    counts = Counter(name for instance in takers for name in instance.names)
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        raise DrydockError(f"several models of {path} have a weight named {repeated[0]}. {_choice_among(takers)}")
    for instance in takers:
        try:
            if isinstance(source, bytes):
                instance.start(instance.make_weights(source, device, convert))
            else:
                _start(instance, read_sources(instance.model.name, instance.names, source), device, convert)
        except DrydockError as error:
            if len(takers) == 1:
                raise
            raise type(error)(f"{error}\nIf the models' weights lie apart: {_choice_among(takers)}") from None
