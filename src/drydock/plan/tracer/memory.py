"""The buffers of one trace, and tensors as pointers into them."""

from dataclasses import replace
from inspect import getattr_static
from typing import Any, NoReturn

import torch

from drydock.capture.journal import journal
from drydock.plan import ir
from drydock.plan.tracer.symbols import Symbols
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Applied, Expression, add, all_of, apply, negated
from drydock.schema.function import Opcode
from drydock.schema.tensors import dtype_name
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, dotted


class Untraceable(BaseException):
    """The wrapper does what a plan cannot. No `except Exception` in the wrapper can catch this."""


class NeedsInductor(DrydockError):
    """The function is more than a wrapper, and is for the model front end."""


class Memory:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.buffers: list[ir.Buffer] = []
        self.refusal: str | None = None
        self.needs_inductor = False
        self._numbers: dict[int, int] = {}
        self._storages: list[object] = []  # held, so that no address is used twice
        self._inputs: dict[int, tuple[int, torch.Tensor]] = {}  # by `id`, with the input's number
        self._origins: dict[int, Any] = {}  # by buffer: how many bytes into its storage an input begins

    def refuse(self, what: str, remedy: str) -> NoReturn:
        """The refusal is also remembered, in case the wrapper catches everything."""
        self.refusal = self.refusal or f"{journal.current_location()}: error: {what}. {remedy}"
        raise Untraceable

    def leave_to_inductor(self, what: str) -> NoReturn:
        self.needs_inductor = self.needs_inductor or not self.refusal
        self.refuse(what, f"That needs torch {dotted(OLDEST_FOR_COMPILE)} or later.")

    @staticmethod
    def _storage_of(tensor: torch.Tensor) -> Any:
        with torch._C.DisableTorchFunction():
            return tensor.untyped_storage()

    def add(self, tensor: torch.Tensor, input_index: int | None = None) -> torch.Tensor:
        axes = list(zip(tensor.shape, tensor.stride(), strict=True))
        reach = 0 if any(size == 0 for size, _ in axes) else 1 + sum((size - 1) * stride for size, stride in axes)
        storage = self._storage_of(tensor)
        self._storages.append(storage)
        self._numbers[storage._cdata] = len(self.buffers)
        self.buffers.append(ir.Buffer(self.symbols.expression(reach * tensor.element_size()), input_index))
        if input_index is not None:
            self._inputs[id(tensor)] = (input_index, tensor)
            self._origins[len(self.buffers) - 1] = tensor.storage_offset() * tensor.element_size()
        return tensor

    def input_index(self, value: object) -> int | None:
        return self._inputs.get(id(value), (None,))[0]

    def offset_of(self, tensor: torch.Tensor) -> Any:
        """In bytes, from the start of its buffer."""
        return tensor.storage_offset() * tensor.element_size() - self._origins.get(self.buffer_of(tensor), 0)

    def _address(self, tensor: torch.Tensor) -> tuple[Expression, Expression]:
        """Of a view of an input; and whether there is one, as there is none when a call is only measured."""
        base = Applied(Opcode.ADDRESS, self.buffers[self.buffer_of(tensor)].input or 0, 0)
        return add(base, self.symbols.expression(self.offset_of(tensor))), apply(Opcode.LESS, 0, base)

    def assume_distinct(self, one: Any, other: Any) -> None:
        """The wrapper has asked whether these are one object. Of two inputs, the trace says that they are not."""
        indices = [index for index in map(self.input_index, (one, other)) if index is not None]
        if len(set(indices)) < 2 or (one.dtype, one.dim()) != (other.dtype, other.dim()):
            return
        (address, is_given), (other_address, _) = self._address(one), self._address(other)
        pairs = [(address, other_address), *zip(*map(self.symbols.expressions, (one.shape, other.shape)), strict=True)]
        tests = [apply(Opcode.EQUAL, left, right) for left, right in pairs if left != right]
        if 0 not in tests:
            first, second = (self.symbols.input_names[index] for index in sorted(indices))
            self.symbols.reject(
                all_of([is_given, *tests]),
                f"it asks whether {first} is {second}, and was traced with two tensors. Pass two, or declare a "
                "wrapper that takes the one.",
            )

    def assume_apart(self, target: torch.Tensor, source: torch.Tensor, may_coincide: bool) -> None:
        """Of two dense views of different inputs. As torch does, a copy refuses them if they overlap in part."""
        (start, is_given), (other_start, _) = self._address(target), self._address(source)
        size, other_size = (self.symbols.expression(one.numel() * one.element_size()) for one in (target, source))
        tests = [
            apply(Opcode.LESS, start, add(other_start, other_size)),
            apply(Opcode.LESS, other_start, add(start, size)),
        ]
        tests += [negated(apply(Opcode.EQUAL, start, other_start))] * may_coincide
        self.symbols.reject(
            all_of([is_given, *tests]), "the input and the written-to tensor overlap, so clone the input first."
        )

    def buffer_of(self, tensor: torch.Tensor) -> int:
        number = self._numbers.get(self._storage_of(tensor)._cdata) if tensor.layout is torch.strided else None
        if number is None:
            self.leave_to_inductor("it uses a tensor that is neither an argument nor allocated in this call")
        return number

    def pointer(self, given: Any) -> ir.Pointer:
        """Triton passes `data_ptr()`, which a wrapper such as `triton.reinterpret`'s may define as it likes."""
        is_plain = isinstance(given, torch.Tensor) and getattr_static(given, "data_ptr") is torch.Tensor.data_ptr
        address = Address(self, given) if is_plain else given.data_ptr()
        if not isinstance(address, Address):
            self.refuse(f"it passes a {type(given).__name__} to a kernel", "Pass a torch tensor.")
        dtype = dtype_name(given.dtype) or self.refuse(
            f"it views memory as {given.dtype}", "Use a dtype that Triton has."
        )
        return ir.Pointer(self.buffer_of(address.tensor), self.symbols.expression(address.offset), dtype)

    def view(self, tensor: torch.Tensor) -> ir.View:
        shape, strides = self.symbols.expressions(tensor.shape), self.symbols.expressions(tensor.stride())
        return ir.View(self.pointer(tensor), shape, strides)


class Address:
    """What `data_ptr()` gives in a trace. Only its alignment, up to 16, is known."""

    def __init__(self, memory: Memory, tensor: torch.Tensor, shift: Any = 0) -> None:
        self._memory = memory
        self._shift = shift
        self.tensor = tensor

    @property
    def offset(self) -> Any:
        return self._memory.offset_of(self.tensor) + self._shift

    def __add__(self, count: Any) -> "Address":
        if not isinstance(count, int | torch.SymInt):
            self.refuse()
        return Address(self._memory, self.tensor, self._shift + count)

    __radd__ = __add__

    def refuse(self, *_: object) -> NoReturn:
        self._memory.refuse("it uses a tensor's address for more than `data_ptr() % 16`", "Pass the tensor itself.")

    def __mod__(self, divisor: Any) -> Any:
        if not isinstance(divisor, int) or divisor < 1 or 16 % divisor:
            self.refuse()
        buffers, number = self._memory.buffers, self._memory.buffer_of(self.tensor)
        buffers[number] = replace(buffers[number], is_taken_as_aligned=True)
        return self.offset % divisor

    def __and__(self, mask: Any) -> Any:
        return self % (mask + 1)

    __index__ = __bool__ = __hash__ = __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = refuse
    __sub__ = __rsub__ = __floordiv__ = refuse
