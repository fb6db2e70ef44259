"""Runs a script in this process as `python script.py` or `python -m` would, for `run`, `verify` and `tune`."""

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path

from drydock.capture.files import is_drydock
from drydock.capture.main_module import Module, Program, become_module, become_script, read_script
from drydock.schema.errors import DrydockError, UsageError


def require_gpu(command: str) -> None:
    # A child asks, so that the script can still choose its GPU by CUDA_VISIBLE_DEVICES.
    question = (
        f"import sys; sys.path[:] = {sys.path!r}; from drydock import _native; sys.exit(not _native.present_target())"
    )
    if subprocess.run([sys.executable, "-c", question], check=False).returncode:
        raise DrydockError(f"{command} launches kernels, and no GPU was found. Run it on a machine that has one.")


def _wait_for_threads() -> None:
    """Join the script's threads and executors, as Python does at exit, and then allow new ones to start."""
    vars(threading)["_shutdown"]()
    vars(threading)["_SHUTTING_DOWN"] = False
    if executors := sys.modules.get("concurrent.futures.thread"):
        vars(executors)["_shutdown"] = False


def _restore_default_signals() -> None:
    """The command's handlers exit cleanly, which would wait for the script's threads. Forks would inherit them too."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


def _is_ours_alone(error: Exception) -> bool:
    return all(is_drydock(frame.filename) for frame in traceback.extract_tb(error.__traceback__))


def _execute(script: Program, arguments: Sequence[str]) -> None:
    if isinstance(script, Module):
        module, code = become_module(script, arguments)
    else:
        code = compile(read_script(script), os.path.abspath(script), "exec", dont_inherit=True)
        module = become_script(script, arguments)
    exec(code, vars(module))


def run_script(script: Program, arguments: Sequence[str]) -> int:
    """Return the script's exit status, having printed its traceback if it failed."""
    if isinstance(script, Path) and not script.is_file():
        raise UsageError(f"there is no script {script}.")
    _restore_default_signals()
    try:
        try:
            _execute(script, arguments)
        except SystemExit as request:
            if request.code not in (None, 0):
                raise
        _wait_for_threads()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except Exception as error:
        if isinstance(error, DrydockError) and _is_ours_alone(error):  # the script never began
            raise
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not is_drydock(frame.filename)]
        print("".join(report.format()), end="", file=sys.stderr)
        return 1
    return 0
