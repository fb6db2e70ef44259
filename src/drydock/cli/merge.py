"""`drydock merge`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.cli.build_options import Strip, file_option


class Preference(str, Enum):
    FIRST = "first"
    LAST = "last"


def command(
    bundles: Annotated[list[Path], Argument(metavar="BUNDLE...")],
    output: Annotated[Path, file_option("-o", "--output", metavar="OUT", help="The new bundle. It may be an input.")],
    prefer: Annotated[
        Preference | None,
        Option(
            help="Settle conflicts with this bundle's variants, functions and autotune winners. A model that loses is "
            "left out whole. [default: a conflict is an error]"
        ),
    ] = None,
    strip: Strip = False,
) -> None:
    """Join bundles into one, with all their kernels, functions, targets and tunings.

    There is a conflict if two Triton releases compiled the same call, or if two functions of one name differ in their
    parameters, weights, state or launches. No preference settles a function that has a kernel's name.

    Where inputs have other autotune winners for one key and GPU model, or other choices of Inductor's for one product,
    the first input's are kept. Two cards of one architecture stay separate targets, and each borrows the kernels that
    only the other has. Models become one if they share a function, and otherwise keep their own state.

    A kernel that `resume` edited merges only with itself, so merge first and resume afterwards. Each `import` gives a
    kernel a new id, so import caches together instead of merging their bundles.
    """
    from drydock.builder.merge.api import merge
    from drydock.builder.merge.parts import Input
    from drydock.builder.paths import check_output
    from drydock.bundle import read_bundle, write_bundle
    from drydock.bundle.sources import with_used_source
    from drydock.views import tables
    from drydock.views.printing import warn

    check_output(output)
    inputs = [Input(str(path), with_used_source(read_bundle(path))) for path in dict.fromkeys(bundles)]
    contents = merge(inputs, prefer.value if prefer else None, warn)
    write_bundle(output, contents, strip=strip)
    print(tables.totals(contents, str(output), output.stat().st_size).plain)
