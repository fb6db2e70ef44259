"""`drydock inspect`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE")],
    as_json: Annotated[
        bool,
        Option(
            "--json",
            help="Print everything as JSON, with each variant's options and binary parameters, and every tensor and "
            "launch of a model. Later releases may add keys.",
        ),
    ] = False,
    kernel: Annotated[
        str | None,
        Option(metavar="NAME", help="List only this kernel, in full. Write name@id or @id if several share a name."),
    ] = None,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Order variants by a column, argument or option; -COLUMN reverses.")
    ] = None,
) -> None:
    """List a bundle's kernels, with each variant's resources and the calls that it takes, and its functions.

    Variants are listed in the order in which a launch tries them. In a guard, *fp32:16 is a pointer aligned to 16
    bytes, i32:16 is a multiple of 16, and i32:!=1 is any value but 1. The text fits the terminal, or in a pipe COLUMNS
    or 120 columns.

    \b
    params       the binary's parameters, hidden ones included
    regs         registers of a thread; on AMD, vector registers
    spills       bytes of a thread's local memory, with its stack
    shared       bytes of a block's dynamic shared memory
    occupancy    resident warps, as a share of the most possible
    load, store  a thread's narrowest and widest global access, in bits;
                 cp.async counts, and TMA does not
    matrix       mma, wgmma, tcgen05.mma, v_mfma and v_wmma instructions
    tma          bulk tensor copies

    Occupancy is theoretical, and ignores clusters, named barriers and tensor memory. Widths and counts come from the
    PTX or AMDGCN, library code included. Without that text they are unknown, or null in JSON.

    In JSON those figures are registers, spill_bytes, shared, occupancy, narrowest_load_bits, widest_load_bits (and the
    same for store), matrix_instructions and tma_instructions. blocks_per_multiprocessor counts the resident blocks,
    occupancy_limit is warps, blocks, registers or shared, and occupancy_next gives the registers and shared memory with
    which one more block would fit. warnings lists spills, and reasons why the variant cannot fit its target. A function
    has launches, the count in its longest region, and workspace_bytes, the least and most over its sizes.
    """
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
