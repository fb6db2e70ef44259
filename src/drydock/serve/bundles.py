"""The bundles that are installed at one time."""

import contextlib
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from drydock.launch.loaded import Kernel
from drydock.serve.rules import JitBundle


@dataclass(frozen=True, eq=False)
class Installed:
    """One call of `install`. Those that name the same file share its bundle."""

    bundle: JitBundle
    file: object
    is_strict: bool


def _identity_of(path: str) -> object:
    with contextlib.suppress(OSError):  # opening it will say what is wrong
        status = os.stat(path)
        return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size
    return object()


class Bundles:
    """It answers for a kernel as that kernel's bundle does."""

    def __init__(self) -> None:
        self.installed: tuple[Installed, ...] = ()
        self.is_strict_for_all = False  # the process was told so, whatever its libraries install
        self._opened: dict[int, JitBundle] = {}  # by their files. They stay, since a graph may hold a kernel

    def add(self, path: str, is_strict: bool) -> Installed:
        file = _identity_of(path)
        same = [one.bundle for one in self.installed if one.file == file]
        bundle = same[0] if same else JitBundle(path)
        self._opened[id(bundle._file)] = bundle
        self.installed += (added := Installed(bundle, file, is_strict),)
        return added

    def remove(self, installed: Installed) -> None:
        self.installed = tuple(one for one in self.installed if one is not installed)

    @property
    def each(self) -> list[JitBundle]:
        return list(dict.fromkeys(one.bundle for one in self.installed))

    def is_strict(self, owners: Sequence[JitBundle] = ()) -> bool:
        """Whether one of these bundles was installed so, or with none named, any."""
        counted = (one for one in self.installed if one.bundle in owners or not owners)
        return self.is_strict_for_all or any(one.is_strict for one in counted)

    def owner_of(self, kernel: Kernel) -> JitBundle:
        return self._opened[id(kernel._file)]

    def choose(self, kernel: Kernel, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
        return self.owner_of(kernel).choose(kernel, function, args, kwargs)

    def pinned(self, kernel: Kernel, variant: int) -> Kernel:
        return self.owner_of(kernel).pinned(kernel, variant)

    def kernels_named(self, name: str) -> list[Kernel]:
        return [kernel for bundle in self.each for kernel in bundle.kernels_named(name)]

    def targets_of(self, name: str) -> list[str]:
        """Of all kernels with that name, in the order in which they are tried."""
        variants = (variant for kernel in self.kernels_named(name) for variant in kernel._decoded().variants)
        return list(dict.fromkeys(variant.target for variant in variants))

    def outcomes(self) -> Mapping[str, Mapping[str, Any]]:
        return ChainMap(*(bundle._outcomes for bundle in self.each))  # type: ignore[arg-type]
