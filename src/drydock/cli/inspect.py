"""`drydock inspect`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE")],
    as_json: Annotated[bool, Option("--json", help="Print every contract as JSON.")] = False,
    kernel: Annotated[str | None, Option(metavar="NAME", help="List only this kernel, in full.")] = None,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Order variants by a column, argument or option; -COLUMN reverses.")
    ] = None,
) -> None:
    """List a bundle's kernels, with each variant's resources and the calls that it takes, and its functions."""
    from drydock.bundle import read_bundle
    from drydock.views.inspect.facts import bundle_facts
    from drydock.views.selection import find_kernel

    contents = read_bundle(bundle)
    only = None if kernel is None else find_kernel(contents, kernel)[1]
    if as_json:
        print(
            json.dumps(bundle_facts(replace(contents, kernels=(only,), functions=()) if only else contents), indent=2)
        )
        return
    from drydock.views import tables
    from drydock.views.inspect import text as inspect_text

    print(tables.totals(contents, str(bundle), bundle.stat().st_size).plain)
    inspect_text.print_kernels(contents, only, sort)
    if not only:
        inspect_text.print_functions(contents)
