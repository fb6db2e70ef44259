"""The workers' fork server. It imports Triton but never compiles, since a fork made after a compile may hang."""

import contextlib
import os
import shutil
import signal
import sys
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from drydock.compiler.import_stubs import stubbed_imports
from drydock.compiler.stages.back_end import attempt, load_compiler
from drydock.compiler.stages.isolation import send_errors_to
from drydock.jobs.pool.children import answer_requests, serve_forks
from drydock.jobs.pool.results import with_facts


def main() -> None:
    log, control = Path(sys.argv[1]), Connection(int(sys.argv[2]))
    with contextlib.suppress(OSError):  # the folder is gone or full, which each job will report
        send_errors_to(log)
    with stubbed_imports(even_if_installed=True):
        load_compiler()
        serve_forks(partial(answer_requests, lambda job, log: with_facts(job, attempt(job, log), log.parent)), control)
    # The pool's owner was killed, or it would have killed this process. Clean up in its place.
    shutil.rmtree(log.parent, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
