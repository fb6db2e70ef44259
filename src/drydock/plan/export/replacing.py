"""Puts each operator's replacement in its place in the graph."""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from drydock.plan.export.complex import RealInterpreter, has_complex
from drydock.plan.export.nodes import ROOT, aten, laid_out_like, line_of, mark_reported
from drydock.plan.export.recording import Recording, untraced
from drydock.plan.operators.table import REPLACEMENTS, Replacement, Unsupported


class _Declined(Exception):
    pass


def _names(operator: Any) -> list[str]:
    return [argument.name for argument in operator._schema.arguments if not argument.is_out]


def _replacement_of(operator: Any) -> Replacement | None:
    """An in-place or `out=` form computes as the plain one does, and copies."""
    if operator in REPLACEMENTS or not (hasattr(operator, "_schema") and operator._schema.is_mutable):
        return REPLACEMENTS.get(operator)
    plain = next(
        (
            one
            for one in REPLACEMENTS
            if one._opname == operator._opname.rstrip("_") and _names(one) == _names(operator)
        ),
        None,
    )
    outs = [argument.name for argument in operator._schema.arguments if argument.is_out]

    def copying(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in outs] or [args[0]]
        if (results := REPLACEMENTS[plain](*args, **kwargs)) is NotImplemented:
            return results
        copied = tuple(target.copy_(result) for target, result in zip(targets, tree_leaves(results), strict=True))
        return copied if len(copied) > 1 else copied[0]

    return copying if plain else None


def _traced_replacement(recording: Recording, node: Node, replacement: Replacement) -> tuple[GraphModule, list[Node]]:
    leaves, tree = tree_flatten((node.args, dict(node.kwargs)))
    inputs = [one for one in node.all_input_nodes if not isinstance(one.meta["val"], int | float)]

    def run(*values: Any) -> Any:
        given = dict(zip(inputs, values, strict=True))
        args, kwargs = tree_unflatten(
            [given.get(leaf, leaf.meta["val"]) if isinstance(leaf, Node) else leaf for leaf in leaves], tree
        )
        if (result := replacement(*args, **kwargs)) is NotImplemented:
            raise _Declined
        if node.target._schema.is_mutable:  # type: ignore[union-attr]
            return tree_leaves(result)
        pairs = zip(tree_leaves(result), tree_leaves(node.meta["val"]), strict=True)
        return [laid_out_like(one, model) if _is_alike(one, model) else one for one, model in pairs]

    return recording.graph(run, [one.meta["val"] for one in inputs]), inputs


def _is_alike(one: Any, model: Any) -> bool:
    """A replacement need not give the results that only a backward pass reads."""
    if not (isinstance(one, torch.Tensor) and isinstance(model, torch.Tensor)):
        return False
    return list(map(_hint, one.shape)) == list(map(_hint, model.shape))


def _hint(size: Any) -> Any:
    return size.node.hint if isinstance(size, torch.SymInt) else size


def lift_constants(recording: Recording, module: GraphModule) -> None:
    """A tensor that the trace made from Python data becomes a fill, or else a constant of the model."""
    graph = module.graph
    for node in graph.find_nodes(op="get_attr"):
        with untraced(), graph.inserting_before(node):
            value = getattr(module, str(node.target))
            if value.numel() and not value.is_complex() and _is_uniform(value):
                arguments = (list(value.shape), value.flatten()[0].item()), {"dtype": value.dtype, "device": "cuda"}
                made = graph.call_function(aten.full.default, *arguments)
            else:
                real = torch.view_as_real(value) if value.is_complex() else value
                reached = recording.declaration.reach(real.clone(memory_format=torch.contiguous_format), "")
                made = graph.call_function(ROOT, (reached.root, reached.shape, reached.strides, reached.dtype))
                made.meta["val"] = None
                made = graph.call_function(aten.view_as_complex.default, (made,)) if value.is_complex() else made
        for one in (*made.all_input_nodes, made):
            args, kwargs = tree_map(
                lambda leaf: leaf.meta["val"] if isinstance(leaf, Node) else leaf, (one.args, one.kwargs)
            )
            one.meta["val"] = one.target(*args, **kwargs)  # type: ignore[operator]
        for user in node.users:
            user.target = aten.clone.default if user.target is aten.lift_fresh_copy.default else user.target
        node.replace_all_uses_with(made)
        graph.erase_node(node)


def _is_uniform(value: torch.Tensor) -> bool:
    data = value.contiguous().view(-1).view(torch.uint8).view(value.numel(), -1)
    return bool((data == data[0]).all())


def _splice(node: Node, inner: GraphModule, inputs: list[Node]) -> None:
    copies = dict(zip(inner.graph.find_nodes(op="placeholder"), inputs, strict=True))
    with node.graph.inserting_before(node):
        results: Any = node.graph.graph_copy(inner.graph, copies)
    if isinstance(node.meta["val"], tuple | list):
        for user in list(node.users):
            user.replace_all_uses_with(results[user.args[1]])
            node.graph.erase_node(user)
    else:
        node.replace_all_uses_with(results[0])
    node.graph.erase_node(node)


def without_complex(recording: Recording, module: GraphModule, inputs: list[Any]) -> GraphModule:
    class Replay(RealInterpreter):
        def run_node(self, node: Node) -> Any:
            with recording.replacing(line_of(node)):
                return super().run_node(node)

        def refused(self, node: Node, error: Unsupported) -> None:
            name = getattr(node.target, "overloadpacket", None)
            recording.problems.add(recording.line, f"{name}: {error}" if name else str(error))

    if not has_complex(module):
        return module
    lift_constants(recording, module)
    return recording.graph(Replay(module).run, inputs)


def replace_operators(recording: Recording, module: GraphModule) -> None:
    lift_constants(recording, module)
    module.graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))
    for node in list(module.graph.nodes):
        if node.op != "call_function" or not (replacement := _replacement_of(node.target)):
            continue
        try:
            with recording.replacing(line_of(node)):
                inner, inputs = _traced_replacement(recording, node, replacement)
        except _Declined:
            continue
        except Unsupported as error:
            recording.problems.add(line_of(node), f"{node.target.overloadpacket}: {error}")
            mark_reported(node)
            continue
        replace_operators(recording, inner)
        _splice(node, inner, inputs)
