"""Traces a model for one region of sizes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule

from drydock.capture.fake_gpu.patching import GPU
from drydock.plan import ir
from drydock.plan.export.nodes import at_line, current_line
from drydock.plan.export.recording import Recording, untraced
from drydock.plan.export.results import flatten_result
from drydock.plan.tracer.example import Example
from drydock.plan.tracer.run import raised_from
from drydock.plan.tracer.symbols import SYMBOLIC_KINDS, Symbols
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import evaluate
from drydock.schema.function import TreeSpec, ValueKind


@dataclass
class Exported:
    module: GraphModule  # it returns the outputs that are tensors
    inputs: dict[int, Any]  # the values of its placeholders, by the function's inputs
    spec: TreeSpec
    outputs: dict[str, Any]  # by name: fake tensors, and numbers


def _inputs(example: Example, symbols: Symbols) -> Iterator[Any]:
    for index, given in enumerate(example.signature.inputs):
        shape, strides = ([evaluate(size, symbols.values) for size in sizes] for sizes in (given.shape, given.strides))
        if given.kind == ValueKind.TENSOR:
            yield torch.empty_strided(shape, strides, dtype=example.tensors[index].dtype, device=GPU)
        else:
            yield shape[0]


def export(example: Example, symbols: Symbols, recording: Recording) -> Exported | ir.Raised:
    values = list(_inputs(example, symbols))
    inputs = {at: one for at, one in enumerate(values) if isinstance(one, (torch.Tensor, *SYMBOLIC_KINDS))}
    outputs: dict[str, Any] = {}
    specs: list[TreeSpec] = []

    def call() -> tuple[TreeSpec, dict[str, Any]]:
        found: dict[str, Any] = {}
        return flatten_result("result", example.call(values), found), found

    def run(*_: Any) -> list[torch.Tensor]:
        try:
            spec, found = watch.call(call, values)
        finally:
            # Layers are dropped at random in training, which shows as a read on the host.
            if recording.problems and watch.training:
                recording.problems.add(None, f"{watch.training_modules()} is in training mode. Call model.eval().")
        specs.append(spec)
        outputs.update(found)
        results = [recording.traced(one) for one in outputs.values() if isinstance(one, torch.Tensor)]
        with at_line(current_line()):
            pairs = [(old, new.clone()) for old, new in watch.replaced()]
            # A result may be the value that is about to be overwritten.
            results = [one.clone() for one in results] if pairs else results
            for old, new in pairs:
                old.copy_(new)
        return results

    with _watching(recording) as watch:
        try:
            module = recording.graph(run, list(inputs.values()))
        except DrydockError:
            raise
        except Exception as error:
            return raised_from(error, symbols)
    return Exported(module, inputs, specs[0], outputs)


@contextmanager
def _watching(recording: Recording) -> Iterator[Any]:
    with untraced():
        context = recording.declaration.watching()
        watch = context.__enter__()
    try:
        yield watch
    finally:
        with untraced():
            context.__exit__(None, None, None)
