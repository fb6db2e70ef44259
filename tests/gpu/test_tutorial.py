"""The README's and the tutorial's commands that need a GPU print what the pages show. Run with -s to see it."""

import shutil

import pytest
from integration.manual.reader import Command, Listing, steps
from support.harness import ROOT

pytestmark = pytest.mark.gpu


def follow(page_steps, folder):
    """The pages show the other commands' output on a machine with no GPU, so here those need only succeed."""
    assert any(isinstance(step, Command) and step.needs_gpu for step in page_steps)
    for step in page_steps:
        if isinstance(step, Listing):
            step.save(folder)
        elif step.needs_gpu:
            step.check(folder)
        else:
            step.run(folder)


def test_the_readme(gpu, tmp_path):
    for name in ("hello.py", "main.c"):
        shutil.copy(ROOT / "examples/hello" / name, tmp_path)
    follow(steps("README"), tmp_path)


def test_the_tutorial(gpu, tmp_path):
    """Each build replaces the bundle, so only the first, which ask.py reads, and the last are made."""
    everything = steps("tutorial")
    builds = [at for at, step in enumerate(everything) if isinstance(step, Command) and "drydock build" in step.line]
    follow([step for at, step in enumerate(everything) if at not in builds[1:-1]], tmp_path)
