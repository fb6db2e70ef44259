"""torch's operators of control flow, as ordinary ones. A plan has no branch and no loop."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map, tree_map_only, tree_unflatten

from drydock.plan.export.nodes import ROOT, STEP, storages, written_storages
from drydock.plan.operators.table import upper_bound

Body = Callable[..., Any]

_INDEXING = re.compile("index|embedding|gather|scatter|take|^put|nll_loss|unpool")


class _Branch(TorchDispatchMode):
    """A branch runs even when it is not taken, so it may then have no effect, and no fault."""

    def __init__(self, is_taken: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._is_taken = is_taken
        self._made: set[Any] = set()

    def _harmless(self, tensor: Tensor) -> Tensor:
        return torch.where(self._is_taken, tensor, 0) if tensor.dtype in (torch.int32, torch.int64) else tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim" or func in (ROOT, STEP):
            return func(*args, **kwargs)
        if not written_storages(func, args, kwargs) <= self._made:
            raise RuntimeError("a branch of torch.cond writes a tensor that it did not make")
        if func._opname == "_assert_async":
            args = (args[0].bool() | ~self._is_taken, *args[1:])
        elif func.namespace == "aten" and _INDEXING.search(func._opname):
            args = (args[0], *tree_map_only(Tensor, self._harmless, args[1:]))
        result = func(*args, **kwargs)
        self._made |= storages(result) - (storages((args, kwargs)) if func._opname != "lift_fresh" else set())
        return result


def cond(pred: Any, true_fn: Body, false_fn: Body, operands: Any = ()) -> Any:
    if not isinstance(pred, Tensor):
        return true_fn(*operands) if pred else false_fn(*operands)
    is_true, results = pred.reshape(()).bool(), []
    for is_taken, body in ((is_true, true_fn), (~is_true, false_fn)):
        with _Branch(is_taken):
            results.append(body(*operands))

    def chosen(one: Any, other: Any) -> Any:
        if not isinstance(one, Tensor):
            torch._check(one == other, lambda: "the branches of torch.cond give different numbers")  # type: ignore[no-untyped-call]
            return one
        torch._check(one.shape == other.shape, lambda: "the branches of torch.cond give different shapes")  # type: ignore[no-untyped-call]
        return torch.where(is_true, one, other)

    return tree_map(chosen, *results)


def _scan(body: Body, init: Sequence[Any], xs: Sequence[Tensor], additional_inputs: Sequence[Any] = ()) -> Any:
    carry, rows = init, []
    for row in range(xs[0].shape[0]):
        leaves, tree = tree_flatten(body(*carry, *(x[row] for x in xs), *additional_inputs))
        carry = leaves[: len(init)]
        rows.append(leaves[len(init) :])
    stacked = [None if column[0] is None else torch.stack(column) for column in zip(*rows, strict=True)]
    return tree_unflatten([*carry, *stacked], tree)


def _associative_scan(body: Body, xs: Sequence[Tensor], additional_inputs: Sequence[Any] = ()) -> Any:
    """Each pass doubles the run that an element has combined. The body is pointwise, so it takes all rows at once."""
    rows = torch.arange(xs[0].shape[0], device=xs[0].device)
    for power in range(max(1, (upper_bound(rows.shape[0]) - 1).bit_length())):
        earlier = [x[(rows - 2**power).clamp(min=0)] for x in xs]
        combined, tree = tree_flatten(body(*earlier, *xs, *additional_inputs))
        pairs = zip(combined, xs, strict=True)
        xs = [torch.where((rows >= 2**power).view(-1, *[1] * (old.dim() - 1)), new, old) for new, old in pairs]
    return tree_unflatten(xs, tree)


# By the name of the higher-order operator.
CONTROL_FLOW: dict[str, Body] = {
    "cond": cond,
    "scan": _scan,
    "map_impl": lambda body, xs, others: _scan(body, (), xs, others),
    "associative_scan": _associative_scan,
}
