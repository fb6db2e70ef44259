"""What an export offers for each model, beside its functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from drydock.schema.function import Function
from drydock.schema.model import Model, Role


@dataclass(frozen=True)
class ModelInterface:
    model: Model
    functions: tuple[int, ...]  # their positions among the bundle's
    qualifier: str  # sets its names apart: "" for a bundle's only model, or else as in "_prefill"

    def documentation(self, names: Sequence[str]) -> str:
        """`names` are those of all the bundle's functions."""
        weights = [tensor for tensor in self.model.tensors if tensor.role == Role.WEIGHT]
        needs = (
            f"has {len(weights)} weight{'s' * (len(weights) > 1)}, such as {weights[0].name}"
            if weights
            else "has no weights"
        )
        return f"The model of {', '.join(names[at] for at in self.functions)} {needs}."


def model_interfaces(functions: Sequence[Function]) -> list[ModelInterface]:
    found: dict[str, tuple[Model, list[int]]] = {}
    for position, function in enumerate(functions):
        if function.model:
            found.setdefault(function.model.name, (function.model, []))[1].append(position)
    return [ModelInterface(model, tuple(at), f"_{name}" * (len(found) > 1)) for name, (model, at) in found.items()]
