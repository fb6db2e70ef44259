"""The nodes of our own that a graph holds, and what passes ask of its nodes."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import Node, traceback
from torch.fx.experimental.proxy_tensor import track_tensor_tree
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from drydock.capture.fake_gpu.patching import GPU, native
from drydock.capture.files import user_frames
from drydock.plan import ir
from drydock.plan.stacks import calling_stack

aten: Any = torch.ops.aten

_LIBRARY = torch.library.Library("drydock_plan", "DEF")  # type: ignore[no-untyped-call]
# A weight, a constant or state, by its number among the script's roots.
_LIBRARY.define("root(int number, int[] shape, int[] strides, ScalarType dtype) -> Tensor")  # type: ignore[no-untyped-call]
# A step of Triton launches, by its number in the region. It has a tensor for each storage that it is given.
_LIBRARY.define("step(Tensor[] read, Tensor(a!)[] written, int number) -> ()")  # type: ignore[no-untyped-call]
ROOT, STEP = torch.ops.drydock_plan.root.default, torch.ops.drydock_plan.step.default
torch.library.register_fake(
    ROOT, lambda _, shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=GPU), lib=_LIBRARY
)
torch.library.register_fake(STEP, lambda *_: None, lib=_LIBRARY)

_sizes: list[Any] = []


def known_size(number: int) -> Any:
    """The target of a node for a symbolic number whose making torch did not see. A plan computes it from the sizes."""
    return _sizes[number]


def number_of_size(value: Any) -> int:
    _sizes.append(value)
    return len(_sizes) - 1


def track_size(tracer: Any, _expression: Any, value: Any) -> None:
    proxy = tracer.create_proxy("call_function", known_size, (number_of_size(value),), {})
    track_tensor_tree(value, proxy, constant=None, tracer=tracer)


Line = tuple[str, int]  # a file and a line in it

REPORTED: Line = ("<reported>", 0)  # for a node that cannot be built, and all that torch makes of it, once that is said


class _CalledLine(tuple[str, int]):
    """A line that also knows how it was reached, and which others were fused with it."""

    stacks: tuple[ir.Stack, ...] = ()


_lines: dict[str, Line] = {}  # by the text that stands for each in a node's stack trace
_texts: dict[object, str] = {}


def _with_stacks(line: Line, stacks: Iterable[ir.Stack]) -> Line:
    called = _CalledLine(line)
    called.stacks = tuple(dict.fromkeys(stacks))
    return called


def stacks_of(lines: Iterable[Line | None]) -> tuple[ir.Stack, ...]:
    return tuple(dict.fromkeys(stack for line in lines for stack in getattr(line, "stacks", ())))


def current_line() -> Line:
    frame = next(user_frames(), None)
    return _with_stacks((frame.f_code.co_filename, frame.f_lineno), [calling_stack()]) if frame else ("<unknown>", 0)


def _stack_trace(line: Line) -> str:
    text = _texts.setdefault((line, stacks_of([line])), f"{line[0]}:{line[1]} ({len(_texts)})")
    _lines[text] = line
    return text


@contextmanager
def at_line(line: Line) -> Iterator[None]:
    """Nodes that are traced here get the line as their stack trace, which torch's passes carry along."""
    with traceback.preserve_node_meta():
        traceback.set_stack_trace([_stack_trace(line)])
        yield


def mark_reported(node: Node) -> None:
    node.meta["stack_trace"] = _stack_trace(REPORTED)


def mark_fused(node: Node, parts: Sequence[Node]) -> None:
    """The node gets the line of the first part, and the stacks of all."""
    if lines := list(filter(None, map(line_of, parts))):
        node.meta["stack_trace"] = _stack_trace(_with_stacks(lines[0], stacks_of(lines)))


def line_of(node: Node | None) -> Line | None:
    return _lines.get(node.meta.get("stack_trace") or "") if node else None


def _aliased_input(node: Node) -> Node | None:
    if node.target is operator.getitem:
        parent: Any = node.args[0]
        returns: Any = getattr(getattr(parent.target, "_schema", None), "returns", ())
        return _aliased(parent, returns[node.args[1] if len(returns) > 1 else 0]) if returns else None
    if node.target is aten._unsafe_view.default:
        return node.all_input_nodes[0]
    returns = getattr(getattr(node.target, "_schema", None), "returns", ())
    return _aliased(node, returns[0]) if len(returns) == 1 else None


def _aliased(node: Node, result: Any) -> Node | None:
    if result.alias_info is None:
        return None
    for position, argument in enumerate(node.target._schema.arguments):  # type: ignore[union-attr]
        names = result.alias_info.before_set  # a list of views has none
        if argument.alias_info and (not names or argument.alias_info.before_set & names):
            found = node.args[position] if position < len(node.args) else node.kwargs[argument.name]
            return found if isinstance(found, Node) else None
    return None


def base_of(node: Node) -> Node:
    """The node that made the storage of this one's tensor."""
    while parent := _aliased_input(node):
        node = parent
    return node


def storages(tree: Any) -> set[Any]:
    with native.DisableTorchFunction():
        return {leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)}


def written_storages(func: Any, args: Any, kwargs: dict[str, Any]) -> set[Any]:
    arguments = func._schema.arguments
    given = dict(zip((one.name for one in arguments), args, strict=False)) | kwargs
    return storages([given.get(one.name) for one in arguments if one.alias_info and one.alias_info.is_write])


def laid_out_like(value: torch.Tensor, model: torch.Tensor) -> torch.Tensor:
    """Later views, and the strides that kernels were given, were traced on the model."""
    axes = zip(model.shape, value.stride(), model.stride(), strict=True)
    tests = [size == 1 if not statically_known_true(one == other) else True for size, one, other in axes]
    if all(map(statically_known_true, [*tests, value.storage_offset() == model.storage_offset()])):
        return value
    return torch.empty_strided(model.shape, model.stride(), dtype=value.dtype, device=GPU).copy_(value)
