"""Follows a page as its reader would: saves its listings, types its commands, and compares what they print."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass

from integration.manual.blocks import tokens
from integration.manual.shell import commands

# The commands of this Python, whether or not its environment is activated.
PRELUDE = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; drydock() {{ python -m drydock "$@"; }}'
FILE_NAME = re.compile(r"(?:#|//) (Append to )?(\w+\.\w+)\n")


@dataclass(frozen=True)
class Listing:
    name: str
    text: str
    is_appended: bool

    def save(self, folder):
        with open(folder / self.name, "a" if self.is_appended else "w") as file:
            file.write(self.text)


@dataclass(frozen=True)
class Command:
    line: str
    shown: str

    @property
    def needs_gpu(self):
        return self.line.endswith("# needs a GPU")

    def run(self, folder, env=None, status=0):
        """What a terminal would show."""
        shell = ["bash", "-c", f"{PRELUDE}\nexec 2>&1\n{self.line}"]
        done = subprocess.run(shell, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, timeout=600, check=False)
        print(f"$ {self.line}\n{done.stdout}", end="", flush=True)
        assert done.returncode == status, f"{self.line}\n{done.stdout}"
        return done.stdout

    def check(self, folder, env=None):
        printed = self.run(folder, env)
        assert is_shown(printed, self.shown), f"$ {self.line}\n{printed}\nThe page shows:\n{self.shown}"


def is_shown(printed, shown):
    """A line of `...` stands for one or more lines."""
    pattern = "".join(r"(?:.*\n)+" if line == "..." else f"{re.escape(line)}\n" for line in shown.splitlines())
    return re.fullmatch(pattern, printed) is not None


def steps_of(block):
    if block.info == "console":
        return [Command(*command) for command in commands(block.content)]
    found = FILE_NAME.match(block.content)
    return [Listing(found[2], block.content, bool(found[1]))] if found else []


def followed_blocks(page):
    return [token for token in tokens(page) if token.type == "fence" and steps_of(token)]


def steps(page):
    return [step for block in followed_blocks(page) for step in steps_of(block)]


def printed_by(page, start):
    """The numbers that the page shows for its one command that starts so."""
    (command,) = (step for step in steps(page) if isinstance(step, Command) and step.line.startswith(start))
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", command.shown)]
