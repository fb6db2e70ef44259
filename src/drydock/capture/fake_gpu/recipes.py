"""Notes how a tensor with no data was made: one on the meta device, or one that --no-data left out.

A model's constants need values even so. `replay` computes them from these notes, and only when they are asked for.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from drydock.capture.storage import lasting_state_of, storage_of
from drydock.schema.target import KIB, MIB

_MOST_STEPS = 2**16  # in a row, so that a long loop does not fill the memory with notes
_MOST_KEPT = 256 * MIB  # of the data of operands that have some, not counting tiny ones
_TINY = 16 * KIB
_kept_bytes = 0


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor as it was when an operator met it. `made` gives its storage, and is None if the values do not matter."""

    made: "Step | torch.Tensor | None"
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage_size: int


@dataclass(frozen=True, eq=False)
class Step:
    """Gives the contents of one storage: that of a result, or of the operand that the operator writes."""

    call: "Call"
    target: Operand
    position: int | None  # among the results, or None if the target is an operand


@dataclass(frozen=True, eq=False)
class Call:
    operator: Any
    args: Any
    kwargs: dict[str, Any]
    operands: tuple[Operand, ...]
    written: Operand | None
    default_dtype: torch.dtype
    depth: int

    def step_for(self, tensor: Any, position: int | None) -> Step | None:
        if not _is_plain(tensor):
            return None
        target = _operand(tensor, None)
        if position is not None:
            return None if self.written else Step(self, target, position)
        is_resized = self.written is None or self.written.shape != target.shape
        return None if is_resized else Step(self, self.written or target, None)


def note(
    operator: Any, args: Any, kwargs: Any, inputs: list[Any], written: list[Any], skips_first: bool
) -> Call | None:
    """Return None if the call cannot be repeated. With `skips_first`, the first input's values do not matter."""
    if operator.namespace != "aten" or len(written) > 1 or not all(map(_is_plain, inputs)):
        return None
    read = inputs[skips_first:]
    if not all(map(_is_known, read)):
        return None
    operands = {id(tensor): _operand(tensor, None) for tensor in inputs}
    operands |= {id(tensor): _with_values(tensor) for tensor in read}
    depth = 1 + max((one.made.call.depth for one in operands.values() if isinstance(one.made, Step)), default=0)
    if depth > _MOST_STEPS:
        return None
    args, kwargs = tree_map_only(torch.Tensor, lambda tensor: operands[id(tensor)], (args, kwargs))
    target = operands[id(written[0])] if written else None
    return Call(operator, args, kwargs, tuple(operands.values()), target, torch.get_default_dtype(), depth)


def keep(meta: Any, values: Any) -> None:
    """Note that a new tensor on the meta device stands for these values."""
    if _is_plain(meta) and (call := note(torch.ops.aten.clone.default, (values,), {}, [values], [], False)):
        lasting_state_of(meta).recipe = call.step_for(meta, 0)


def _is_plain(tensor: Any) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not (tensor.is_meta or storage_of(tensor) is not None):
        return False
    return tensor.layout is torch.strided and not (
        tensor.is_nested
        or tensor.is_quantized
        or tensor.is_conj()
        or tensor.is_neg()
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _is_known(tensor: Any) -> bool:
    state = lasting_state_of(tensor)
    if tensor.is_meta or state.uncomputed:
        return state.recipe is not None
    size = tensor.untyped_storage().nbytes()
    is_affordable = size <= _TINY or _kept_bytes + size <= _MOST_KEPT
    return is_affordable and not state.is_drawn and not isinstance(tensor, torch.nn.Parameter)


def _with_values(tensor: Any) -> Operand:
    global _kept_bytes
    state, storage = lasting_state_of(tensor), tensor.untyped_storage()
    if tensor.is_meta or state.uncomputed:
        return _operand(tensor, state.recipe)
    _kept_bytes += storage.nbytes() if storage.nbytes() > _TINY else 0
    with torch._C._DisableTorchDispatch():
        return _operand(tensor, torch.empty(0, dtype=torch.uint8).set_(storage).clone())


def _operand(tensor: Any, made: Any) -> Operand:
    size = tensor.untyped_storage().nbytes()
    return Operand(made, tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), size)
