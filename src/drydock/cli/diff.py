"""`drydock diff`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.schema.errors import DrydockError, UsageError


def command(
    old: Annotated[Path, Argument(metavar="OLD")],
    new: Annotated[Path | None, Argument(metavar="[NEW]")] = None,
    kernel: Annotated[str | None, Option(metavar="NAME", help="Compare only this kernel.")] = None,
    variants: Annotated[
        list[int] | None,
        Option(
            "--variant",
            metavar="N",
            help="Compare only this variant. A second --variant names the other side's, and NEW may then be left out.",
        ),
    ] = None,
    stage: Annotated[
        str | None,
        Option(
            "--stage",
            metavar="STAGE",
            help="Also compare this stage's text, ignoring locations, comments, debug sections and numbering. A "
            "header such as @@ -12 +14 @@ gives lines of the texts that `drydock show` prints.",
        ),
    ] = None,
    side_by_side: Annotated[bool, Option("--side-by-side", help="Show the stage in two columns.")] = False,
    check: Annotated[
        bool,
        Option(
            "--check",
            help="Exit with 1 if a contract, guard or argument list changed, a variant is gone, a variant spills more "
            "or has new advice, or a model needs another checkpoint. An added variant's advice is new, except "
            "for its `fallback` item.",
        ),
    ] = False,
) -> None:
    """Compare two bundles, or two variants of one: their contracts, resources and advice, and a stage.

    A contract says how a binary is launched. The report also covers guards, options, autotune wins, machine code,
    functions, and a model's weights, constants and state.

    Kernels pair by name. A target pairs with itself, and targets that only one side has pair with each other. Variants
    pair by equal guards and options first, then by types and constants, and then by the fewest differences.
    """
    from drydock.builder.recompile import tools_of
    from drydock.bundle import read_bundle
    from drydock.views.diff.api import compare
    from drydock.views.inspect.variant_table import text_width
    from drydock.views.printing import print_code, warn
    from drydock.views.tables import counted

    if new is None and len(variants or ()) < 2:
        raise UsageError(
            "a diff needs a second bundle, or two variants of this one, as in --variant 0 --variant 1. "
            "`drydock inspect` has the table of variants, and its --sort orders that."
        )
    if side_by_side and stage is None:
        raise UsageError("--side-by-side shows a stage. Name one, as in --stage ttgir.")
    before = read_bundle(old)
    after, tools = read_bundle(new) if new else before, partial(tools_of, on_fetch=warn)
    report = compare(before, after, kernel, stage, tools, variants or (), text_width() if side_by_side else None)
    print_code("\n".join(report.lines), "diff")
    if check and report.stripped:
        warn(
            f"warning: of the advice, only spills were checked in {counted(report.stripped, 'variant')} with no ttgir. "
            "Build both bundles without --strip to check the rest."
        )
    if check and report.failure:
        raise DrydockError(f"the check failed: {report.failure}.")
