"""The reference pages against the program itself, and the links between pages."""

import dataclasses
import inspect
import re
from urllib.parse import unquote

import pytest
import typer
from integration.manual.blocks import PAGES, blocks, rows, tokens
from support.harness import ROOT

import drydock
from drydock import _native, cli
from drydock.compiler.releases import RELEASES, Release
from drydock.launch.explanation import Explanation
from drydock.launch.functions import Function
from drydock.launch.loaded import Bundle, Kernel
from drydock.serve.install import Installation

FLAG = r"(?<![\w-])--?[a-z][a-z-]*"
CLASSES = (Bundle, Kernel, Explanation, Function, _native.Graph, Installation)


def commands(group, words=()):
    for name, command in group.commands.items():
        yield " ".join((*words, name)), command
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))


COMMANDS = dict(commands(typer.main.get_command(cli.app)))


def flags_in_help(name, capsys):
    """The spellings of each flag, the long one last."""
    cli.app([*name.split(), "--help"], standalone_mode=False)
    options = capsys.readouterr().out.partition("\nOptions:")[2]
    found = [re.findall(FLAG, start) for start in re.findall(r"(?m)^  (-\S+(?: -\S+)?)", options)]
    return [spellings for spellings in found if "--help" not in spellings]


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def test_the_table_has_every_command():
    assert [row[0].strip("`") for row in rows("cli") if row[0].islower()] == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_row_has_its_commands_arguments_and_flags(name, capsys):
    _, arguments, listed, *_ = next(row for row in rows("cli") if row[0] == f"`{name}`")
    assert sorted(re.findall(FLAG, listed)) == sorted(spellings[-1] for spellings in flags_in_help(name, capsys))
    positional = [one.metavar for one in COMMANDS[name].params if one.param_type_name == "argument"]
    assert arguments.strip("`") == " ".join(positional)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_text(name):
    flags = [one for one in COMMANDS[name].params if one.param_type_name == "option" and not one.hidden]
    assert [one.opts for one in flags if not (one.help or "").strip()] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_that_are_not_run_exist_too(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for line in "\n".join([*blocks(page), *(code.content for code in inline(page, "code_inline"))]).splitlines():
        line = re.split(" -- | # ", line.removeprefix("$ "))[0]
        if found := re.match(r"drydock (cache prune|[a-z][a-z-]*)( .*|$)", line):
            known = {"--help", *(flag for one in COMMANDS[found[1]].params for flag in one.opts)}
            assert set(re.findall(FLAG, found[2])) <= known, line
        elif found := re.match(r"make ([a-z-]+)", line):
            assert found[1] in targets
        for path in re.findall(r"(?<![\w/])(?:benchmarks|examples|tests)/[\w/.-]+", line):
            assert (ROOT / path).exists(), line


def test_every_variable_of_ours_is_listed():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("runtime/**/*.c"), *ROOT.glob("rust/src/**/*.rs")]
    text = "".join(path.read_text() for path in (*sources, ROOT / "pyproject.toml"))
    read = re.findall(r'(?:environ\.get\(|getenv\(|var_os\(|variable\(|env = )"(DRYDOCK\w*)"', text)
    listed = [name for row in rows("cli") for name in re.findall(r"`(DRYDOCK\w*)`", row[0])]
    assert set(listed) == set(read)


def spelt(owner, name, member):
    """As api.md writes it: a Python function with its parameters, and anything else bare."""
    if not inspect.isfunction(member):
        return f"`{owner}.{name}`"
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(member).parameters.values()]
    return f"`{owner}.{name}{inspect.Signature([one for one in parameters if one.name != 'self'])}`"


def test_the_api_page_has_every_public_name_with_its_parameters():
    public = [spelt("drydock", name, getattr(drydock, name)) for name in drydock.__all__]
    for kind in CLASSES:
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        names = {name for name in (*dir(kind), *fields) if not name.startswith("_")}
        public += [spelt(kind.__name__.lower(), name, getattr(kind, name, None)) for name in names]
    assert sorted(row[0] for row in rows("api")) == sorted(public)


def test_the_support_page_has_each_targets_first_release():
    table = [row for row in rows("support") if row[0].startswith(("sm_", "gfx"))]
    stated = {target: row[1] for row in table for target in row[0].split(", ")}
    assert "sm_90" in stated
    first = {target: next(one for one in RELEASES if Release(one).is_known_to_build(target)) for target in stated}
    assert stated == {target: release.rpartition(".")[0] for target, release in first.items()}


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    addresses = [link.attrs["href"] for link in inline(page, "link_open")]
    addresses += [image.attrs["src"] for image in inline(page, "image")]
    for address in addresses:
        if "://" not in address:
            path, _, anchor = unquote(address).partition("#")
            yield (PAGES[page].parent / path).resolve() if path else PAGES[page], anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path.stem))
    ] == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {path.stem for path, _ in links("README")} == {"README"}
