"""Numbers each traced value by how it was computed, so that two calls of a function can be compared."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_flatten

from drydock.capture.fake_gpu.patching import by_name
from drydock.plan.export.values.objects import PLAIN
from drydock.plan.export.values.snapshot import is_traced

_OVERWRITES = ("copy_", "fill_", "zero_")
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)
_VARYING = 1  # the bit of the inputs and of random numbers, which differ from call to call


class _Term(NamedTuple):
    number: int
    sources: int  # a bit for each storage, made before the call, that it depends on


class Terms:
    """Holds a term for each storage. A view is its storage's term with a layout, so it sees every write."""

    def __init__(self, inputs: Iterable[object]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._storages: dict[int, Any] = {}  # so that their ids stay their own
        self._given: dict[int, _Term] = {}
        self._current: dict[int, _Term] = {}
        self._changing = _VARYING
        for tensor in inputs:
            if isinstance(tensor, torch.Tensor):
                key = self._key(tensor)
                self._given[key] = _Term(self._number(("given", key)), _VARYING)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _key(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        self._storages[storage._cdata] = storage
        return int(storage._cdata)

    def _term(self, tensor: torch.Tensor) -> _Term:
        key = self._key(tensor)
        if key not in self._current and key not in self._given:
            self._given[key] = _Term(self._number(("given", key)), 2 << len(self._given))
        return self._current.get(key) or self._given[key]

    def describe(self, value: object) -> tuple[Hashable, int]:
        """Return what is equal for equal values, and their sources."""
        leaves, tree = tree_flatten(value)
        parts: list[Hashable] = [tree.num_nodes]
        sources = 0
        with torch._C.DisableTorchFunction():
            for leaf in leaves:
                if isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided:
                    term = self._term(leaf)
                    sources |= term.sources
                    parts.append((term.number, leaf.dtype, str((leaf.shape, leaf.stride(), leaf.storage_offset()))))
                elif isinstance(leaf, (int, float, slice, *PLAIN)) or is_traced(leaf):
                    parts.append(repr(leaf))
                else:
                    parts.append(getattr(leaf, "__qualname__", type(leaf).__qualname__))
        return tuple(parts), sources

    def define(self, tensor: torch.Tensor, how: Hashable, sources: int = 0) -> None:
        self._current[self._key(tensor)] = _Term(self._number(how), sources)

    def note_changing(self, tensor: torch.Tensor) -> None:
        self._changing |= self._term(tensor).sources

    def is_changing(self, value: object) -> bool:
        """Could a later call that computes it in the same way get another value?"""
        return bool(self.describe(value)[1] & self._changing)

    def writes(self) -> dict[int, int]:
        """What this call has left in each storage that it was given."""
        return {key: self._current[key].number for key in self._given if key in self._current}

    def next_call(self) -> None:
        """What was given stands for its new value. What remains of this call is itself only if it is constant."""
        for key in self.writes():
            self._changing |= self._given[key].sources
            del self._current[key]
        for key, term in self._current.items():
            if term.sources & self._changing:
                self._current[key] = _Term(self._number(("earlier", term.number)), term.sources)

    def apply(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        given = by_name(operator, args, kwargs)
        names = [one.name for one in operator._schema.arguments if one.alias_info and one.alias_info.is_write]
        written = _tensors_in([given.get(name) for name in names])
        known = {self._key(tensor) for tensor in _tensors_in(given)}
        created = [tensor for tensor in _tensors_in(result) if self._key(tensor) not in known]
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            written = []
        if operator._opname in _OVERWRITES and given["self"]._base is None:
            self._term(given.pop("self"))
        if not any(given.get(name, 1) for name in ("dropout", "p") if type(given.get(name)) in (int, float)):
            given.pop("train", None)
        if not written and not created:
            return
        if operator is torch.ops.aten.lift_fresh.default and not is_traced(args[0]):
            given = {"numbers": str(_numbers_of(args[0]))}
        described, sources = self.describe(given)
        if torch.Tag.nondeterministic_seeded in operator.tags:
            sources |= _VARYING
        number = self._number((operator, described))
        for position, tensor in enumerate((*written, *created)):
            self.define(tensor, (number, position), sources)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """What runs here is in no graph."""
        with disable_proxy_modes_tracing(), _Literals(self), _Operators(self):
            yield


def is_recording() -> bool:
    return isinstance(_get_current_dispatch_mode(), _Operators)


def _tensors_in(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided]


def _numbers_of(tensor: torch.Tensor) -> object:
    with torch._C._DisableTorchDispatch():
        return tensor.tolist()


class _Operators(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self, terms: Terms) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._terms = terms

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
            if func.namespace != "prim":
                self._terms.apply(func, args, kwargs or {}, result)
        return result


class _Literals(TorchFunctionMode):
    """`torch.tensor` makes its result below the operators."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func in _FROM_DATA and not _tensors_in(data := args[func is torch.Tensor.new_tensor :]):
            with torch._C.DisableTorchFunction():
                numbers = [leaf.tolist() if hasattr(leaf, "tolist") else leaf for leaf in tree_flatten(data)[0]]
                self._terms.define(result, ("literal", str(numbers)))
        return result
