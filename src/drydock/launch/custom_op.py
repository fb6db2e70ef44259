"""A bundle's function as a `torch.library` custom op."""

import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from drydock import _native
from drydock.launch.shapes import fake_outputs
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function, ValueKind

_TYPES = {ValueKind.TENSOR: "Tensor", ValueKind.INT: "SymInt", ValueKind.FLOAT: "float"}


def _argument_names(function: Function) -> Iterator[str]:
    """`kv[0]` becomes `kv_0`."""
    taken = {"self"}
    for given in function.inputs:
        name = re.sub(r"\W+", "_", given, flags=re.ASCII).strip("_") or "input"
        while name in taken or keyword.iskeyword(name):
            name += "_"
        taken.add(name)
        yield name


def _returned_kinds(function: Function, written: set[int]) -> list[ValueKind]:
    """The op returns nothing if every result aliases a mutated input, since the caller already has those."""
    regions = [region for plan in function.plans for region in plan.served_regions]
    outputs = [spec for region in regions for spec in region.outputs]
    if all(spec.kind == ValueKind.TENSOR and spec.memory in written for spec in outputs):
        return []
    return [spec.kind for spec in regions[0].outputs]


def _check(name: str, function: Function, returned: Sequence[ValueKind], written: set[int]) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise DrydockError(f'{name!r} is no name for a custom op. Write one such as "mylib::{function.name}".')
    if not any(spec.kind == ValueKind.TENSOR for spec in function.plans[0].inputs):
        raise DrydockError(f"{function.name} takes no tensor, which a custom op must. Declare it with one.")
    for output, kind in zip(function.outputs, returned, strict=False):
        if kind != ValueKind.TENSOR and (kind != ValueKind.INT or written):
            what = "a custom op that writes to its inputs" if kind == ValueKind.INT else "a custom op"
            raise DrydockError(
                f"{function.name}: its {output} is a number ({kind.name.lower()}) that torch.compile cannot take from "
                f"{what}. Declare a wrapper that leaves it out."
            )


def _strided_clone(tensor: torch.Tensor) -> torch.Tensor:
    """Copy the tensor and keep its strides, even if they leave gaps or overlap."""
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
    span = (copy.untyped_storage().nbytes() // copy.element_size(),)
    if tensor.numel():
        copy.as_strided(span, (1,)).copy_(tensor.as_strided(span, (1,)))
    return copy


def _unaliased(outputs: Sequence[Any], inputs: Sequence[Any]) -> Iterator[Any]:
    """torch requires each result of an op to start at offset 0 of a storage of its own."""
    seen = {given.untyped_storage()._cdata for given in inputs if isinstance(given, torch.Tensor)}
    for output in outputs:
        if isinstance(output, torch.Tensor):
            storage = output.untyped_storage()._cdata
            if storage in seen or output.storage_offset():
                yield _strided_clone(output)
                continue
            seen.add(storage)
        yield output


def _as_returned(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def register(
    name: str, function: Function, bundle: _native.Bundle, position: int, call: Callable[..., tuple[Any, ...]]
) -> Any:
    """`call` takes the inputs and returns the outputs, both flat."""
    written = {index for plan in function.plans for index in plan.written_inputs}
    names, returned = list(_argument_names(function)), _returned_kinds(function, written)
    _check(name, function, returned, written)

    def run(*given: Any) -> Any:
        outputs = call(*given)
        return _as_returned(list(_unaliased(outputs, given))) if returned else None

    def fake(*given: Any) -> Any:
        if not returned:
            return None
        kinds = (spec.kind for spec in function.plans[0].inputs)
        inputs = [float(one) if kind == ValueKind.FLOAT else one for one, kind in zip(given, kinds, strict=True)]
        return _as_returned(fake_outputs(bundle, position, inputs))

    arguments = (
        f"{_TYPES[spec.kind]}{f'(a{index}!)' * (index in written)} {names[index]}"
        for index, spec in enumerate(function.plans[0].inputs)
    )
    results = ", ".join(_TYPES[kind] for kind in returned)
    schema = f"({', '.join(arguments)}) -> {results if len(returned) == 1 else f'({results})'}"
    op = torch.library.custom_op(name, run, mutates_args=[names[index] for index in sorted(written)], schema=schema)
    op.register_fake(fake)
    return op
