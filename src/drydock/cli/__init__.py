"""The `drydock` command. Each command imports its work when it runs, so that `--help` is quick."""

import importlib.metadata
from typing import Annotated

import typer

from drydock.cli import (
    build,
    cache,
    diff,
    explore,
    export,
    import_cache,
    inspect,
    merge,
    resume,
    run,
    show,
    tune,
    verify,
)
from drydock.cli.process import run_as_process

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("build")(build.command)
app.command("import")(import_cache.command)
app.command("merge")(merge.command)
app.command("inspect")(inspect.command)
app.command("show")(show.command)
app.command("resume")(resume.command)
app.command("diff")(diff.command)
app.command("explore")(explore.command)
app.command("export")(export.command)
app.command("cmake-dir")(export.cmake_dir)
app.command("run")(run.command)
app.command("verify")(verify.command)
app.command("tune")(tune.command)
app.add_typer(cache.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"drydock {importlib.metadata.version('triton-drydock')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Build Triton kernels with no GPU, and launch them with no Triton."""


def main() -> None:
    run_as_process(lambda: app(prog_name="drydock"))
