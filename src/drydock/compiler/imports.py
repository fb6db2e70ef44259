"""Patches a module when it is imported, so that a program which never uses it does not pay for its import."""

import functools
import importlib
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from drydock.compiler.hooks import StandIn

_pending: defaultdict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)
_lock = threading.Lock()


def _is_being_imported(module: ModuleType) -> bool:
    return bool(getattr(getattr(module, "__spec__", None), "_initializing", False))


def after_import(module_name: str, action: Callable[[ModuleType], None]) -> None:
    """Run `action` right after the module is imported, or at once if it already is."""
    _watch_imports()
    with _lock:
        module = sys.modules.get(module_name)
        if module is None or _is_being_imported(module):
            _pending[module_name].append(action)
            return
    action(module)


@functools.cache
def _watch_imports() -> None:
    # Unlike a finder, this sees every loader, changes no module's spec and cannot be overtaken on `sys.meta_path`.
    machinery: Any = vars(importlib)["_bootstrap"]
    find_and_load = machinery._find_and_load_unlocked

    def find_load_and_act(name: str, *rest: object) -> ModuleType:
        module: ModuleType = find_and_load(name, *rest)
        if name in _pending:
            with _lock:
                actions = _pending.pop(name, [])
            for action in actions:
                action(module)
        return module

    machinery._find_and_load_unlocked = find_load_and_act


class ImportPatches:
    """For a process that is the user's own. Unlike `after_import`, it touches no other import, and can be undone."""

    def __init__(self, undo: ExitStack) -> None:
        self._waiting: dict[str, Callable[[ModuleType], None]] = {}
        sys.meta_path.insert(0, self)
        undo.callback(self._remove)

    def _remove(self) -> None:
        self._waiting.clear()
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def add(self, module_name: str, action: Callable[[ModuleType], None]) -> None:
        self._waiting[module_name] = action
        self._catch_up()

    def _act(self, name: str, module: ModuleType) -> None:
        if action := self._waiting.pop(name, None):
            action(module)

    def _catch_up(self) -> None:
        """A module that was half imported when its action was added gets it at a later import."""
        for name in list(self._waiting):
            if (module := sys.modules.get(name)) and not _is_being_imported(module):
                self._act(name, module)

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        self._catch_up()
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name in self._waiting else ()
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and (loader := spec.loader):

            def exec_module(module: ModuleType) -> None:
                spec.loader = module.__loader__ = loader
                loader.exec_module(module)
                self._act(name, module)

            spec.loader = cast(Any, StandIn(loader, exec_module=exec_module))
        return spec
