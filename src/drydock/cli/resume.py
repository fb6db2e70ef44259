"""`drydock resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.cli.build_options import file_option


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE")],
    kernel: Annotated[str, Argument(metavar="KERNEL")],
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Edited stages from `drydock show`, one for each variant.")
    ],
    output: Annotated[Path, file_option("-o", "--output", metavar="OUT", help="The new bundle.")],
    stage: Annotated[
        str | None,
        Option("--stage", metavar="STAGE", help="ttir, glir, ttgir, llir, ptx or amdgcn. [default: FILE's suffix]"),
    ] = None,
    variant: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The variant that FILE came from, whose guards it gets. [default: the number in a name such as "
            "add.2.ptx, else the variant with the nearest text]",
        ),
    ] = None,
    target: Annotated[str | None, Option(metavar="T", help="FILE came from a variant for this target.")] = None,
    shared: Annotated[
        int | None,
        Option(
            metavar="BYTES",
            help="The dynamic shared memory to launch with, which the compiler does not work out after ttgir.",
        ),
    ] = None,
) -> None:
    """Compile an edited stage into a new bundle, in which the kernel runs only edited code.

    The release that built the bundle runs the remaining stages. The kernel then has one variant for each FILE, and
    those of earlier edits, all with the tier `edited`. Each inherits its original's guards, options and autotune
    config.

    An edited variant can be shown and resumed again. Resuming it from an earlier stage discards the later edit and its
    --shared, but keeps a changed num-warps.

    On Triton 3.2 and 3.3 for NVIDIA, a build uses 32-bit shared pointers, but resuming from ttir may use 64-bit ones
    and so give other machine code.
    """
    from drydock.builder.paths import check_output
    from drydock.builder.resume.api import Edits, resume
    from drydock.bundle import read_bundle, write_bundle
    from drydock.bundle.sources import with_used_source
    from drydock.views import tables
    from drydock.views.inspect import text as inspect_text
    from drydock.views.printing import warn
    from drydock.views.selection import find_kernel, find_variants

    check_output(output, bundle, *files)
    contents = with_used_source(read_bundle(bundle))
    _, original = find_kernel(contents, kernel)
    edits = Edits(files, find_variants(original, variant, target), stage, shared)
    contents = resume(contents, original, edits, warn)
    write_bundle(output, contents)
    print(tables.totals(contents, str(output), output.stat().st_size).plain)
    inspect_text.print_kernels(contents, find_kernel(contents, kernel)[1])
