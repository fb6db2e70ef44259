"""Patches a module when it is imported, so that a program which never uses it does not pay for its import."""

import functools
import importlib
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

_pending: defaultdict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)
_lock = threading.Lock()


def after_import(module_name: str, action: Callable[[ModuleType], None]) -> None:
    """Run `action` right after the module is imported, or at once if it already is."""
    _watch_imports()
    with _lock:
        module = sys.modules.get(module_name)
        if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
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
