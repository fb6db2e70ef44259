"""Turns a traced graph into the form that Inductor takes: decomposed, and with no mutation but final copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.capture.fake_gpu.patching import GPU, native
from drydock.plan.export.nodes import ROOT, STEP, aten, base_of, laid_out_like
from drydock.plan.export.recording import Recording, trace
from drydock.plan.export.replacing import lift_constants
from drydock.schema.errors import DrydockError

# Eager torch refuses a negative index to these, where Inductor would count from the end. The value is its position.
_UNSIGNED_INDICES = {
    "embedding": 1,
    **dict.fromkeys(("index_select", "gather", "index_copy", "index_add", "index_reduce"), 2),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), 2),
}
_STRIDE_READERS = (STEP, aten.view.default, aten._unsafe_view.default, aten.as_strided.default, aten.view.dtype)


@dataclass
class Functional:
    module: GraphModule  # its placeholders are the inputs that are tensors or symbolic, and then the roots
    roots: list[int]
    written: set[int]  # among the placeholders


class _Replay(Interpreter):
    def __init__(self, module: GraphModule, roots: dict[int, Any]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._roots = roots
        self._from_data: set[Node] = set()
        readers = (node for node in module.graph.nodes if node.target in _STRIDE_READERS)
        self._laid_out = {base_of(one) for node in readers for one in node.all_input_nodes}

    def run_node(self, node: Node) -> Any:
        if node.target is ROOT or node.op == "placeholder" or not self._from_data.isdisjoint(node.all_input_nodes):
            self._from_data |= {node} if not isinstance(node.meta.get("val"), torch.SymInt) else set()
        if node.target is ROOT:
            return self._roots[node.args[0]]  # type: ignore[index]
        if node.op != "call_function":
            return self._results(node) if node.op == "output" else super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        kwargs = {**kwargs, "device": GPU} if kwargs.get("device") is not None else kwargs
        at = _UNSIGNED_INDICES.get(getattr(node.target, "_opname", "").rstrip("_"))
        with self._set_current_node(node):
            if at and node.args[at] in self._from_data:
                index: Any = args[at]
                args = (*args[:at], index.masked_fill(index < 0, torch.iinfo(index.dtype).max), *args[at + 1 :])
            result = node.target(*args, **kwargs)  # type: ignore[operator]
            # A decomposition may lay its result out otherwise than its operator did.
            is_fixed = node in self._laid_out and isinstance(result, torch.Tensor)
            return laid_out_like(result, node.meta["val"]) if is_fixed else result

    def _results(self, output: Any) -> list[Any]:
        """A result may not lie in a model's tensor, and should not hold on to more memory than it shows."""
        results = []
        for node in output.args[0]:
            value, base = self.env[node], base_of(node)
            is_whole = statically_known_true(math.prod(value.shape) == math.prod(base.meta["val"].shape))
            is_kept = base.op == "placeholder" or (is_whole and base.target is not ROOT)
            with self._set_current_node(node):
                results.append(value if is_kept else value.clone(memory_format=torch.contiguous_format))
        return results


def _roots_of(module: GraphModule) -> dict[int, torch.Tensor]:
    return {node.args[0]: node.meta["val"] for node in module.graph.find_nodes(op="call_function", target=ROOT)}


def functionalize(recording: Recording, module: GraphModule, inputs: Sequence[Any], decompositions: Any) -> Functional:
    roots, written = _roots_of(module), set[int]()

    def run(*given: Any) -> list[torch.Tensor]:
        with (
            native._ExcludeDispatchKeyGuard(native.DispatchKeySet(native.DispatchKey.Functionalize)),
            FunctionalTensorMode(),
        ):
            wrapped = [FunctionalTensor.to_functional(one) if isinstance(one, torch.Tensor) else one for one in given]
            replay = _Replay(module, dict(zip(roots, wrapped[len(inputs) :], strict=True)))
            results = [result.from_functional() for result in replay.run(*wrapped[: len(inputs)])]
            tensors = {at: one for at, one in enumerate(wrapped) if isinstance(one, FunctionalTensor)}
            if any(torch._functionalize_has_metadata_mutation(one.elem) for one in tensors.values()):
                raise DrydockError("it changes the shape or strides of an argument or a buffer in place. Take a view.")
            written.update(at for at, one in tensors.items() if torch._functionalize_has_data_mutation(one.elem))  # type: ignore[attr-defined]
            values = {at: tensors[at].from_functional() for at in sorted(written)}
        for at, value in values.items():
            given[at].copy_(value)
        return results

    functional = trace(run, [*inputs, *roots.values()], decompositions)
    graph = functional.graph
    lift_constants(recording, functional)
    numbers = list(roots)
    for node in graph.find_nodes(op="call_function", target=ROOT):  # the constants of decompositions
        with graph.inserting_after(graph.find_nodes(op="placeholder")[-1] if len(inputs) + len(numbers) else None):
            placeholder = graph.placeholder(f"constant{len(numbers)}")
        placeholder.meta = node.meta
        numbers.append(node.args[0])
        node.replace_all_uses_with(placeholder)
        graph.erase_node(node)
    graph.eliminate_dead_code()
    return Functional(functional, numbers, written)
