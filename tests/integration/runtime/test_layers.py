"""Each folder of the runtime includes and calls only itself and the folders below it."""

import graphlib
import re

from support import harness
from support.harness import RUNTIME

SOURCES = RUNTIME / "src"
FOLDERS = ["base", "bundle", "model", "driver", "launch/call", "launch/cache", "launch", "plan"]  # lowest first
FOLDERS += ["checkpoint", "weights", "instance"]
FILES = sorted(SOURCES.glob("*/**/*.[ch]"))


def includes(path):
    names = re.findall(r'^#include "(.+)"', path.read_text(), flags=re.MULTILINE)
    return [(path.parent / name).resolve() for name in names if name != "drydock.h"]


def level(path):
    return FOLDERS.index(path.parent.relative_to(SOURCES).as_posix())


def test_includes_point_down_and_form_no_circle():
    graph = {path: includes(path) for path in FILES}
    assert [(path, other) for path in FILES for other in graph[path] if level(other) > level(path)] == []
    assert sorted(graphlib.TopologicalSorter(graph).static_order()) == FILES


def test_the_one_translation_unit_has_every_file_from_the_lowest_folder_up():
    expected = sorted((path for path in FILES if path.suffix == ".c"), key=level)
    assert includes(SOURCES / "drydock.c") == expected


def test_no_folder_needs_a_symbol_of_a_higher_one(tmp_path):
    """This also sees a call through drydock.h, or through a declaration in the wrong header."""
    sources = {f"{path.stem}.o": path for path in FILES if path.suffix == ".c"}
    harness.run(["cc", "-std=c11", f"-I{RUNTIME}/include", "-c", *sources.values()], cwd=tmp_path)

    def symbols(*flags):
        lines = harness.run(["nm", "--portability", "--print-file-name", *flags, *sources], cwd=tmp_path).stdout
        return [(name, sources[file]) for file, name in re.findall(r"^(\S+): (\S+)", lines, flags=re.MULTILINE)]

    home = dict(symbols("--defined-only", "--extern-only"))
    needed = [(name, user) for name, user in symbols("--undefined-only") if name.startswith(("dd_", "drydock_"))]
    assert {level(home[name]) for name, _ in needed} == set(range(len(FOLDERS)))
    assert [(user, name) for name, user in needed if level(home[name]) > level(user)] == []
