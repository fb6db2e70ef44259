"""A Python subprocess of the script's joins the build here, before its first line."""

import atexit
import os
import pickle
import runpy
import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NoReturn

from drydock.builder.capture_process.capturing import Capture
from drydock.builder.capture_process.subprocesses.folder import REQUEST
from drydock.builder.capture_process.subprocesses.reporting import Reporting
from drydock.capture import imports
from drydock.capture.checks.rewriting import compile_with_waivers
from drydock.capture.files import is_drydock, is_user_code
from drydock.capture.journal import journal
from drydock.capture.saving.guard import FileGuard
from drydock.capture.script import prepare_process
from drydock.jobs.pool.relay import Relay


def join(folder: str) -> None:
    try:
        request, first_folder, visible_devices = pickle.loads(Path(folder, REQUEST).read_bytes())
    except FileNotFoundError:  # the build has ended
        return
    capture = Capture(request, Relay())
    reporting = Reporting(capture, Path(folder), is_capture_process=False)
    capture.prepare()
    capture.begin()
    if not request.gpu:
        for name, value in visible_devices.items():
            if os.environ.get(name) == "":  # the parent hides the real GPUs so, and its script does not see that
                os.environ.pop(name) if value is None else os.environ.update({name: value})
        FileGuard(request.folder, is_subprocess=True)
        excepthook = threading.excepthook
        prepare_process(request.device, request.options.data)
        threading.excepthook = excepthook
    journal.folder = first_folder
    atexit.register(reporting.report)  # for what the other exit handlers launch
    _take_over_main(reporting, waives=not request.gpu)


def _run_file(path: str, waives: bool) -> None:
    source, namespace = Path(path).read_bytes(), vars(sys.modules["__main__"])
    namespace.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    imports.loaded_sources.append(path)
    is_waived = waives and is_user_code(path)
    exec(compile_with_waivers(source, path) if is_waived else compile(source, path, "exec", 0, True), namespace)


def _run_command(command: str) -> None:
    exec(compile(command, "<string>", "exec", dont_inherit=True), vars(sys.modules["__main__"]))


def _run_and_exit(run: Callable[[], object], reporting: Reporting) -> NoReturn:
    code: Any = None
    try:
        run()
    except SystemExit as request:
        code = request.code
    except Exception as error:
        frames, code = error.__traceback__, 1
        while frames and is_drydock(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except BaseException:
        reporting.report()
        raise
    vars(threading)["_shutdown"]()
    reporting.report(code if isinstance(code, int) else int(code is not None))
    sys.exit(code)


def _take_over_main(reporting: Reporting, waives: bool) -> None:
    """Python would compile a script without waivers, and from 3.12 it allows no fork or thread in an exit handler."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if not event.startswith("cpython.run_") or sys.flags.inspect:
            return
        if event == "cpython.run_file" and os.path.isfile(path := arguments[0]) and not path.endswith(".pyc"):
            _run_and_exit(partial(_run_file, path, waives), reporting)
        if event == "cpython.run_command":
            _run_and_exit(partial(_run_command, *arguments), reporting)
        if event == "cpython.run_module":  # a folder or a zip file comes as `__main__`, and keeps its argv
            _run_and_exit(
                partial(vars(runpy)["_run_module_as_main"], *arguments, "__main__" not in arguments), reporting
            )

    vars(audit)["__cantrace__"] = True  # or no debugger or profiler would see the program
    sys.addaudithook(audit)
