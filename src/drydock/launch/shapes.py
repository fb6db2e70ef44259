"""Has the runtime measure a function's results for torch tensors whose sizes may be symbolic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from drydock import _native
from drydock.schema.dtypes import DTYPES, FRAMEWORK_NAMES
from drydock.schema.errors import Refusal
from drydock.schema.tensors import dtype_name

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "min": torch.sym_min,
    "max": torch.sym_max,
}
_COMPARISONS = {"<": operator.lt, "==": operator.eq}


class _Algebra:
    """The drydock_algebra of drydock.h. A handle is an index of `values`."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def handle(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def apply(self, operation: str, left: int, right: int) -> int:
        if operation == "constant":
            return self.handle(left)
        if operation == "value":
            return int(self.values[left])
        if operation in _COMPARISONS:
            return bool(_COMPARISONS[operation](self.values[left], self.values[right]))
        return self.handle(_ARITHMETIC[operation](self.values[left], self.values[right]))


def fake_outputs(bundle: _native.Bundle, position: int, inputs: Sequence[Any]) -> list[Any]:
    """A size outside the declared ones may get an answer, since to check it would add a guard. The call refuses it."""
    algebra = _Algebra()
    tensors = [given for given in inputs if isinstance(given, torch.Tensor)]
    like = next((tensor for tensor in tensors if tensor.is_cuda), tensors[0])

    def described(given: Any) -> object:
        if not isinstance(given, torch.Tensor):
            return given if isinstance(given, float) else algebra.handle(given)
        if not (dtype := dtype_name(given.dtype)):
            raise Refusal(f"{bundle.function_entries()[position][0]} was not declared for {given.dtype}. Convert it.")
        return DTYPES.index(dtype), tuple(map(algebra.handle, given.shape)), tuple(map(algebra.handle, given.stride()))

    def made(output: Any) -> Any:
        if not isinstance(output, tuple):
            return algebra.values[output]
        shape, strides = ([algebra.values[handle] for handle in handles] for handles in output[1:])
        return like.new_empty_strided(shape, strides, dtype=getattr(torch, FRAMEWORK_NAMES[DTYPES[output[0]]]))

    return list(map(made, bundle.measure_symbols(position, tuple(map(described, inputs)), algebra.apply)))
