"""The fork server that workers, front ends and the watch share."""

import os
import signal
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from drydock.compiler.stages.isolation import send_errors_to
from drydock.jobs.pool.children import Fork, ServerFork, answer_requests, serve_forks


@pytest.fixture
def server(tmp_path):
    seen = []

    def answer(request, log):
        seen.append(request)
        if request == "crash":
            send_errors_to(log)
            os.write(2, b"error: last words")
            os.kill(os.getpid(), signal.SIGKILL)
        if request == "exit, leaving a fork":
            time.sleep(600 * (os.fork() == 0))
            os._exit(3)
        if request == "start a tool":
            os.setpgid(0, 0)
            return subprocess.Popen(["sleep", "600"]).pid
        return os.getppid() if request == "server" else seen

    with closing(Fork(partial(serve_forks, partial(answer_requests, answer)), tmp_path)) as process:
        yield process


def has_ended(pid):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


def test_a_crash_costs_one_fork_and_the_next_starts_from_the_servers_state(server):
    with closing(ServerFork(server)) as first, closing(ServerFork(server)) as other:
        assert (first.ask(1), first.ask(2), other.ask(3)) == ([1], [1, 2], [3])
        message = first.ask("crash").message
        assert "crashed with SIGKILL" in message and message.endswith("error: last words")
        assert first.ask(4).message == message and other.ask(5) == [3, 5]
    with closing(ServerFork(server)) as later:
        assert later.ask(6) == [6]
    assert not first.log.exists()


def test_an_exit_is_seen_while_a_grandchild_holds_the_connection(server):
    with closing(ServerFork(server)) as fork:
        fork.ask("start a tool")
        assert "with exit status 3" in fork.ask("exit, leaving a fork").message


@pytest.mark.parametrize("stopped", ["fork", "server"])
def test_stopping_ends_the_forks_process_group(server, stopped):
    with closing(ServerFork(server)) as fork:
        tool = fork.ask("start a tool")
        (fork if stopped == "fork" else server).stop()
        assert has_ended(tool)


def test_a_fork_of_a_dead_server_reports_how_the_server_ended(server):
    with closing(ServerFork(server)) as fork:
        os.kill(fork.ask("server"), signal.SIGKILL)
    assert server.exit_code(block=True) == -signal.SIGKILL
    with closing(ServerFork(server)) as fork:
        assert "crashed with SIGKILL" in fork.ask(1).message
