import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support import function_calls, harness, models, samples
from support.rust import tools

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.kernel import Contents
from drydock.schema.model import Model

HERE = Path(__file__).parent
HOSTILE = '```\npanic!("a doctest")\n```\n\n    indented();\n*/ \r"#]\t\u202e\0 [link] <b>\n~~~\n````\n/// fn x() {}'
# Keywords, the wrapper's own words, what the wrapper's code relies on, and what clippy dislikes.
KERNEL_NAMES = [
    *("match", "match_", "größe", "self", "Ok", "bundle", "drydock", "kernels", "launch"),
    *("std", "core", "Option", "Result", "u8", "f32"),
]
FUNCTION_NAMES = ["match", "bundle", "call", "function", "Outputs", "i64", "bool", "usize"]
METHOD_NAMES = ["Model", "new", "new_", "reset", "instance", "type", "next", "into_x", "is_x", "len", "fmt"]
ARGUMENT_NAMES = ["on", "grid", "self", "Some", "größe", "foo", "_1", "kernel", "KERNEL", "F16", "_on", "variant"]


def awkward(contents):
    """The kernels again, with awkward names and a hostile docstring."""
    by_name = {kernel.name: kernel for kernel in contents.kernels}

    def renamed(name, kernel, names):
        new = iter(names)
        arguments = tuple(replace(one, name=next(new, one.name)) for one in kernel.arguments)
        return replace(kernel, name=name, arguments=arguments, doc=HOSTILE, origin=HOSTILE)

    add, gather = by_name["add"], by_name["gather"]
    echo, _, attend = function_calls.odd_functions()
    model = Model(METHOD_NAMES[0], (models.TENSORS["total"],))
    return Contents(
        (
            *(renamed(name, add, ["x", "X", "type", "n", "variant"]) for name in KERNEL_NAMES),
            renamed("names", gather, ARGUMENT_NAMES),
            replace(add, name="twin", id="a" * len(add.id)),
            replace(gather, name="twin", id="b" * len(add.id)),
            samples.small_kernel(),
        ),
        functions=(
            *(replace(echo, name=name) for name in FUNCTION_NAMES),
            *(replace(echo, name=name, model=model) for name in METHOD_NAMES),
            replace(attend, model=model),
        ),
    )


def two_models(built):
    """The tiny model, and one with only state, whose function has the name of a method."""
    tiny = models.tiny_contents(built)
    (remember,) = (function for function in tiny.functions if function.name == "remember")
    state = tuple(replace(models.TENSORS["total"], names=(str(at),)) for at in range(len(models.TENSORS)))
    return replace(tiny, functions=(*tiny.functions, replace(remember, name="new", model=Model("new", state))))


@pytest.fixture(scope="session")
def bundles(shared_folder, built):
    """A folder with kernels.dock, awkward.dock, and both.dock, which has functions and models too."""
    folder = shared_folder / "rust-bundles"
    with harness.locked(folder):
        if not (folder / "awkward.dock").exists():
            folder.mkdir(exist_ok=True)
            shutil.copy(built(HERE / "kernels.py", "--configs", "all"), folder / "kernels.dock")
            kernels, functions = read_bundle(folder / "kernels.dock"), function_calls.contents(built)
            tiny = two_models(built)
            both = replace(
                functions,
                kernels=(*kernels.kernels, *functions.kernels, *tiny.kernels),
                functions=(*functions.functions, *tiny.functions),
            )
            write_bundle(folder / "both.dock", both, strip=True)
            write_bundle(folder / "awkward.dock", awkward(kernels), strip=True)
    return folder


def commit_copy(repository):
    """The working tree's crate and runtime, as a repository."""
    ignore = shutil.ignore_patterns("target", "Cargo.lock")
    for name in ("rust", "runtime"):
        shutil.copytree(harness.ROOT / name, repository / name, symlinks=True, ignore=ignore)
    author = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        harness.run(["git", *command], cwd=repository)


@pytest.fixture(scope="session")
def workspace(shared_folder, bundles):
    """program/, built as `scenarios`. It links two exported crates and, as a git dependency, the crate itself."""
    folder, repository = shared_folder / "rust-program", shared_folder / "rust-repository"
    with harness.locked(folder):
        if not (folder / "scenarios").exists():
            for stale in (folder, repository):
                shutil.rmtree(stale, ignore_errors=True)
            commit_copy(repository)
            shutil.copytree(HERE / "program", folder, copy_function=shutil.copy)
            shutil.copy(tools.CRATE / "rustfmt.toml", folder)
            template = (folder / "Cargo.toml.in").read_text()
            (folder / "Cargo.toml").write_text(template.replace("@REPOSITORY@", repository.as_uri()))
            for name, bundle in (("kernels", "both.dock"), ("awkward", "awkward.dock")):
                harness.drydock("export", bundles / bundle, "--to", "rust", "-o", folder / name, "--name", name)
            tools.build(folder, folder / "scenarios", "--bin", "scenarios")
    return folder
