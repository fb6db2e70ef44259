"""Finds out whether a call depends on a counter, or on a module's mode."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

_DECIDING = (
    *("eq", "ne", "lt", "le", "gt", "ge", "bool", "int", "float", "index", "hash", "neg", "abs", "round"),
    *("mod", "floordiv", "truediv", "mul", "pow", "and", "xor", "rshift", "lshift", "divmod"),
    *("rmod", "rfloordiv", "rtruediv", "rmul", "rpow", "rand", "rxor", "rrshift", "rlshift"),
)


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, torch.SymInt, torch.SymFloat)) and not isinstance(value, bool)


def counter(value: Any, on_use: Callable[[], None]) -> Any:
    """A number that calls `on_use` when anything but a sum is made of it. A sum is such a number too."""
    value = _plain(value)
    kind = type(value)

    def deciding(method: Any) -> Any:
        def use(*args: Any) -> Any:
            on_use()
            return method(*args)

        return use

    def summing(function: Callable[[Any, Any], Any]) -> Any:
        return lambda _, other: counter(function(value, _plain(other)), on_use) if is_number(other) else NotImplemented

    methods = {f"__{name}__": deciding(getattr(kind, f"__{name}__", None)) for name in _DECIDING}
    methods = {name: method for name, method in methods.items() if hasattr(kind, name)}
    methods |= {"__add__": summing(operator.add), "__radd__": summing(operator.add)}
    methods |= {"__sub__": summing(operator.sub), "__rsub__": summing(lambda own, other: other - own)}
    return type("Counter", (kind,), methods)(value)


def _plain(value: Any) -> int | float:
    if isinstance(value, (torch.SymInt, torch.SymFloat)):
        value = value.node.hint or 0
    return int.__int__(value) if isinstance(value, int) else float.__float__(float(value))


@contextmanager
def noting_training() -> Iterator[list[torch.nn.Module]]:
    """Lists each module that is asked whether it is training, and is."""
    asked: dict[int, torch.nn.Module] = {}
    found: list[torch.nn.Module] = []

    def get(module: torch.nn.Module) -> Any:
        if "training" not in vars(module):
            raise AttributeError("training")
        if vars(module)["training"] and id(module) not in asked:
            found.append(asked.setdefault(id(module), module))
        return vars(module)["training"]

    kind: Any = torch.nn.Module
    kind.training = property(get, lambda module, value: vars(module).update(training=value))
    try:
        yield found
    finally:
        del kind.training
