"""`drydock show`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_STAGES = "python, source (the first MLIR), ttir, glir, ttgir, llir, ptx, sass, amdgcn, cubin, hsaco or json."


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE")],
    kernel: Annotated[
        str | None,
        Argument(
            metavar="[KERNEL]", help="Needed if the bundle has several. Write name@id or @id if they share a name."
        ),
    ] = None,
    stage: Annotated[str | None, Option("--stage", metavar="STAGE", help=f"{_STAGES} [default: ptx or amdgcn]")] = None,
    variant: Annotated[
        int | None,
        Option(metavar="N", help="The variant's number in `drydock inspect`. [default: the first that has the stage]"),
    ] = None,
    target: Annotated[str | None, Option(metavar="T", help="Only this target's variants.")] = None,
    line: Annotated[
        str | None,
        Option(
            metavar="[FILE:]N",
            help="Keep only what came from this source line, with the code inlined there. [default FILE: the kernel's]",
        ),
    ] = None,
    passes: Annotated[
        bool,
        Option(
            "--passes",
            help="Compile the variant again, and list the MLIR passes with the diff of each. --stage and --line "
            "narrow the list. On Triton 2.x it ends at ttgir.",
        ),
    ] = False,
    one_pass: Annotated[str | None, Option("--pass", metavar="NAME|N", help="Show only this pass.")] = None,
    out: Annotated[
        Path | None,
        Option(
            "-o",
            "--out",
            metavar="DIR",
            help="Write the chosen variants' stages as files such as add.0.ptx, and with --passes the IR after each "
            "pass. A file that you edited since is moved to edited-1/, not overwritten.",
        ),
    ] = None,
) -> None:
    """Print a stage of a kernel's compilation, or the passes between stages.

    A stripped bundle has only the binary, its SASS, and any PTX that it kept for newer GPUs. A binary is not printed to
    a terminal.

    SASS comes from the installed Triton's nvdisasm, or TRITON_NVDISASM_PATH. If that cannot read the code, the release
    that built it is fetched. A spill is given the source line of the instruction before it.
    """
    from drydock.builder.pass_dumps import passes_of
    from drydock.builder.recompile import tools_of
    from drydock.bundle import read_bundle
    from drydock.views.printing import warn
    from drydock.views.show.api import ShowOptions, show

    options = ShowOptions(kernel, stage, variant, target, line, passes, one_pass, out)
    show(read_bundle(bundle), options, partial(tools_of, on_fetch=warn), partial(passes_of, note=warn))
