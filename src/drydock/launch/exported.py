"""The body of a package that `drydock export --to python` wrote."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from drydock.launch.loaded import Bundle, load
from drydock.schema.errors import suggestion

Members = Mapping[str, tuple[str, str]]  # by the name in the package: the name in the bundle, and the docstring


def _member(owner: str, bundle: Bundle, members: Members, name: str) -> Any:
    if name not in members:
        raise AttributeError(f"{owner} has no attribute {name!r}.{suggestion(name, members)}")
    found = bundle[members[name][0]]
    found.__doc__ = members[name][1]
    return found


class Loaded:
    """Kernels, functions and models, under the names that the package gives them."""

    def __init__(self, package: str, bundle: Bundle, members: Members) -> None:
        # No member's name starts as these do.
        self._drydock_package, self._drydock_bundle, self._drydock_members = package, bundle, members

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_drydock")):
            raise AttributeError(name)
        found = vars(self)[name] = _member(repr(self), self._drydock_bundle, self._drydock_members, name)
        return found

    def __getitem__(self, name: str) -> Any:
        return self._drydock_bundle[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._drydock_bundle)

    def __len__(self) -> int:
        return len(self._drydock_bundle)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self._drydock_members})

    def preload(self, device: int | None = None) -> None:
        """Load every kernel onto the device now."""
        self._drydock_bundle.preload(device)

    def reset(self, *, stream: object = None) -> None:
        """Queue the return of the models' state to its initial value."""
        Bundle.reset(self._drydock_bundle, stream=stream)

    def synchronize(self) -> None:
        """Wait for the models' calls, and raise if one of them met a bad index."""
        Bundle.synchronize(self._drydock_bundle)

    def close(self) -> None:
        """Free the models and unload the kernels, whose launches must have finished."""
        self._drydock_bundle.close()

    def __enter__(self) -> Loaded:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<loaded {self._drydock_package}>"


class Package:
    """Each member is made when it is first named, so an import takes no longer for a larger bundle."""

    def __init__(self, namespace: dict[str, Any], file: str, members: Members) -> None:
        self._namespace, self._name, self._members = namespace, namespace["__name__"], members
        self.path = os.path.join(os.path.dirname(os.path.abspath(namespace["__file__"])), file)
        self._bundle = load(self.path)

    def member(self, name: str) -> Any:
        if name in self._members and name not in self._namespace["__all__"]:
            raise AttributeError(f"{name} needs weights. Write {self._name}.load(weights=...).{name}.")
        found = _member(f"module {self._name!r}", self._bundle, self._members, name)
        found.__module__, instance = self._name, getattr(found, "_instance", None)
        if not (instance and instance.has_state):  # a copy must have the state, and not share it
            found._global_name = name
        self._namespace[name] = found
        return found

    def names(self) -> list[str]:
        return list({*self._namespace, *self._namespace["__all__"]})

    def load(self, weights: object, **settings: Any) -> Loaded:
        bundle = load(
            self.path, weights=weights._drydock_bundle if isinstance(weights, Loaded) else weights, **settings
        )
        bundle._file.load_call = f"{self._name}.load("
        return Loaded(self._name, bundle, self._members)
