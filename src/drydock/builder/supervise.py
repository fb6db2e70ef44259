"""Runs a capture process, and sees to it that nothing outlives it."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from multiprocessing.connection import Connection
from pathlib import Path

from drydock.builder.dispatch import Dispatcher
from drydock.builder.orders import Captured, Order, Progress
from drydock.builder.processes import python_command
from drydock.builder.relay import Answers
from drydock.compiler.jobs import Job
from drydock.model.errors import DrydockError

Runner = Callable[[Order, Mapping[str, str], float | None, Callable[[Progress], None]], Captured]

_runner: ContextVar[Runner | None] = ContextVar("runner", default=None)


@contextlib.contextmanager
def capturing_with(runner: Runner) -> Iterator[None]:
    """Within this, `capture` hands its orders to `runner` and starts no process."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def private_environment(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Nothing that a script compiles or pretends to time may reach the user's caches."""
    private = {
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "PYTHONHASHSEED": "0",  # on 3.0 and 3.1 the IR depends on the order of a set
    }
    return {name: value for name, value in environment.items() if name != "TRITON_INTERPRET"} | private


def ended_early(order: Order, exit_code: int) -> DrydockError:
    how = f"was killed by {signal.Signals(-exit_code).name}" if exit_code < 0 else f"exited with status {exit_code}"
    remedy = (
        "It may have run out of memory." if exit_code == -signal.SIGKILL else "Let it run to its end, or use sys.exit."
    )
    return DrydockError(f"the process that ran {order.script} {how} before its kernels were built. {remedy}")


def timed_out(order: Order, timeout: float | None) -> DrydockError:
    return DrydockError(
        f"building {order.script} took over {timeout:g} s, and was stopped. Raise --timeout if it needs longer."
    )


def start_child(
    module: str, order: Order, environment: Mapping[str, str]
) -> "tuple[subprocess.Popen[bytes], Connection]":
    """Run the module's `main` in a session of its own, with a line to it."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        child = subprocess.Popen(
            python_command(module, "main", str(theirs.fileno())),
            env=private_environment(order.folder, environment),
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    return child, ours


def end_child(child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _messages(
    order: Order, child: "subprocess.Popen[bytes]", line: Connection, timeout: float | None
) -> Iterator[object]:
    """Each message, and None now and then while there are none."""
    deadline = None if timeout is None else time.monotonic() + timeout
    while deadline is None or time.monotonic() < deadline:
        # The script's own forks may keep the socket open, so its end alone does not show that the child is gone.
        has_ended = child.poll() is not None
        is_ready = line.poll(0 if has_ended else 0.2)
        if has_ended and not is_ready:
            raise ended_early(order, child.returncode)
        try:
            yield line.recv() if is_ready else None
        except (EOFError, OSError):
            raise ended_early(order, child.wait()) from None


def capture(
    order: Order,
    environment: Mapping[str, str],
    timeout: float | None,
    on_progress: Callable[[Progress], None],
    dispatcher: Dispatcher,
) -> Captured:
    if runner := _runner.get():
        return runner(order, environment, timeout, on_progress)
    child, line = start_child("drydock.builder.child", order, environment)
    with line, contextlib.closing(Answers(line)) as answers:
        try:
            line.send(order)
            dispatcher.prepare()
            for message in _messages(order, child, line, timeout):
                answers.check()
                if isinstance(message, Captured):
                    return message
                if isinstance(message, DrydockError):
                    raise message
                if isinstance(message, Job):
                    answers.send_when_done(message, dispatcher.submit(message))
                elif isinstance(message, Progress):
                    on_progress(message)
            raise timed_out(order, timeout)
        finally:
            end_child(child)
