"""`drydock import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.cli.build_options import Jobs, TrustRelease, file_option, parse_assignments
from drydock.cli.process import saying_if_stopped


def command(
    cache: Annotated[
        Path | None,
        Argument(
            metavar="[CACHE_DIR]",
            help="A cache, one entry's folder, or a folder of caches. [default: TRITON_CACHE_DIR, else .triton/cache "
            "in TRITON_HOME or ~]",
        ),
    ] = None,
    output: Annotated[Path | None, file_option("-o", "--output", help="The bundle to write.")] = None,
    kernel: Annotated[
        list[str] | None, Option(metavar="NAME", help="Import only this kernel. Repeat it for several.")
    ] = None,
    entry: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help="Take only this entry of its kernel; a unique prefix of the id will do. Repeat it for several. "
            "Entries from different source files are joined only if it names them.",
        ),
    ] = None,
    constant: Annotated[
        list[str] | None,
        Option(
            metavar="[KERNEL:|ID:]NAME=VALUE",
            help="Record a value that is built into the binary, as in BLOCK=1024, or ID:n=1 for an entry in which n "
            "was 1. It is not verified. A call may leave out a constant that is the same in all entries, unless "
            "it is True or False and the code has accesses with no mask. Repeat it for several.",
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="[KERNEL:|ID:]NAME=TYPE",
            help="Give an integer's sign, as in x=*u8 or seed=u64, or its annotation, as in seed=tl.int64. Without an "
            "annotation, a 64-bit parameter takes a small integer only if it goes into nothing but offsets, "
            "masks and loop bounds. Repeat it for several.",
        ),
    ] = None,
    signed: Annotated[
        bool,
        Option(
            "--signed",
            help="State that the integers which --type does not name were signed. It does not cover code that has an "
            "unsigned operation of that width.",
        ),
    ] = False,
    widen: Annotated[
        list[str] | None,
        Option(
            metavar="KERNEL",
            help="State that this kernel's constants suit every size and alignment, so that its fallbacks drop every "
            "hint. Repeat it for several.",
        ),
    ] = None,
    triton: Annotated[
        str | None,
        Option(
            metavar="RELEASE",
            help="The release that filled the cache, which Triton records only from 3.3. Entries of other minor "
            "releases are left out.",
        ),
    ] = None,
    exact_only: Annotated[
        bool, Option("--exact-only", help="Build no fallback variants, and so run and fetch no Triton.")
    ] = False,
    jobs: Jobs = None,
    strip: Annotated[bool, Option("--strip", help="Leave out the compiler stages.")] = False,
    trust_release: TrustRelease = False,
    only_list: Annotated[bool, Option("--list", help="List the entries, and write nothing.")] = False,
) -> None:
    """Turn the kernels in a Triton cache into a bundle.

    The cache is never written, and may have been moved. Entries become variants of one kernel if their dtypes or
    recorded constants differ, or if their IR differs only in hints. Entries with one `code` number in the list have the
    same IR but for hints, and what you say of one holds for all of them.

    A kernel that needs a decision from you is left out with a warning. That is an error if --kernel or --entry named
    it, or if no other kernel remains.

    Partial and damaged entries are skipped with a warning. So are those stored with TRITON_STORE_BINARY_ONLY, which
    lack the IR that gives their guards, and those with a Gluon descriptor, a raw nvTmaDesc, Triton 2's tensor maps or
    instrumentation. Kernels with their own extern_libs, ptx_options or ir_override usually get no fallbacks.
    """
    from drydock.builder.importer.api import check_destination, import_cache, list_cache
    from drydock.builder.importer.selection import ImportOptions
    from drydock.bundle import write_bundle
    from drydock.cli.terminal import TerminalReporter, results
    from drydock.views import tables
    from drydock.views.printing import printable

    options = ImportOptions(
        cache,
        kernels=kernel or (),
        entries=entry or (),
        constants=parse_assignments("--constant", constant or []),
        types={name: str(value) for name, value in parse_assignments("--type", types or []).items()},
        signed=signed,
        widen=widen or (),
        triton=triton,
        exact_only=exact_only,
        trust_release=trust_release,
        jobs=jobs,
    )
    if only_list:
        print(printable(list_cache(options, TerminalReporter())))
        return
    output = check_destination(output, options)
    with saying_if_stopped(output), TerminalReporter() as reporter:
        imported = import_cache(options, reporter)
    write_bundle(output, imported.contents, strip=strip)
    print(printable(imported.summary))
    results().print(tables.totals(imported.contents, str(output), output.stat().st_size), soft_wrap=True)
