"""Runs a script as `python script.py` would, or a module as `python -m` would."""

import os
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from drydock.capture import imports, threads, vendor
from drydock.capture.checks.rewriting import compile_with_waivers
from drydock.capture.checks.suites import watch_test_runners
from drydock.capture.checks.waivers import install_waivers
from drydock.capture.failure import describe_failure
from drydock.capture.files import is_drydock, is_standard
from drydock.capture.interpreter import watch_interpreter
from drydock.capture.journal import journal
from drydock.capture.main_module import Module, Program, become_module, become_script, import_module, read_script
from drydock.capture.saving.made_up import watch_made_up_values
from drydock.schema.errors import DrydockError
from drydock.schema.target import Target
from drydock.schema.torch_releases import outside_range


@dataclass(frozen=True)
class ScriptRun:
    """What a script that ran to its end left behind."""

    waived_checks: tuple[str, ...]  # "file.py:LINE" of each failed check that was waived
    warnings: tuple[str, ...]  # "file.py:LINE: warning: ..."
    imported_files: tuple[Path, ...]  # the script, then what it imported from outside the standard library
    namespace: dict[str, Any]


class Trail:
    """What the program in this process imports from now on, and its journal."""

    def __init__(self) -> None:
        self._modules, self._sources = set(sys.modules), len(imports.loaded_sources)

    def so_far(self, first: Sequence[str] = (), namespace: dict[str, Any] | None = None) -> ScriptRun:
        files = _imported_files(self._modules, imports.loaded_sources[self._sources :]) - {*first}
        return ScriptRun(
            waived_checks=tuple(journal.waived_checks),
            warnings=(*([f"warning: {note}"] if (note := outside_range()) else []), *journal.warnings),
            imported_files=tuple(map(Path, [*first, *sorted(files)])),
            namespace=namespace or {},
        )


def run_script(
    program: Program,
    arguments: Sequence[str],
    target: Target | None,
    *,
    run_name: str = "__main__",
    data: bool = True,
    tracebacks: bool = True,
) -> ScriptRun:
    """Run the script on a fake `target`, or on the real GPU if that is None. A failure raises `DrydockError`.

    Without `data`, large tensors hold no values. Without `tracebacks`, a failure reads `file:line:column: error:`.
    With another `run_name`, a module is imported by its own.
    """
    first = [] if isinstance(program, Module) else [os.path.abspath(program)]
    trail = Trail()
    if target:
        prepare_process(target, data)
    try:
        module = _execute(program, arguments, run_name, waives=target is not None)
        _finish_threads()
    except (DrydockError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise DrydockError(describe_failure(error, str(program), tracebacks)) from None
    return trail.so_far(first, vars(module))


def prepare_process(target: Target, data: bool) -> None:
    def install_fake_gpu(_torch: ModuleType) -> None:
        from drydock.capture import fake_gpu
        from drydock.capture.inductor import compilation

        fake_gpu.install(target, data)
        compilation.install()

    journal.restart()
    vendor.install(target)
    install_waivers()
    watch_test_runners()
    watch_interpreter()
    imports.rewrite_imported_asserts()
    threads.watch_threads()
    imports.after_import("torch", install_fake_gpu)
    watch_made_up_values()
    imports.after_import("numpy.random", _seed_numpy)
    random.seed(0)


def _seed_numpy(module: ModuleType) -> None:
    module.seed(0)
    # Generators made without a seed, as by `default_rng()`, draw their entropy from here.
    vars(module.bit_generator)["randbits"] = random.Random(0).getrandbits


def _execute(program: Program, arguments: Sequence[str], run_name: str, waives: bool) -> ModuleType:
    module = ModuleType(run_name)  # a package may exit before its module is found
    try:
        if not isinstance(program, Module):
            source, name = read_script(program), os.path.abspath(program)
            module = become_script(program, arguments, run_name)
            code = compile_with_waivers(source, name) if waives else compile(source, name, "exec", dont_inherit=True)
        elif run_name == "__main__":
            module, code = become_module(program, arguments)
        else:
            return import_module(program, arguments)
        exec(code, vars(module))
    except SystemExit as request:
        if not (request.code is None or (isinstance(request.code, int) and request.code == 0)):
            raise
    return module


def _finish_threads() -> None:
    threads.join_script_threads()
    # Python would only print these, but the launches after them would be missing from the bundle.
    if threads.uncaught_errors:
        raise threads.uncaught_errors.pop(0)


def _imported_files(modules_before: set[str], loaded_sources: list[str]) -> set[str]:
    modules = [module for name, module in list(sys.modules.items()) if name not in modules_before]
    # Reading `module.__file__` would make a lazy module import more.
    names = [
        object.__getattribute__(module, "__dict__").get("__file__")
        for module in modules
        if issubclass(type(module), ModuleType)
    ]
    files = {os.path.abspath(name) for name in [*names, *loaded_sources] if isinstance(name, str)}
    return {
        file
        for file in files
        if file.endswith(".py") and os.path.isfile(file) and not is_standard(file) and not is_drydock(file)
    }
