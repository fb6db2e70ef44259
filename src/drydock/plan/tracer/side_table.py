"""Turns a traced call into a launch of the IR, and keeps what plain data cannot hold, to compile it with later."""

import copy
import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import torch

from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.fakes import FakeTensor
from drydock.plan import ir
from drydock.plan.tracer.memory import Address, Memory
from drydock.plan.tracer.pytree import tuple_like
from drydock.plan.tracer.symbols import SYMBOLIC_KINDS, specialised
from drydock.schema.constants import fields_checksum, to_value
from drydock.schema.expressions import evaluate, scalar_value
from drydock.schema.identity import fingerprint
from drydock.schema.kernel import qualified_name
from drydock.schema.tensors import descriptor_flags, descriptor_layout, is_descriptor, is_tensor
from drydock.schema.values import Value

_ALIGNED_ADDRESS = 2**40


@dataclass(frozen=True)
class Placed:
    """An argument that is an operand already."""

    operand: ir.Pointer | ir.Scalar | ir.Descriptor
    dtype: Any  # of a pointer; for a descriptor, the object to rebuild it from


def _split(value: Any, memory: Memory | None) -> tuple[ir.Operand, Any]:
    """An argument's operand, and the object to rebuild it from. With no memory the argument is a constexpr."""
    if isinstance(value, Placed):
        return value.operand, value.dtype
    if isinstance(value, tuple):
        pairs = [_split(item, memory) for item in value]
        operand = ir.Tuple(tuple(operand for operand, _ in pairs), fields_checksum(value))
        return operand, tuple_like(value, [kept for _, kept in pairs])
    if memory and is_descriptor(value):
        kept = copy.copy(value)  # a config's pre_hook changes the block shape in place
        kept.block_shape, kept.base = specialised(list(value.block_shape)), value.base.dtype
        shape, strides = memory.symbols.expressions(value.shape), memory.symbols.expressions(value.strides)
        rest = (tuple(kept.block_shape), descriptor_flags(value), descriptor_layout(value) or "")
        return ir.Descriptor(memory.pointer(value.base), shape, strides, *rest), kept
    if memory and is_tensor(value):
        return memory.pointer(value), value.dtype
    if isinstance(value, Address):
        value.refuse()
    if memory and (kind := SYMBOLIC_KINDS.get(type(value))):
        if not isinstance(expression := memory.symbols.expression(value), int):
            return ir.Scalar(kind, expression), None
        value = scalar_value(kind, expression)
    value = specialised(value)
    with torch._C.DisableTorchFunction():
        return to_value(value), value


def _rebuilt(operand: ir.Operand, kept: Any, buffers: tuple[ir.Buffer, ...], point: ir.Point) -> Any:
    if isinstance(operand, ir.Tuple):
        return tuple_like(kept, [_rebuilt(*pair, buffers, point) for pair in zip(operand.items, kept, strict=True)])
    if isinstance(operand, ir.Pointer):
        size = evaluate(buffers[operand.buffer].size, point)
        return FakeTensor(kept, _ALIGNED_ADDRESS + evaluate(operand.offset, point), size)
    if isinstance(operand, ir.Descriptor):
        descriptor = copy.copy(kept)
        descriptor.base = _rebuilt(operand.base, kept.base, buffers, point)
        descriptor.shape = [evaluate(size, point) for size in operand.shape]
        descriptor.strides = [evaluate(stride, point) for stride in operand.strides]
        return descriptor
    return scalar_value(operand.kind, evaluate(operand.expression, point)) if isinstance(operand, ir.Scalar) else kept


def _option_values(options: Mapping[str, Any]) -> tuple[tuple[str, Value], ...]:
    return tuple(sorted((name, to_value(bool(value) if name == "debug" else value)) for name, value in options.items()))


class SideTable:
    """Holds each launch's kernel, config, dtypes and constants, as the objects that Triton was given."""

    def __init__(self, as_written: Callable[[], AbstractContextManager[None]]) -> None:
        """Within `as_written`, the user's functions have their own code, which fingerprints read."""
        self._as_written = as_written
        self._calls: list[Call] = []
        self._name_of = functools.cache(lambda kernel: qualified_name(kernel.__name__, fingerprint(kernel)))

    def add(self, call: Call, memory: Memory, location: str) -> ir.Launch:
        """The launch has no grid yet, since a grid function needs the constexprs."""
        with self._as_written():
            return self._add(call, memory, location)

    def _add(self, call: Call, memory: Memory, location: str) -> ir.Launch:
        arguments, kept = [], {}
        for param in call.function.params:
            operand, kept[param.name] = _split(call.values[param.name], None if param.is_constexpr else memory)
            is_annotated = bool(getattr(param, "annotation_type", ""))
            arguments.append(ir.Argument(param.name, operand, bool(param.do_not_specialize), is_annotated))
        options = {name: specialised(value) for name, value in call.options.items()}
        self._calls.append(replace(call, values=kept, options=options))
        name = self._name_of(call.function)
        return ir.Launch(name, tuple(arguments), _option_values(options), (), location, len(self._calls) - 1)

    def kernel_of(self, launch: ir.Launch) -> Any:
        return self._calls[launch.call].function

    def changed(self, launch: ir.Launch, change: Callable[[Call], Call]) -> ir.Launch:
        """`change` may give the launch other options and constexprs."""
        old = self._calls[launch.call]
        self._calls.append(new := change(old))
        arguments = tuple(
            one if (value := new.values[one.name]) is old.values[one.name] else replace(one, operand=to_value(value))
            for one in launch.arguments
        )
        return replace(launch, arguments=arguments, options=_option_values(new.options), call=len(self._calls) - 1)

    def constexprs(self, launch: ir.Launch) -> dict[str, Any]:
        call = self._calls[launch.call]
        return {param.name: call.values[param.name] for param in call.function.params if param.is_constexpr}

    def call_at(self, launch: ir.Launch, buffers: tuple[ir.Buffer, ...], point: ir.Point) -> Call:
        """The call as the JIT would see it at these sizes, with every allocation aligned."""
        call = self._calls[launch.call]
        values = {one.name: _rebuilt(one.operand, call.values[one.name], buffers, point) for one in launch.arguments}
        return replace(call, values=values)
