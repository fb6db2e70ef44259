"""Builds Go programs over exports, for the recording driver and for a GPU alike."""

import os
import shutil
from dataclasses import replace

from support import function_calls, models
from support.harness import ROOT, SCRIPTS, TESTS, locked, run, write

from drydock.bundle import read_bundle, write_bundle
from drydock.export.api import export
from drydock.schema.function import TreeSpec

MODULE = "example.com/gpu/all"
# Optimising the runtime takes seconds. Every build has the race detector, so that all share one cache.
SETTINGS = {"CGO_CFLAGS": "-O0", "CGO_ENABLED": "1", "GOFLAGS": "-race -trimpath -buildvcs=false", "GOWORK": "off"}


def go(*arguments, cwd, **options):
    return run(["go", *arguments], cwd=cwd, env=os.environ | SETTINGS, **options)


def example(folder, built):
    shutil.copytree(ROOT / "examples/go", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("kernels"))
    export(built(ROOT / "examples/add/add.py"), "go", folder / "kernels", name="add")
    go("build", cwd=folder)
    return folder / "example"


def _with_keywords(kernel, function):
    """Every name is a word of Go's, or of the generated code's."""
    words = ("func", "D0", "drydock", "err", "nil", "_")
    arguments = tuple(replace(one, name=word) for one, word in zip(kernel.arguments, words, strict=True))
    kernels = [
        replace(kernel, name=name, id=digit * len(kernel.id), arguments=arguments, doc=doc, literals={})
        for name, digit, doc in (("go", "d", "//go:embed x\n+build ignore\n\ufeff"), ("preload", "e", ""))
    ]
    names = ("range", "outputs", "float64")
    parameters = TreeSpec("dict", items=function.parameters.items, keys=names)
    return kernels, [replace(function, name=name, inputs=names, parameters=parameters) for name in ("go_select", "_1")]


def _contents(built):
    parts = [
        function_calls.contents(built),
        read_bundle(built(SCRIPTS / "zoo.py", "--exact-only", "--configs", "all")),
        models.tiny_contents(built),
    ]
    kernels = {kernel.qualified_name: kernel for part in parts for kernel in part.kernels}.values()
    functions = [function for part in parts for function in part.functions]
    named = {one.name: one for one in (*kernels, *functions)}
    more_kernels, more_functions = _with_keywords(named["axpy"], named["add_into"])
    return replace(parts[0], kernels=(*kernels, *more_kernels), functions=(*functions, *more_functions))


def scenarios(folder, built):
    """`scenarios NAME CHECKPOINT` runs one. It links two exports."""
    shutil.copytree(TESTS / "integration/export/programs/go", folder, dirs_exist_ok=True)
    write_bundle(folder / "all.dock", _contents(built), strip=True)
    export(folder / "all.dock", "go", folder / "all", module=MODULE)
    export(built(ROOT / "examples/add/add.py"), "go", folder / "add", name="add")
    requirements = (f"require {path} v0.0.0\nreplace {path} => ./{path[-3:]}\n" for path in (MODULE, "add"))
    write(folder / "go.mod", "module scenarios\ngo 1.24\n" + "".join(requirements))
    go("build", cwd=folder)
    return folder / "scenarios"


def scenarios_once(shared_folder, built):
    with locked(folder := shared_folder / "go"):
        return folder / "scenarios" if (folder / "scenarios").exists() else scenarios(folder, built)
