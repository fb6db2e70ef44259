"""Finds a bundle's kernel for a `@triton.jit` function, by the function and Triton's settings as they are now."""

import functools
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from drydock import _native
from drydock.bundle import BundleReader
from drydock.compiler.jit.calls import TIERS
from drydock.compiler.settings import current_settings
from drydock.launch.loaded import Kernel
from drydock.schema.basis import family_of
from drydock.schema.errors import Refusal
from drydock.schema.identity.watch import Watched, watched
from drydock.schema.kernel import qualified_name
from drydock.schema.stages import EDITED_TIER
from drydock.serve.bundles import Bundles
from drydock.serve.candidates import Candidate
from drydock.serve.rules import JitBundle

_PREFERENCE = (EDITED_TIER, *TIERS)


class _Served:
    """A function, and the kernels of the bundles that have its identity."""

    def __init__(self, function: Watched, kernels: Sequence[tuple[Kernel, frozenset[str]]]) -> None:
        self.function = function
        settings, self.settings_snapshot = current_settings()
        candidates = [Candidate(kernel, function, settings, foreign) for kernel, foreign in kernels]
        self.candidates = [candidate for candidate in candidates if not candidate.is_ruled_out] or candidates[:1]
        self.spans_bundles = len({id(candidate.kernel._file) for candidate in self.candidates}) > 1
        # A bundle keeps these as text, and a grid function must be given the objects themselves.
        self.defaults = [
            (index, name, parameter.default)
            for index, (name, parameter) in enumerate(function.value.signature.parameters.items())
            if parameter.default is not parameter.empty
            and type(parameter.default) not in (type(None), bool, int, float, str)
        ]

    def snapshots(self) -> list[_native.Snapshot]:
        objects = [one.snapshot for candidate in self.candidates for one in candidate.objects]
        return [self.function.snapshot, self.settings_snapshot, *objects]

    def still_holds(self) -> bool:
        return all(map(_native.Snapshot.holds, self.snapshots()))

    @property
    def is_settled(self) -> bool:
        return len(self.candidates) == 1 and self.candidates[0].is_settled


class _Catalogue:
    """The ids of one bundle's kernels."""

    def __init__(self, bundle: JitBundle) -> None:
        self.other_ids = BundleReader(bundle._native, bundle._path).other_ids
        self.ids: dict[str, list[str]] = defaultdict(list)
        for name, own, _ in bundle._native.entries():
            self.ids[name].append(own)


def _rank(candidate: Candidate, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    try:
        variant = candidate.kernel._select(*args, **kwargs)[0]
    except Refusal:
        return len(_PREFERENCE)
    return _PREFERENCE.index(candidate.kernel._decoded().variants[variant].tier)


class Lookup:
    def __init__(self, bundles: Bundles) -> None:
        self._bundles = bundles
        self._catalogue = functools.cache(_Catalogue)
        self._served: dict[int, _Served] = {}
        self.ready: dict[int, tuple[Kernel, object]] = {}  # the extension launches these while the snapshots hold

    def forget(self) -> None:
        """Call this when the bundles have changed."""
        self._served = {}
        self.ready.clear()

    def find(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Kernel, Mapping[str, Any]]:
        """Return the kernel and its keywords. The function never gets a binary of other code or other settings."""
        served = self._served.get(id(function))
        if served is None or not served.still_holds():
            self.ready.pop(id(function), None)
            served = self._served[id(function)] = self._serve(function)
        if not served.candidates:
            raise self._absence(function.__name__)
        if served.defaults:
            kwargs = {**{name: value for index, name, value in served.defaults if index >= len(args)}, **kwargs}
        if served.spans_bundles:
            ranked = sorted(served.candidates, key=lambda candidate: _rank(candidate, args, kwargs))
            if ranked[0].is_settled:  # if it does not take the call, its launch refuses and logs that
                return ranked[0].kernel, kwargs
            return self._first_that_serves(ranked, args, kwargs)
        if not served.is_settled:
            return self._first_that_serves(served.candidates, args, kwargs)
        kernel = served.candidates[0].kernel
        if not served.defaults:
            self.ready[id(function)] = (kernel, tuple(served.snapshots()))
        return kernel, kwargs

    def confirm(self, function: Any, pinned: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """After `find`, refuse a kernel that is pinned to a variant other than the one that `find` judged."""
        for candidate in (self._served.get(id(function)) or self._serve(function)).candidates:
            is_pinned = candidate.kernel._file is pinned._file and candidate.kernel._index == pinned._index
            if is_pinned and not candidate.is_settled:
                candidate.checked(args, kwargs, pinned)

    @staticmethod
    def _first_that_serves(
        candidates: Sequence[Candidate], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Kernel, Mapping[str, Any]]:
        for candidate in candidates[:-1]:
            with suppress(Refusal):
                return candidate.kernel, candidate.checked(args, kwargs)
        return candidates[-1].kernel, candidates[-1].checked(args, kwargs)

    def _holders(self, name: str) -> list[JitBundle]:
        return [bundle for bundle in self._bundles.each if name in self._catalogue(bundle).ids]

    def _absence(self, name: str) -> Refusal:
        if holders := self._holders(name):
            return Refusal(
                f"{name}: its source or a global that it uses has changed since {holders[0]._path} was built. "
                "Build the bundle again."
            )
        paths = " or ".join(bundle._path for bundle in self._bundles.each) or "one"
        return Refusal(f"{name}: the kernel is not in the bundle. Build {paths} from a script that calls it.")

    def is_strict(self, function: Any) -> bool:
        """The bundles that have the kernel decide, or else those that have its name, or else all."""
        served = self._served.get(id(function))
        owners = [self._bundles.owner_of(candidate.kernel) for candidate in served.candidates] if served else []
        return self._bundles.is_strict(owners or self._holders(getattr(function, "__name__", "")))

    def was_edited(self, function: Any) -> bool:
        """Whether the kernel came from `drydock resume`. The JIT would compile the unedited code."""
        served = self._served.get(id(function))
        kernels = (candidate.kernel for candidate in served.candidates) if served else ()
        return any(kernel._decoded().variants[0].tier == EDITED_TIER for kernel in kernels)

    def _serve(self, function: Any) -> _Served:
        identity, name = watched(function), function.__name__
        family, kernels = family_of(identity.digest), []
        for bundle, own in ((one, own) for one in self._holders(name) for own in self._catalogue(one).ids[name]):
            others = self._catalogue(bundle).other_ids.get(own, {})
            if family in map(family_of, (own, *others.values())):
                kernel = bundle[qualified_name(name, own)]
                targets = {variant.target for variant in kernel._decoded().variants}
                kernels.append((kernel, frozenset(one for one in targets if family_of(others.get(one, own)) != family)))
        if not kernels and (log := os.environ.get("DRYDOCK_MISSES")):
            with suppress(OSError), open(log, "a") as file:
                file.write(json.dumps({"kernel": name, "id": identity.digest, "outcome": "absent"}) + "\n")
        return _Served(identity, kernels)
