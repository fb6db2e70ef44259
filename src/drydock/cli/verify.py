"""`drydock verify`."""

from typing import Annotated

from typer import Option

from drydock.cli.build_options import Arguments, Modules, Script, program_of
from drydock.cli.run import BundlePath
from drydock.schema.errors import DrydockError


def command(
    bundle: BundlePath,
    script: Script = None,
    arguments: Arguments = None,
    modules: Modules = None,
    no_eager: Annotated[
        bool,
        Option(
            "--no-eager",
            help="Call each model without comparing it with eager torch, which is quicker under compute-sanitizer.",
        ),
    ] = False,
) -> None:
    """On a GPU, compare a script's launches from the bundle with the JIT's, and its models with eager torch.

    The exit status is 1 on a difference or a miss.
    """
    from drydock.cli.terminal import results
    from drydock.serve.verify import verify
    from drydock.views.serving import comparisons, outcomes
    from drydock.views.tables import plain

    verification = verify(bundle, *program_of(script, modules, arguments), with_eager=not no_eager)
    console, models = results(), verification.models
    if verification.counts or not (models.comparisons or models.faults):
        console.print(outcomes(verification.counts.items()))
    if models.comparisons:
        console.print(comparisons(models.comparisons))
    for note in models.notes:
        console.print(plain(note))
    if verification.faults:
        raise DrydockError("\n".join([f"{bundle} failed verification:", *verification.faults]))
