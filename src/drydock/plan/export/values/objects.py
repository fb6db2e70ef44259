"""Finds the Python objects that a function can reach, each by its shortest path. It runs none of their code."""

import functools
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from drydock.capture.files import is_installed, is_user_code

MISSING: Any = object()  # the value of a place that holds nothing
CACHED_FUNCTION: Any = type(functools.cache(len))
PLAIN = {int, float, bool, str, bytes, complex, type(None), torch.dtype, torch.device, torch.Size}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
# torch keeps these for itself in every module.
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {
    *_MODULE_TABLES,
    "training",
    "_forward_hooks",
    "_forward_pre_hooks",
}
_RECORDS = ("types.SimpleNamespace", "argparse.Namespace", "collections.UserDict", "collections.UserList")


class Place(NamedTuple):
    """An attribute, a global, an item of a dictionary or a closure's cell. Each can be bound to another object."""

    holder: Any
    key: Any
    path: str

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.holder), self.key

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, MISSING)
        if isinstance(self.holder, type):
            return vars(self.holder).get(self.key, MISSING)
        try:
            if isinstance(self.holder, (list, deque)):
                return self.holder[self.key]
            return object.__getattribute__(self.holder, self.key)
        except (AttributeError, IndexError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        if isinstance(self.holder, (dict, list, deque)):
            kind: Any = built_in_type(self.holder)
            kind.__delitem__(self.holder, self.key) if value is MISSING else kind.__setitem__(
                self.holder, self.key, value
            )
            return
        kind = type if isinstance(self.holder, type) else object
        if value is MISSING:
            kind.__delattr__(self.holder, self.key)
        else:
            kind.__setattr__(self.holder, self.key, value)


def built_in_type(container: object) -> Any:
    """A subclass may forbid changes, or react to them. Its built-in base does neither."""
    return next(kind for kind in type(container).__mro__ if kind.__module__ in ("builtins", "collections"))


class Container(NamedTuple):
    """A dictionary, list, deque or set, which can also gain and lose items."""

    holder: Any
    path: str
    has_attributes: bool = False

    def place(self, key: Any) -> Place:
        if self.has_attributes:
            return Place(self.holder, key, f"{self.path}.{key}".lstrip("."))
        return Place(self.holder, key, f"{self.path}[{key!r}]" if type(key) in PLAIN else f"{self.path}[...]")


@dataclass
class Reachable:
    containers: list[Container] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)  # those that are in none of the containers
    tensors: list[tuple[torch.Tensor, Place]] = field(default_factory=list)  # once for each place
    modules: list[tuple[torch.nn.Module, str]] = field(default_factory=list)
    cached_functions: list[Any] = field(default_factory=list)


def reachable_from(*roots: object) -> Reachable:
    return _Walk(roots).found


class _Walk:
    def __init__(self, roots: tuple[object, ...]) -> None:
        self.found = Reachable()
        self._seen: dict[object, object] = {}
        self._queue: deque[tuple[Any, str]] = deque((root, "") for root in roots)
        while self._queue:
            value, path = self._queue.popleft()
            if self._is_new(id(value), value):
                self._visit(value, path)

    def _is_new(self, key: object, value: object) -> bool:
        is_new = key not in self._seen
        self._seen[key] = value  # so that its id stays its own
        return is_new

    def _follow(self, value: Any, place: Place) -> None:
        if issubclass(type(value), torch.Tensor):
            self.found.tensors.append((value, place))
        elif type(value) not in PLAIN and value is not MISSING:
            self._queue.append((value, place.path))

    def _add_place(self, place: Place) -> None:
        if self._is_new(place.identity, place.holder):
            self.found.places.append(place)
            self._follow(place.get(), place)

    def _add_container(self, container: Container, items: Any) -> None:
        self.found.containers.append(container)
        for key, value in items:
            if type(value) not in PLAIN:
                self._follow(value, container.place(key))

    def _visit(self, value: Any, path: str) -> None:
        kind: Any = type(value)  # `isinstance` would ask a lazy proxy for its class
        if issubclass(kind, dict):
            self._add_container(Container(value, path), list(dict.items(value)))
        elif issubclass(kind, (list, deque)):
            self._add_container(Container(value, path), enumerate(built_in_type(value).__iter__(value)))
        elif issubclass(kind, set):
            self._add_container(Container(value, path), ())
        elif issubclass(kind, tuple):
            for index, item in enumerate(tuple.__iter__(value)):
                self._follow(item, Place(value, index, f"{path}[{index}]"))
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is MethodType:
            self._queue += [(value.__self__, path), (value.__func__, path)]
        elif kind is functools.partial:
            self._queue += [(value.func, path), (value.args, f"{path}.args"), (value.keywords, f"{path}.keywords")]
        elif kind in (staticmethod, classmethod):
            self._queue.append((value.__func__, path))
        elif kind in (property, functools.cached_property):
            self._queue.append((value.fget if kind is property else value.func, path))
        elif kind is CACHED_FUNCTION:
            self.found.cached_functions.append(value)
            self._queue.append((value.__wrapped__, path))
        elif issubclass(kind, type):
            self._visit_class(value)
        if issubclass(kind, torch.nn.Module):
            self._visit_module(value, path)
        elif not issubclass(kind, (type, ModuleType)) and _holds_users_data(kind):
            self._visit_instance(value, path)

    def _visit_module(self, module: torch.nn.Module, path: str) -> None:
        self.found.modules.append((module, path))
        attributes = vars(module)
        for table in _MODULE_TABLES:
            if isinstance(members := attributes.get(table), dict) and self._is_new(id(members), members):
                self._add_container(Container(members, path, has_attributes=True), members.items())
        self._visit_instance(module, path, _MODULE_INTERNALS)

    def _visit_instance(self, value: object, path: str, ignored: frozenset[str] = frozenset()) -> None:
        kind: Any = type(value)
        attributes = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else None
        if isinstance(attributes, dict) and self._is_new(id(attributes), attributes):
            items = [item for item in attributes.items() if item[0] not in ignored]
            self._add_container(Container(attributes, path, has_attributes=True), items)
        for name in _slots_of(kind):
            self._add_place(Place(value, name, f"{path}.{name}".lstrip(".")))
        self._queue.append((kind, ""))

    def _visit_class(self, kind: type) -> None:
        if not _is_users(kind):
            return
        self._queue += [(base, "") for base in kind.__bases__]
        for name, value in list(vars(kind).items()):
            if not name.startswith("__") or type(value) is FunctionType:
                self._add_place(Place(kind, name, f"{kind.__name__}.{name}"))

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        cells: tuple[CellType, ...] = function.__closure__ or ()
        if not is_user_code(code.co_filename) and not code.co_filename.startswith("<"):
            # It may be one of torch's decorators, around the user's function.
            inner = [Place(cell, "cell_contents", "").get() for cell in cells]
            self._queue += [(value, "") for value in inner if callable(value)]
            return
        for name, cell in zip(code.co_freevars, cells, strict=True):
            self._add_place(Place(cell, "cell_contents", name))
        self._queue += [(function.__defaults__, code.co_name), (function.__kwdefaults__, code.co_name)]
        self._add_container(Container(vars(function), code.co_name, has_attributes=True), vars(function).items())
        self._visit_globals(function.__globals__, "", _names_in(code), is_library=is_installed(code.co_filename))

    def _visit_globals(self, names: dict[str, Any], prefix: str, used: tuple[str, ...], *, is_library: bool) -> None:
        """Code reaches only the globals that it names. A library's classes and modules would lead to all of it."""
        for name in used:
            value = names.get(name, MISSING)
            if is_library and issubclass(type(value), (type, ModuleType)):
                continue
            self._add_place(Place(names, name, prefix + name))
            if type(value) is ModuleType and _is_users_module(value) and self._is_new((id(value), used), value):
                self._visit_globals(vars(value), f"{prefix}{name}.", used, is_library=is_library)


def _names_in(code: CodeType) -> tuple[str, ...]:
    def names(block: CodeType) -> Iterator[str]:
        yield from block.co_names
        for inner in block.co_consts:
            if isinstance(inner, CodeType):
                yield from names(inner)

    return tuple(dict.fromkeys(names(code)))


def _is_users_module(module: ModuleType) -> bool:
    filename = vars(module).get("__file__")
    return isinstance(filename, str) and filename.endswith(".py") and is_user_code(filename)


@functools.cache
def _is_users(kind: type) -> bool:
    name = kind.__module__
    module = sys.modules.get(name)
    return name == "__main__" or module is None or _is_users_module(module)


@functools.cache
def _holds_users_data(kind: type) -> bool:
    return _is_users(kind) or f"{kind.__module__}.{kind.__name__}" in _RECORDS


@functools.cache
def _slots_of(kind: type) -> tuple[str, ...]:
    declaring = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return tuple(name for base in declaring for name, slot in vars(base).items() if type(slot) is MemberDescriptorType)
