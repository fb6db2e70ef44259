"""Launches from each kind of process that a script can start. Each way has a constant and a grid of its own."""

import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys

import triton
import triton.language as tl
from recording.arrays import ExchangeArray

THIS = [sys.executable, os.path.abspath(__file__)]


@triton.jit
def put(x, WAY: tl.constexpr):
    tl.store(x, WAY)


def launch(way):
    if "RECORDING_DEVICES" in os.environ:
        from recording import stock_jit

        stock_jit.install()
    put[(way,)](ExchangeArray(1, "int32"), way)


def launch_and_wait(way, launched):
    launch(way)
    launched.set()
    signal.pause()


def in_process(method, way):
    worker = multiprocessing.get_context(method).Process(target=launch, args=(way,))
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def in_pool(way):
    with multiprocessing.get_context("fork").Pool(2) as pool:  # which ends its workers by a signal
        pool.map(launch, [way] * 3)


def in_executor(way):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        executor.submit(launch, way).result()


def in_waiting_worker(way, kills):
    context = multiprocessing.get_context("fork")
    worker = context.Process(target=launch_and_wait, args=(way, launched := context.Event()), daemon=True)
    worker.start()
    assert launched.wait(120)
    if kills:
        worker.kill()


def in_fork_to_the_end(way):
    if not (child := os.fork()):
        launch(way)
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0


def before_exec(way):
    if not (child := os.fork()):
        launch(way)
        os.execvp("true", ["true"])
    os.waitpid(child, 0)


def with_new_environment(way):
    """Its parent is a Python that never imports Triton."""
    kept = ("LD_", "RECORDING_", "TRITON_LIBCUDA", "CC")
    environment = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    environment["PYTHONPATH"] = os.path.dirname(sys.modules["recording"].__path__[0])
    code = f"import subprocess; subprocess.run({[*THIS, str(way)]}, env={environment}, check=True)"
    subprocess.run([sys.executable, "-c", code], env=environment, cwd="/", check=True)


def as_module_from_a_shell(way):
    line = f'cd "$1" && "$0" -m subprocesses {way}'
    subprocess.run(["sh", "-c", line, sys.executable, os.path.dirname(THIS[1])], check=True)


WAYS = [
    in_fork_to_the_end,
    lambda way: in_process("fork", way),
    lambda way: in_process("spawn", way),
    lambda way: in_process("forkserver", way),
    in_pool,
    in_executor,
    lambda way: in_waiting_worker(way, kills=True),
    lambda way: in_waiting_worker(way, kills=False),
    before_exec,
    with_new_environment,
    as_module_from_a_shell,
    launch,  # last, since a fork cannot use a GPU that its parent has used
]

if __name__ == "__main__":
    if sys.argv[1:]:
        launch(int(sys.argv[1]))
    else:
        for way, start in enumerate(WAYS, 1):
            start(way)
