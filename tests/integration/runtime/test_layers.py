"""Each folder of the runtime includes and calls only itself and the folders below it. Hosts see only its headers."""

import graphlib
import re

import pytest
from support import harness
from support.harness import ROOT, RUNTIME

SOURCES = RUNTIME / "src"
FOLDERS = ["base", "bundle", "model", "driver", "launch/call", "launch/cache", "launch", "plan"]  # lowest first
FOLDERS += ["checkpoint", "weights", "instance", "tools"]
PUBLIC = {path.name for path in (RUNTIME / "include").iterdir()}
FILES = sorted(SOURCES.glob("*/**/*.[ch]"))


def includes(path):
    names = re.findall(r'^#include "(.+)"', path.read_text(), flags=re.MULTILINE)
    return [(path.parent / name).resolve() for name in names if name not in PUBLIC]


def level(path):
    return FOLDERS.index(path.parent.relative_to(SOURCES).as_posix())


def test_includes_point_down_and_form_no_circle():
    graph = {path: includes(path) for path in FILES}
    assert [(path, other) for path in FILES for other in graph[path] if level(other) > level(path)] == []
    assert sorted(graphlib.TopologicalSorter(graph).static_order()) == FILES


def test_the_two_translation_units_have_every_file_from_the_lowest_folder_up():
    expected = sorted((path for path in FILES if path.suffix == ".c"), key=level)
    tools = includes(SOURCES / "tools.c")
    assert includes(SOURCES / "drydock.c") + tools == expected
    assert tools == [path for path in expected if path.parent.name == "tools"]


@pytest.mark.parametrize("folder", [RUNTIME / "python", ROOT / "src" / "drydock" / "export", ROOT / "rust" / "src"])
def test_no_host_uses_what_is_private_to_the_runtime(folder):
    private = {path.name for path in SOURCES.rglob("*.h")} - {path.name for path in folder.rglob("*.h")}
    names = {name for path in SOURCES.rglob("*.h") for name in re.findall(r"\b(?:dd|DD)_\w+", path.read_text())}
    paths = [path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".j2", ".rs")]
    assert paths and {"function.h", "dd_launch"} <= private | names
    for path in paths:
        text = path.read_text()
        included = {name.rpartition("/")[2] for name in re.findall(r'#\s*include "(.+)"', text)}
        assert not included & private and not set(re.findall(r"\w+", text)) & (names - {"DD_PRIVATE"}), path


def test_no_folder_needs_a_symbol_of_a_higher_one(tmp_path):
    """This also sees a call through drydock.h, or through a declaration in the wrong header."""
    sources = {f"{path.stem}.o": path for path in FILES if path.suffix == ".c"}
    harness.run(["cc", "-std=c11", f"-I{RUNTIME}/include", "-c", *sources.values()], cwd=tmp_path)

    def symbols(*flags):
        lines = harness.run(["nm", "--portability", "--print-file-name", *flags, *sources], cwd=tmp_path).stdout
        return [(name, sources[file]) for file, name in re.findall(r"^(\S+): (\S+)", lines, flags=re.MULTILINE)]

    home = dict(symbols("--defined-only", "--extern-only"))
    needed = [(name, user) for name, user in symbols("--undefined-only") if name.startswith(("dd_", "drydock_"))]
    assert {level(home[name]) for name, _ in needed} == set(range(FOLDERS.index("tools")))
    assert [(user, name) for name, user in needed if level(home[name]) > level(user)] == []
