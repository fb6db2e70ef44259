"""`drydock run`."""

import os
from collections.abc import Sequence
from pathlib import Path

from drydock.capture.main_module import Program
from drydock.capture.subprocesses.sitecustomize import pass_on
from drydock.serve.processes.plugin import install_for_process
from drydock.serve.scripts import run_script


def keep_one_miss_log() -> None:
    """A subprocess may start in another folder."""
    if log := os.environ.get("DRYDOCK_MISSES"):
        os.environ["DRYDOCK_MISSES"] = os.path.abspath(log)


def run(bundle: Path, program: Program, arguments: Sequence[str], strict: bool) -> int:
    keep_one_miss_log()
    install_for_process(str(bundle), strict)
    keywords = {"path": os.path.abspath(bundle), "strict": strict}
    entry = f"{__package__}.plugin:install_for_process"
    pass_on("run", entry, keywords, is_strict=strict, variables=["DRYDOCK_MISSES"])
    return run_script(program, arguments)
