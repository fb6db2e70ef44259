"""What `python script.py` and `python -m module` do before the program's first line. It patches nothing."""

import builtins
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from drydock.schema.errors import DrydockError, UsageError


@dataclass(frozen=True)
class Module:
    """A program that is named as for `python -m`."""

    name: str

    def __post_init__(self) -> None:
        if not all(self.name.split(".")) or os.sep in self.name or self.name.startswith("-"):
            raise UsageError(f"{self.name!r} is no module's name. Write -m package.module, or a script without -m.")

    def __str__(self) -> str:
        return self.name

    @property
    def local_path(self) -> Path:
        """Where the module is if it is a file below the current folder."""
        return Path(f"{self.name.replace('.', os.sep)}.py")


Program = Path | Module


class _NoModule(Exception):
    """runpy raises the class that it is given, which tells this from an ImportError in the package's own code."""


def read_script(path: Path) -> str:
    if path.suffix == ".dock":
        raise UsageError(f"{path} is a bundle. Name a Python script.")
    try:
        return importlib.util.decode_source(path.read_bytes())
    except OSError as error:
        raise DrydockError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise DrydockError(f"Python cannot decode {path}: {error}. Name a script that is saved as UTF-8.") from None


def _start(first_on_path: str, argv: list[str], run_name: str) -> ModuleType:
    """Set up `sys.path`, `sys.argv` and the main module. None is restored, since threads may outlive the script."""
    launcher = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    if sys.path and sys.path[0] in ("", os.getcwd(), launcher and os.path.dirname(os.path.realpath(launcher))):
        del sys.path[0]
    sys.path.insert(0, first_on_path)
    sys.argv = argv
    module = sys.modules[run_name] = ModuleType(run_name)
    vars(module).update(__builtins__=builtins)
    return module


def become_script(path: Path, arguments: Sequence[str], run_name: str = "__main__") -> ModuleType:
    module, filename = _start(str(path.resolve().parent), [str(path), *arguments], run_name), os.path.abspath(path)
    vars(module).update(__file__=filename, __cached__=None, __loader__=SourceFileLoader(run_name, filename))
    return module


def become_module(program: Module, arguments: Sequence[str]) -> tuple[ModuleType, CodeType]:
    """This imports the module's packages, and so runs their code. `runpy.run_module` would restore the main module."""
    module = _start(os.getcwd(), ["-m", *arguments], "__main__")
    try:
        _, spec, code = vars(runpy)["_get_module_details"](program.name, _NoModule)
    except _NoModule as error:
        raise _not_found(program, error) from None
    sys.argv[0] = spec.origin
    vars(module).update(
        __file__=spec.origin, __cached__=spec.cached, __loader__=spec.loader, __package__=spec.parent, __spec__=spec
    )
    return module, code


def import_module(program: Module, arguments: Sequence[str]) -> ModuleType:
    """Import the module by its own name, and do not run it as a program."""
    _start(os.getcwd(), ["-m", *arguments], "__main__")
    try:
        return importlib.import_module(program.name)
    except ModuleNotFoundError as error:
        if f"{program.name}.".startswith(f"{error.name}."):
            raise _not_found(program, error) from None
        raise


def _not_found(program: Module, error: Exception) -> UsageError:
    return UsageError(
        f"cannot run -m {program}: {str(error).rstrip('.')}. It must be in the current folder, on PYTHONPATH, or "
        f"installed for {sys.executable}. A script's own -m goes after --."
    )
