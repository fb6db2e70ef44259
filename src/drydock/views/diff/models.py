"""What differs between the models of two bundles."""

from collections import defaultdict
from collections.abc import Iterator

from drydock.schema.kernel import Contents
from drydock.schema.model import Model, ModelTensor, Role
from drydock.views.inspect.models import folded_name, models_and_functions, short_name, type_text


def _by_name(model: Model) -> dict[tuple[str, int], ModelTensor]:
    """The constants of different targets may share a name, so each key has a count."""
    named = defaultdict(list)
    for tensor in model.tensors:
        if tensor.role != Role.FAULT:
            named[tensor.name].append(tensor)
    return {(name, count): tensor for name, tensors in named.items() for count, tensor in enumerate(tensors)}


def _change(old: ModelTensor, new: ModelTensor) -> tuple[str, bool]:
    """In words, and whether a checkpoint or a caller may notice."""
    if old.role != new.role:
        return f"is now {'a ' * (new.role != Role.STATE)}{new.role.name.lower()}", True
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return f"{type_text(old)} -> {type_text(new)}", new.is_in_state_dict
    if (old.names, old.is_in_state_dict) != (new.names, new.is_in_state_dict):
        return "has other names in a checkpoint", True
    if old.strides != new.strides:
        return f"strides {list(old.strides)} -> {list(new.strides)}", False
    return f"has another {'initial ' * (new.role == Role.STATE)}value", False


def _changes(old: Model, new: Model) -> Iterator[tuple[ModelTensor, str, bool]]:
    ours, theirs = _by_name(old), _by_name(new)
    for key, tensor in (theirs | ours).items():
        if key not in ours:
            yield tensor, f"was added, as {type_text(tensor)}", tensor.is_in_state_dict and not tensor.pattern
        elif key not in theirs:
            yield tensor, "was removed", False
        elif tensor != theirs[key]:
            yield tensor, *_change(tensor, theirs[key])


def model_changes(old: Contents, new: Contents) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is a change of contract. Tensors that differ only by a number share a line."""
    theirs = {model.name: model for model, _ in models_and_functions(new)}
    for model, _ in models_and_functions(old):
        groups = defaultdict(list)
        for tensor, change, is_contract in _changes(model, theirs.get(model.name, model)):
            groups[tensor.role, folded_name(short_name(tensor)), change, is_contract].append(short_name(tensor))
        for (role, folded, change, is_contract), names in groups.items():
            which = f"{folded} (all {len(names)})" if len(names) > 1 else names[0]
            yield f"model {model.name[:200]}: {role.name.lower()} {which} {change}", is_contract
