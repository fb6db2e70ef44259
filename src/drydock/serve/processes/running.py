"""`drydock run`."""

import os
from collections.abc import Sequence
from pathlib import Path

from drydock.capture.main_module import Program
from drydock.capture.subprocesses.sitecustomize import pass_on
from drydock.serve.install import install
from drydock.serve.scripts import run_script


def keep_one_miss_log() -> None:
    """A subprocess may start in another folder."""
    if log := os.environ.get("DRYDOCK_MISSES"):
        os.environ["DRYDOCK_MISSES"] = os.path.abspath(log)


def run(bundle: Path, program: Program, arguments: Sequence[str], strict: bool) -> int:
    keep_one_miss_log()
    install(bundle, strict=strict)
    keywords = {"bundle": os.path.abspath(bundle), "strict": strict}
    pass_on("run", "drydock:install", keywords, is_strict=strict, variables=["DRYDOCK_MISSES"])
    return run_script(program, arguments)
