"""The table of replacements, and what a replacement may ask of a size or an index.

A replacement takes its operator's arguments, as fake tensors of symbolic size. It may call any operator, and launch
kernels as `kernel[grid](...)`. It returns NotImplemented to leave the call to Inductor. Each branch on a dynamic size
splits the plan into regions, and the whole model is lowered again for each: so ask `upper_bound` instead.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Replacement = Callable[..., Any]
_Function = TypeVar("_Function", bound=Replacement)

REPLACEMENTS: dict[Any, Replacement] = {}  # by overload


class Unsupported(Exception):
    """This form of the operator cannot be built. The text is a cause and a remedy, each a sentence."""


def replaces(*overloads: Any) -> Callable[[_Function], _Function]:
    """The operator's in-place and `out=` forms follow from it, as do the strides of its results."""

    def register(function: _Function) -> _Function:
        REPLACEMENTS.update(dict.fromkeys(overloads, function))
        return function

    return register


def upper_bound(size: Any) -> int:
    """The most that a size can be in the region that is being traced. Asking adds no guard."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    bound = size.node.shape_env.bound_sympy(size.node.expr).upper
    return int(bound) if bound.is_Integer else sys.maxsize


def checked(index: torch.Tensor, size: Any) -> torch.Tensor:
    """The indices, each put within 0 to `size` - 1. One that was outside is reported as a fault."""
    return torch.arange(size, device=index.device).index_select(0, index.flatten()).view(index.shape)
