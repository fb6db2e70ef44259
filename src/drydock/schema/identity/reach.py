"""Walks all that a kernel or a constant reaches, to learn what to watch and whether its digest says everything.

The digest is trusted only for the kinds of value that are listed here. Anything else is a doubt, and a kernel with a
doubt is served only after Triton's front end has given the same output as in the build.
"""

import dataclasses
import enum
import gc
import hashlib
import importlib.util
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from drydock.schema.identity.digest import MAX_DEPTH, is_too_deep, public
from drydock.schema.identity.kinds import (
    ABSENT,
    PLAIN_TYPES,
    is_constexpr,
    is_jit_function,
    is_library,
    is_library_module,
    is_users_code,
    is_written_by_user,
    package_of,
    wrapped_by,
)
from drydock.schema.identity.names import (
    Binding,
    Chain,
    bytecode_of,
    outside_chains,
    read_early,
    resolve,
    source_of,
    syntax_of,
)

_PURE_BUILTINS = frozenset({
    *("abs", "all", "any", "bool", "divmod", "enumerate", "float", "int", "isinstance", "len", "list", "max", "min"),
    *("pow", "range", "reversed", "round", "sorted", "str", "sum", "tuple", "zip"),
    *("AssertionError", "NotImplementedError", "RuntimeError", "TypeError", "ValueError"),
})  # fmt: skip
_LANGUAGE = ("triton.language", "triton.experimental.gluon.language", "triton._C")
_NAMED_TUPLE_PARTS = ("_fields", "_field_defaults", "_make", "_replace", "_asdict")


def class_dict(owner: type) -> dict[str, Any]:
    """The dict behind the read-only view that `vars` gives."""
    found: dict[str, Any] = gc.get_referents(vars(owner))[0]
    return found


def _is_known_object(value: object) -> bool:
    """Whether a library's object is a constant that its repr describes."""
    kind = type(value)
    if isinstance(value, BuiltinFunctionType):
        return value.__module__ == "math" or (value.__module__ == "builtins" and value.__name__ in _PURE_BUILTINS)
    if kind.__module__.startswith(_LANGUAGE):
        return kind.__name__ != "tuple" and " at 0x" not in repr(value)
    is_number = any(
        base.__module__ == "numpy" and base.__name__ in ("number", "bool_", "bool") for base in kind.__mro__
    )
    return is_number or kind is range or (kind.__module__, kind.__name__) == ("torch", "dtype")


def _added_constants(function: object) -> list[str]:
    """The attributes that a user put on a jit function, and that a kernel which is given it could compute with."""
    methods = [member for base in type(function).__mro__ for member in vars(base).values()]
    own = {name for method in methods if isinstance(method, FunctionType) for name in method.__code__.co_names}
    return [
        name
        for name, value in vars(function).items()
        if name not in own and not name.startswith("_")
        if isinstance(value, (*PLAIN_TYPES, tuple, enum.Enum)) or is_jit_function(value) or _is_known_object(value)
    ]


def _imported_modules(function: FunctionType) -> Iterator[str]:
    """Every module that an import within the function may name, since bytecode does not keep a relative one whole."""
    code, package = bytecode_of(function.__code__), function.__globals__.get("__package__")
    for name in code.imports:
        yield from filter(None, (name, name.partition(".")[0]))
        for level in range(1, package.count(".") + 2) if package else ():
            yield importlib.util.resolve_name("." * level + name, package)


class Reach:
    def __init__(self, root: object) -> None:
        self.doubts: list[object] = []
        self.containers: list[Any] = []  # each is a dict, list or set whose change would matter
        self.classes: dict[int, type] = {}
        self.builtins: set[str] = set()  # the names of libraries' Python functions
        self.inspects = False  # as `Syntax.inspects`, of any jit function
        self._bindings: dict[tuple[int, str], Binding] = {}
        self._trace: list[object] = []
        self._seen: dict[int, object] = {}
        self._waiting = deque([root])
        while self._waiting:
            value = self._waiting.popleft()
            if type(value) in PLAIN_TYPES:
                self._trace.append(hex(value) if type(value) is int else value)
            elif value is not ABSENT and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value)
        if not self.doubts and len(self._seen) >= MAX_DEPTH // 2 and is_too_deep(root):
            self.doubts.append(root)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return tuple(self._bindings.values())

    @property
    def state(self) -> str:
        """A hash of all that was seen, which is comparable only within one process."""
        return hashlib.sha256(ascii(self._trace).encode()).hexdigest()

    def _follow(self, values: Iterable[object]) -> None:
        self._waiting.extend(values)

    def _bind(self, owner: Any, name: str, value: object) -> None:
        if isinstance(owner, ModuleType) and vars(owner).get(name, ABSENT) is value:
            owner = vars(owner)  # a dict is the quickest to check
        self._bindings[id(owner), name] = Binding(owner, name, value)

    def _visit(self, value: Any) -> None:
        self._trace.append(type(value).__name__)
        if is_constexpr(value):
            self._bind(value, "value", value.value)
            self._follow([value.value])
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, ModuleType):
            self.doubts.append(value)
            if not is_library_module(value):
                self.containers.append(vars(value))
                self._follow(public(value).values())
        elif is_jit_function(value):
            self._jit_function(value)
        elif isinstance(value, FunctionType):
            self._python_function(value)
        elif inner := wrapped_by(value):
            self.doubts += [] if isinstance(value, staticmethod) else [value]
            self._follow(inner)
        elif value is os.environ:
            self.doubts.append(value)
        else:
            self._object(value)

    def _object(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, Mapping | set | frozenset):  # the digest ignores their order
            self.doubts.append(value)
            self._follow(value.items() if isinstance(value, Mapping) else value)
        elif isinstance(value, tuple | list):
            self._follow(value)
        elif isinstance(value, enum.Enum):
            self._follow([value.name, value.value])
        elif is_library(kind.__module__) and kind is not SimpleNamespace:
            is_known = _is_known_object(value)
            self._trace.append(repr(value) if is_known else None)
            self.doubts += [] if is_known else [value]
        elif not all(base is object or not is_library(base.__module__) for base in kind.__mro__[1:]):
            self.doubts.append(value)  # the base may hold state of its own, as int does
        if isinstance(value, dict | list | set):
            self.containers.append(value)
        if not is_library(kind.__module__) or kind is SimpleNamespace:
            self._attributes(value)

    def _attributes(self, value: Any) -> None:
        kind, own = type(value), getattr(value, "__dict__", None)
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
        for name in slots:
            self._bind(value, name, held := getattr(value, name, ABSENT))
            self._follow([held])
        if own is not None:
            self.containers.append(own)
            self._follow(item for item in own.items() if not (isinstance(value, enum.Enum) and item[0].endswith("_")))
        if isinstance(value, enum.Enum | tuple | list):  # the digest holds only their values
            members = [member for base in kind.__mro__ for member in self._members(base)]
            has_more = any(not name.endswith("_") for name in own or ())
            self.doubts += [value] if has_more or not all(isinstance(member, kind) for member in members) else []
        elif slots != list(getattr(kind, "__slots__", ())):
            self.doubts.append(value)
        self._class_members(kind)

    @staticmethod
    def _members(owner: type) -> Iterator[object]:
        """What a user wrote in the class, and not what Python made of it."""
        for name, member in () if is_library(owner.__module__) else list(vars(owner).items()):
            is_special = (name.startswith("_") and name.endswith("_")) or name in _NAMED_TUPLE_PARTS
            is_field = hasattr(type(member), "__set__") and not isinstance(member, property)
            if is_field and is_library(type(member).__module__):
                continue
            if not is_special or (not isinstance(member, type) and is_users_code(member)):
                yield member

    def _class_members(self, owner: type) -> None:
        for base in owner.__mro__:
            if not is_library(base.__module__) and id(base) not in self.classes:
                self.classes[id(base)] = base
                self._follow(self._members(base))
        if not is_library(type(owner).__module__):
            self.doubts.append(owner)
            self._follow([type(owner)])

    def _class(self, value: type) -> None:
        self._trace.append(value.__name__)
        if getattr(value, "__triton_aggregate__", False):
            self.doubts.append(value)
            self._follow(member for member in list(vars(value).values()) if is_users_code(member))
            self._follow(getattr(value, "hash_attrs", ()))
        if not is_library(value.__module__):
            self._class_members(value)
            self._follow(getattr(value, "__members__", {}).values())
            # Calling a class runs code that no source shows, such as a dataclass's default factories.
            self.doubts += [] if issubclass(value, enum.Enum | tuple) else [value]
            if dataclasses.is_dataclass(value):
                self._follow(field.default_factory for field in dataclasses.fields(value))
        elif not (package_of(value.__module__) == "triton" or value.__name__ in _PURE_BUILTINS):
            self.doubts.append(value)

    def _chain(self, function: FunctionType, chain: Chain) -> Any:
        steps = resolve(function, chain)
        for step in steps:
            if step.value is not ABSENT and not type(step.owner).__module__.startswith(_LANGUAGE):
                self._bind(*step)
            elif is_constexpr(step.owner):
                self._bind(step.owner, "value", step.owner.value)
        owner, _, value = steps[-1]
        if len(steps) > 1 and is_jit_function(value) and not isinstance(owner, ModuleType | type):
            self.doubts.append(owner)  # Triton passes a jit method its object
            self._follow([owner])
        self._follow([value])
        return value

    def _jit_function(self, value: Any) -> None:
        function = value.fn
        self._trace.append(value.src)
        if package_of(function.__module__) == "triton" and not is_written_by_user(function):
            return
        holder = "_src" if "_src" in vars(value) else "src"  # libraries patch a kernel's source
        for name in (holder, "debug" if len(self._seen) == 1 else "noinline"):
            self._bind(vars(value), name, vars(value).get(name, ABSENT))
        if package_of(type(value).__module__) != "triton" or wrapped_by(function):
            self.doubts.append(value)
        chains, syntax = outside_chains(function, value.src), syntax_of(value.src)
        self.inspects |= syntax.inspects
        for name in () if len(self._seen) == 1 else _added_constants(value):
            self.doubts.append(value)
            self._bind(vars(value), name, vars(value)[name])
            self._follow([vars(value)[name]])
        roots = {chain[0] for chain in chains if self._chain(function, chain) is not ABSENT}
        self._follow([function.__defaults__, *(function.__kwdefaults__ or {}).values()])
        if not hasattr(value, "params"):  # a constexpr_function, which Python runs
            code = bytecode_of(function.__code__)
            is_prying = any(name.startswith("__") for name in code.names)
            unknown = set(code.outside) - roots - (_PURE_BUILTINS - function.__globals__.keys())
            if unknown or is_prying or code.imports or code.has_effects or wrapped_by(function):
                self._python_function(function)
            return
        # The digest leaves out a global whose name the kernel also assigns.
        for name in sorted((syntax.assigned & function.__globals__.keys()) - roots):
            if _may_be_read(function.__globals__[name]) and name in read_early(value.src):
                self.doubts.append(name)
                self._chain(function, (name,))

    def _python_function(self, function: FunctionType) -> None:
        self._follow(inner := wrapped_by(function))
        if not is_written_by_user(function):
            self._trace.append(function.__name__)
            self.builtins.add(function.__name__)
            is_known = package_of(function.__module__) == "triton" and not any(map(is_users_code, inner))
            self.doubts += [] if is_known else [function]
            return
        self.doubts.append(function)
        code = bytecode_of(function.__code__)
        self._trace.append(code.text)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._bind(function, name, getattr(function, name))
        self._follow([function.__defaults__, function.__kwdefaults__])
        for chain in outside_chains(function, source_of(function)):
            with suppress(Exception):  # the function may never read that property
                self._chain(function, chain)
        steps = [resolve(function, (name,))[0] for name in code.outside]
        steps += [Binding(sys.modules, name, sys.modules.get(name, ABSENT)) for name in _imported_modules(function)]
        for step in steps:  # the list grows
            self._bind(*step)
            if not isinstance(step.value, ModuleType):
                self._follow([step.value])
            elif not is_library_module(step.value):
                named = vars(step.value)
                if not any(one.owner is named for one in steps):
                    steps += [Binding(named, name, named[name]) for name in code.names if name in named]


def _may_be_read(value: object) -> bool:
    """Whether Triton might let a kernel read this global. A tensor, say, is only a name that a script also uses."""
    return type(value) in (*PLAIN_TYPES, tuple, list) or isinstance(value, ModuleType) or callable(value)
