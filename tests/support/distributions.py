"""The working tree in each form that a user installs, and empty environments to install it in."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from support import harness
from uv import find_uv_bin

THIS_PYTHON = "{}.{}".format(*sys.version_info)


def uv(*arguments):
    # pyenv's shims hide each version that is not selected. uv fetches one that it finds nowhere.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [os.environ["PATH"], *map(str, sorted(pyenv.glob("versions/3.*/bin")))]
    return harness.run([find_uv_bin(), *arguments], env=os.environ | {"PATH": os.pathsep.join(folders)}, timeout=1800)


def _interpreter(python):
    return sys.executable if python == THIS_PYTHON else python


class Distributions:
    """Each is made once for all workers."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def _once(self, name, make):
        folder, draft = self._folder / name, self._folder / f"{name}.draft"
        with harness.locked(folder):
            if not folder.exists():
                shutil.rmtree(draft, ignore_errors=True)
                make(draft)
                draft.rename(folder)
        return folder

    def repository(self):
        """A clone of what a commit of the working tree would hold."""

        def commit(folder):
            harness.run(["git", "init", folder])
            git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=Test", "-c", "user.email=test@localhost"]
            harness.run(
                [*git, "-c", "core.excludesFile=.git/info/exclude", "--work-tree=.", "add", "."], cwd=harness.ROOT
            )
            harness.run([*git, "-c", "commit.gpgsign=false", "commit", "-m", "Copy"], cwd=folder)
            harness.run([*git, "checkout-index", "--all"], cwd=folder)

        return self._once("repository", commit)

    def sdist(self):
        folder = self._once("sdist", lambda out: uv("build", "--sdist", self.repository(), "-o", out))
        return next(folder.glob("*.tar.gz"))

    def wheel(self, python):
        """Made from the sdist, as a release's is."""
        command = ["build", "--wheel", self.sdist(), "--python", _interpreter(python)]
        return next(self._once(f"wheel-{python}", lambda out: uv(*command, "-o", out)).glob("*.whl"))

    def runtime_wheel(self):
        """Of the small install, through its sdist too. It is not optimised, which would take seconds more."""
        command = ["build", self.repository() / "runtime", "--python", sys.executable, "-Ccmake.build-type=Debug"]
        return next(self._once("runtime", lambda out: uv(*command, "-o", out)).glob("*.whl"))

    def requirement(self, form, python):
        if form == "git":
            return f"git+{self.repository().as_uri()}"
        return self.wheel(python) if form == "wheel" else self.sdist()


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def holding(cls, folder, python, *requirements):
        uv("venv", "--no-project", "--python", _interpreter(python), folder / "venv")
        uv("pip", "install", "--python", folder / "venv", *requirements)
        return cls(folder)

    @property
    def bin(self):
        return self.folder / "venv/bin"

    def run(self, program, *arguments, env=None, status=0):
        """Of the checkout, only the tests' folder is on its path, for `recording`."""
        env = (env or os.environ) | {"PYTHONPATH": str(harness.TESTS)}
        return harness.run([self.bin / program, *arguments], env=env, cwd=self.folder, status=status)
