"""`drydock tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from drydock.cli.build_options import Arguments, Modules, Script, file_option, program_of
from drydock.cli.run import BundlePath


def command(
    bundle: BundlePath,
    script: Script = None,
    arguments: Arguments = None,
    modules: Modules = None,
    output: Annotated[
        Path | None, file_option("-o", "--output", help="The tuned bundle. [default: BUNDLE itself]")
    ] = None,
    drop_losers: Annotated[
        bool,
        Option("--drop-losers", help="Leave out the configs that never won, wherever a winner takes the same calls."),
    ] = False,
) -> None:
    """On a GPU, time a bundle's autotune configs on a script's arguments, and store the winners.

    Nothing is compiled, so a miss is an error. Build with --configs all to give tuning a choice.
    """
    from drydock.builder.paths import check_output
    from drydock.cli.terminal import results
    from drydock.serve.tune import tune
    from drydock.views.printing import warn
    from drydock.views.selection import listed
    from drydock.views.serving import winners
    from drydock.views.tables import plain

    program, words = program_of(script, modules, arguments)
    check_output(output or bundle, *[program] if isinstance(program, Path) else [])
    measured = tune(bundle, program, words, output or bundle, drop_losers)
    console, timings = results(), measured.timings
    if timings:
        console.print(winners((each.kernel, each.winner, each.win, each.milliseconds) for each in timings))
    if all(len(each.milliseconds) == 1 for each in timings):
        console.print("Each kernel had one config to time. Build with --configs all to give tuning a choice.")
    if names := list(dict.fromkeys(name for name, _, _ in measured.profiles)):
        console.print(plain(f"Stored the time of each launch of {listed(names)}, which `drydock explore` shows."))
    for note in measured.notes:
        warn(f"note: {note}")
