"""Traces one call: measures it, gives XLA its buffers, and makes the wrapper's results of them."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from drydock import _native
from drydock.launch.xla.layouts import Order, Output, possible_orders, strides_in, undone, view
from drydock.launch.xla.primitive import Call, Target, call_p
from drydock.schema.dtypes import DTYPES, FRAMEWORK_NAMES
from drydock.schema.errors import Refusal
from drydock.schema.function import MAX_RANK, ValueKind

_JAX_DTYPES = {DTYPES.index(ours): jnp.dtype(name) for ours, name in FRAMEWORK_NAMES.items()}
_NUMBERS = {dtype: number for number, dtype in _JAX_DTYPES.items()}
_WIDER = {_NUMBERS[jnp.dtype(f"{kind}32")]: _NUMBERS[jnp.dtype(f"{kind}64")] for kind in ("int", "uint")}
_TENSOR = struct.Struct(f"=B3xI16xQ{2 * MAX_RANK}q")  # a drydock_tensor with a null pointer
_WRITTEN, _WORKSPACE_ALIGNMENT, _MAX_ATTEMPTS = 1, 256, 4096
_X64 = 'Call jax.config.update("jax_enable_x64", True) first'


class Input(NamedTuple):
    """A drydock_io_info."""

    name: str
    kind: int
    flags: int
    dtypes: int
    strides: tuple[int, ...]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Number:
    """A result that the sizes decide, and so is known while tracing."""

    value: float


class _Layout(NamedTuple):
    dtype: int
    order: Order


def number_bytes(number: float) -> bytes:
    whole = ValueKind.BOOL if isinstance(number, bool) else ValueKind.INT
    kind, code = (ValueKind.FLOAT, "d") if isinstance(number, float) else (whole, "q")
    return struct.pack(f"=B7x{code}", kind, number).ljust(_TENSOR.size, b"\0")


def _tensor_bytes(shape: Sequence[int], layout: _Layout) -> bytes:
    padded = (*(*shape, *[0] * MAX_RANK)[:MAX_RANK], *(*strides_in(layout.order, shape), *[0] * MAX_RANK)[:MAX_RANK])
    return _TENSOR.pack(ValueKind.POINTER, layout.dtype, len(shape), *padded)


class Tracer:
    """`plans` has the inputs of each plan, and `inputs` what holds across them."""

    def __init__(self, target: Target, inputs: Sequence[Input], plans: Sequence[Sequence[Input]]) -> None:
        self._target, self._inputs, self._plans = target, inputs, plans

    def _refuse(self, index: int, fault: str) -> Refusal:
        return Refusal(f"{self._target.name}: {self._inputs[index].name} {fault}")

    def _dtype(self, index: int, array: jax.Array) -> int:
        """Without x64, JAX has no int64. An int32 then serves for one that is only read, as token ids are."""
        declared, number = self._inputs[index], _NUMBERS.get(array.dtype)
        if number is None:
            raise self._refuse(index, f"is {array.dtype}, for which Triton has no type. Convert it.")
        if not all(isinstance(size, int) for size in array.shape):
            raise self._refuse(index, f"has the symbolic shape {array.shape}. Trace it at each size that you need.")
        if jax.config.jax_enable_x64 or declared.dtypes >> number & 1:
            return number
        if declared.dtypes >> _WIDER.get(number, 0) & 1 and not declared.flags & _WRITTEN:
            return _WIDER[number]
        if all(dtype.itemsize == 8 for other, dtype in _JAX_DTYPES.items() if declared.dtypes >> other & 1):
            raise self._refuse(index, f"is {array.dtype}, but was declared with 64 bits. {_X64}.")
        return number

    def _layouts(self, arrays: dict[int, jax.Array]) -> Iterator[dict[int, _Layout]]:
        """The ways in which XLA could lay the arrays out for some plan, with those that need no copy first."""
        dtypes = {index: self._dtype(index, array) for index, array in arrays.items()}
        row_major = tuple(tuple(range(array.ndim)) for array in arrays.values())
        choices = [
            [list(possible_orders(plan[index].strides)) for index in arrays]
            for plan in self._plans
            if all(plan[at].dtypes >> dtypes[at] & 1 and len(plan[at].strides) == arrays[at].ndim for at in arrays)
        ]
        choices.sort(key=lambda plan: tuple(orders[0] for orders in plan) != row_major)
        for plan in choices or [[[order] for order in row_major]]:
            for orders in itertools.islice(itertools.product(*plan), _MAX_ATTEMPTS):
                yield {index: _Layout(dtypes[index], order) for index, order in zip(arrays, orders, strict=True)}

    def _measure(self, numbers: Sequence[bytes | None], arrays: dict[int, jax.Array]) -> tuple[Any, ...]:
        first = None
        for layouts in self._layouts(arrays):
            packed = b"".join(one or _tensor_bytes(arrays[at].shape, layouts[at]) for at, one in enumerate(numbers))
            try:
                return layouts, packed, *_native.xla_measure(self._target.offer.native, packed)
            except Refusal as refusal:
                first = first or refusal
        raise first or AssertionError

    def _output(self, number: int, *fields: Any) -> Output:
        dtype = _JAX_DTYPES.get(number)
        if dtype is None or jax.dtypes.canonicalize_dtype(dtype) != dtype:
            remedy = "Declare a wrapper that returns another dtype" if dtype is None else _X64
            raise Refusal(f"{self._target.name} returns {DTYPES[number]}, which JAX does not have. {remedy}.")
        return Output(dtype, *fields)

    def _check_updates(self, arrays: dict[int, jax.Array], outputs: Sequence[Output]) -> None:
        """`arrays` are those that may be written, and are no refs."""
        for index, array in arrays.items():
            views = [output for output in outputs if output.within_input == index]
            if sum(one.size * one.dtype.itemsize for one in views) < array.size * array.dtype.itemsize:
                raise self._refuse(
                    index,
                    "may be written and is not returned, so the update would be lost: JAX's arrays never change. "
                    "Pass jax.new_ref(array), and read the update from that.",
                )

    def trace(self, numbers: Sequence[bytes | None], *tensors: Any) -> list[Any]:
        """`numbers` has the bytes of each input that is one, and None for each of the tensors."""
        given = dict(zip((index for index, number in enumerate(numbers) if number is None), tensors, strict=True))
        refs = {index: one for index, one in given.items() if isinstance(one, jax.Ref)}
        arrays = {index: one[...] if index in refs else one for index, one in given.items()}
        layouts, packed, measured, workspace, digest = self._measure(numbers, arrays)
        found = [self._output(*one) if isinstance(one, tuple) else Number(one) for one in measured]
        outputs = {index: one for index, one in enumerate(found) if isinstance(one, Output)}
        written = [index for index in arrays if self._inputs[index].flags & _WRITTEN]
        self._check_updates({index: arrays[index] for index in written if index not in refs}, list(outputs.values()))
        owners = [index for index, output in outputs.items() if output.bytes]
        results = [(outputs[index].memory, outputs[index].dtype) for index in owners]
        results += [((workspace + _WORKSPACE_ALIGNMENT,), jnp.dtype("uint8"))] if workspace else []
        dtypes = [(_JAX_DTYPES[layouts[index].dtype], array.dtype) for index, array in arrays.items()]
        call = Call(
            self._target,
            struct.pack("=QQ", self._target.key, digest) + packed,
            tuple(results),
            written=tuple(at for at, index in enumerate(arrays) if index in written),
            widened=tuple((at, wanted) for at, (wanted, dtype) in enumerate(dtypes) if wanted != dtype),
        )
        operands = {index: array.transpose(layouts[index].order) for index, array in arrays.items()}
        buffers = call_p.bind(*operands.values(), call=call)
        operands.update(zip(written, buffers[len(results) :], strict=True))
        for index in refs.keys() & written:
            refs[index][...] = undone(operands[index], layouts[index].order)
        owned = dict(zip(owners, buffers, strict=False))

        def result(output: Output) -> jax.Array:
            if not output.size:
                return jnp.zeros(output.shape, output.dtype)
            if output.within_input < 0:
                return view(owned[output.within_output], output)
            return view(operands[output.within_input], output)

        return [result(one) if isinstance(one, Output) else one for one in found]
