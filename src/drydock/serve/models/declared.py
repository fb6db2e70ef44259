"""Joins a script's live declarations to a bundle's functions and models."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from drydock import _native
from drydock.plan.export.tensors import live_tensors
from drydock.plan.tracer.example import Example
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import evaluate, scalar_value
from drydock.schema.function import TreeSpec, ValueKind
from drydock.schema.kernel import Contents
from drydock.schema.model import Model, ModelTensor, Role, fault_code
from drydock.serve.models.layouts import bytes_of, copy_of, laid_out, torch_dtype, view_of
from drydock.serve.models.stored import Launcher, PlannedCall, Run, StoredFunction


def _from_pattern(stored: ModelTensor) -> torch.Tensor:
    pattern = torch.frombuffer(bytearray(stored.pattern or b"\0"), dtype=torch.uint8).cuda()
    memory = pattern.repeat(stored.size // len(pattern))
    return view_of(memory, torch_dtype(stored.dtype), stored.shape, stored.strides)


class ModelMemory:
    """What an instance would hold. Weights are the script's own tensors, and state is a copy."""

    def __init__(self, model: Model, live: Mapping[str, torch.Tensor]) -> None:
        self.model = model
        self.live: dict[int, torch.Tensor] = {}  # the script's own, by their number in the model
        self.reach(live)
        self.weights = {
            stored.name: self._weight(number, stored)
            for number, stored in enumerate(model.tensors)
            if stored.is_in_state_dict
        }
        self.tensors = list(map(self._initial, model.tensors))

    def reach(self, live: Mapping[str, torch.Tensor]) -> None:
        """A later function may reach tensors that the first did not."""
        for number, stored in enumerate(self.model.tensors):
            found = next((live[name] for name in stored.names if name in live), None)
            if found is not None and (found.dtype, found.shape) == (torch_dtype(stored.dtype), stored.shape):
                self.live.setdefault(number, found.detach())

    def _weight(self, number: int, stored: ModelTensor) -> torch.Tensor:
        if number not in self.live:
            raise DrydockError(
                f"the script has no weight {stored.name} of {stored.dtype}{list(stored.shape)}. Run the script that "
                "the bundle was built from, with the same arguments."
            )
        weight = self.live[number]
        if weight.is_meta:
            raise DrydockError(f"{stored.name} is on the meta device. Have the script put real weights on the GPU.")
        fits = weight.is_cuda and weight.stride() == stored.strides and not weight.data_ptr() % 16
        weight = weight if fits else laid_out(weight, stored.strides)
        return copy_of(weight) if stored.role == Role.STATE else weight

    def _initial(self, stored: ModelTensor) -> torch.Tensor:
        if not stored.is_in_state_dict:
            return _from_pattern(stored)
        return copy_of(self.weights[stored.name]) if stored.role == Role.STATE else self.weights[stored.name]

    def numbers(self, *roles: Role) -> list[int]:
        return [number for number, stored in enumerate(self.model.tensors) if stored.role in roles]

    def state(self) -> dict[int, torch.Tensor]:
        return {number: bytes_of(self.tensors[number]).clone() for number in self.numbers(Role.STATE, Role.FAULT)}

    def restore(self, state: Mapping[int, torch.Tensor]) -> None:
        for number, values in state.items():
            bytes_of(self.tensors[number]).copy_(values)

    def fault(self) -> str:
        """What the launches since the last `restore` have reported."""
        code = max((int(self.tensors[number].item()) for number in self.numbers(Role.FAULT)), default=0, key=abs)
        messages = {fault_code(message): message for message in self.model.faults}
        return messages.get(code, f"the unknown fault {code}") if code else ""


def results_in(value: Any, spec: TreeSpec) -> Iterator[Any]:
    """The outputs within what a function returned."""
    if spec.kind == "port":
        yield value
    for index, item in enumerate(spec.items):
        if item.leaf_count:
            key = spec.keys[index] if spec.kind in ("dict", "record") else index
            is_field = spec.kind == "record" and not isinstance(value, Mapping)
            yield from results_in(getattr(value, str(key)) if is_field else value[key], item)


@dataclass(frozen=True, eq=False)
class Declared:
    stored: StoredFunction
    example: Example
    inputs: Sequence[Any]  # the example's
    planned: PlannedCall  # at the example
    memory: ModelMemory
    live: Mapping[str, torch.Tensor]

    def call(self, function: Any, inputs: Sequence[Any]) -> list[Any]:
        """Call the script's function, or the bundle's, with these inputs. Return the outputs."""
        example = copy.copy(self.example)
        example.fn = function
        return list(results_in(example.call(inputs), self.stored.function.result))

    def new_run(self, call: PlannedCall, inputs: Sequence[Any]) -> Run:
        return Run(call, copies(inputs), self.memory.tensors)


def copies(inputs: Sequence[Any]) -> list[Any]:
    return [copy_of(one) if isinstance(one, torch.Tensor) else one for one in inputs]


class Declarations:
    def __init__(self, path: str, contents: Contents, launcher: Launcher) -> None:
        self._bundle, self._contents, self._launcher = _native.Bundle(path), contents, launcher
        self._kernels = {kernel.qualified_name: kernel for kernel in contents.kernels}
        self._memories: dict[str, ModelMemory] = {}

    def join(self, index: int, declaration: tuple[Any, Any, Any, Any], weights: Any) -> Declared:
        function, example = self._contents.functions[index], Example(*declaration)
        target = self._launcher.choose_target(list(dict.fromkeys(plan.target for plan in function.plans)))
        stored = StoredFunction(self._bundle, index, function, self._kernels, target)
        signature = example.signature
        inputs = [
            example.tensors[number]
            if given.kind == ValueKind.TENSOR
            else scalar_value(given.kind, evaluate(given.shape[0], signature.example))
            for number, given in enumerate(signature.inputs)
        ]
        if any(tensor.is_meta for tensor in example.tensors.values()):
            raise DrydockError("its example is on the meta device. Have the script give one with real values.")
        if len(inputs) != len(function.inputs):
            raise DrydockError(f"its example has {len(inputs)} inputs, and the bundle's has {len(function.inputs)}.")
        live, model = live_tensors(example.fn, weights), function.model or Model(f"{function.name} alone", ())
        if model.name not in self._memories:
            self._memories[model.name] = ModelMemory(model, live)
        self._memories[model.name].reach(live)
        return Declared(stored, example, inputs, stored.evaluate(inputs), self._memories[model.name], live)
