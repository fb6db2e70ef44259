"""What a warm process may import ahead of the script, and when that would make a build differ from a cold one.

Only torch, Triton and NumPy are imported ahead, in the order and under the environment variables with which a run of
the script imported them. The script and its other imports run afresh every time.
"""

import contextlib
import importlib
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from drydock.capture.files import is_standard, is_user_code, stack
from drydock.capture.subprocesses import sitecustomize
from drydock.schema.errors import DrydockError

_FRAMEWORKS = ("torch", "triton", "numpy")
_SUBMODULE_IMPORT = re.compile(rf"^\s*(?:import|from)\s+((?:{'|'.join(_FRAMEWORKS)})\.[\w.]+)", re.MULTILINE)


@dataclass(frozen=True)
class VariableChange:
    """The script set an environment variable, or with None removed it."""

    name: str
    value: str | None
    imports_above: tuple[str, ...]  # the import lines above it, since a warm run cannot see the order of imports


@dataclass
class ImportLog:
    """One run's imports of the frameworks and changes to the environment, in order."""

    steps: list[str | VariableChange] = field(default_factory=list)  # a string is a module that it imported
    texts: set[tuple[str, str]] = field(default_factory=set)  # files, each with a text in it that caused a step

    @property
    def has_imports(self) -> bool:
        return any(isinstance(step, str) for step in self.steps)

    @property
    def changes(self) -> list[VariableChange]:
        return [step for step in self.steps if isinstance(step, VariableChange)]


def _text_of(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class ImportLogger:
    """Logs the imports and the changes to the environment of the run in this process."""

    def __init__(self) -> None:
        self._log = ImportLog()
        sys.meta_path.insert(0, self)
        vars(os).update(putenv=self._logging(os.putenv), unsetenv=self._logging(os.unsetenv))

    def find_spec(self, name: str, *_: Any) -> None:
        if name.partition(".")[0] in _FRAMEWORKS:
            with contextlib.suppress(ValueError):  # an earlier entry was only a look-up
                self._log.steps.remove(name)
            self._log.steps.append(name)

    def _logging(self, change: Callable[..., None]) -> Callable[..., None]:
        def change_and_log(name: str | bytes, *value: str | bytes) -> None:
            change(name, *value)
            wrappers = (__file__, sitecustomize.__file__)  # each stands between the caller and `putenv`
            frames = (frame for frame in stack() if frame.f_code.co_filename not in wrappers)
            locations = [(frame.f_code.co_filename, frame.f_lineno) for frame in frames]
            callers = [(path, line) for path, line in locations if not path.startswith("<") and not is_standard(path)]
            if callers and is_user_code(callers[0][0]):
                above = [(path, linecache.getlines(path)[:line]) for path, line in callers if is_user_code(path)]
                imports = tuple(text for _, lines in above for text in lines if "import " in text)
                self._log.steps.append(
                    VariableChange(os.fsdecode(name), os.fsdecode(*value) if value else None, imports)
                )
                self._log.texts.update((path, lines[-1].strip()) for path, lines in above if lines)

        return change_and_log

    def finish(self, sources: Iterable[str]) -> ImportLog:
        steps = [step for step in self._log.steps if isinstance(step, VariableChange) or step in sys.modules]
        imports = {(path, name) for path in sources for name in _SUBMODULE_IMPORT.findall(_text_of(path))}
        return ImportLog(steps, self._log.texts | imports)


class Preloads:
    """What this process has imported before any fork runs the script."""

    def __init__(self) -> None:
        self._path = set(sys.path)
        self._hook_failed = False
        self._packages: set[str] = set()
        self._changes: list[VariableChange] = []
        self._texts: set[tuple[str, str]] = set()

    def replay(self, log: ImportLog) -> None:
        modules = set(sys.modules)
        variables = {change.name: os.environ.get(change.name) for change in log.changes}
        for step in log.steps:
            if isinstance(step, VariableChange):
                _set_variable(step.name, step.value)
            else:
                self._import(step)
        for name, value in variables.items():
            _set_variable(name, value)
        self._packages |= {name for name in sys.modules.keys() - modules if "." not in name}
        self._changes = max(self._changes, log.changes, key=len)
        self._texts |= log.texts

    def _import(self, name: str) -> None:
        try:
            importlib.import_module(name)
        except DrydockError:  # from one of our import hooks, which would not run again in the fork
            self._hook_failed = True
        except Exception:  # the script will meet the error itself
            pass

    def match_sources(self) -> bool:
        """Before a run: do the files still hold the lines that caused what was preloaded?"""
        texts = {path: _text_of(path) for path, _ in self._texts}
        return not self._hook_failed and all(text in texts[path] for path, text in self._texts)

    def match_run(self, log: ImportLog, *, failed: bool) -> bool:
        """After a run: would a cold run have imported the same modules, under the same variables?"""
        if not self._packages:
            return True
        expected = self._changes[: len(log.changes)] if failed else self._changes
        added = [folder for folder in sys.path if folder not in self._path]
        shadowing = (PathFinder.find_spec(name, added) for name in self._packages)
        return log.changes == expected and not any(spec and spec.origin for spec in shadowing)
