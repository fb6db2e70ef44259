"""`drydock run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from drydock.cli.build_options import Arguments, Modules, Script, program_of

BundlePath = Annotated[Path, Argument(metavar="BUNDLE")]


def command(
    bundle: BundlePath,
    script: Script = None,
    arguments: Arguments = None,
    modules: Modules = None,
    strict: Annotated[
        bool,
        Option("--strict", help="Raise on a call that the bundle cannot serve, instead of falling back to the JIT."),
    ] = False,
) -> None:
    """Run a script on a GPU, with its Triton launches and those of its subprocesses served from the bundle."""
    from drydock.serve.processes.running import run

    raise Exit(run(bundle, *program_of(script, modules, arguments), strict))
