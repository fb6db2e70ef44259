"""`drydock build`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from drydock.cli import build_options as shared
from drydock.cli.process import saying_if_stopped
from drydock.schema.errors import UsageError


def command(
    context: Context,
    script: shared.Script = None,
    args: shared.Arguments = None,
    modules: shared.Modules = None,
    output: Annotated[
        Path | None,
        shared.file_option("-o", "--output", help="The bundle to write. [default: SCRIPT's name, with .dock]"),
    ] = None,
    targets: shared.Targets = None,
    triton: shared.Triton = None,
    jobs: shared.Jobs = None,
    options: shared.Options = None,
    exact_only: shared.ExactOnly = False,
    configs: shared.WhichConfigs = shared.Configs.FIRST,
    no_data: shared.NoData = False,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Build exact variants for every value of this integer argument: 1, multiples of 16 and the rest. "
            "Repeating it multiplies the variants.",
        ),
    ] = None,
    misses: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Also build the calls in this log, which a host wrote under DRYDOCK_MISSES=FILE. The script must "
            "launch each of their kernels at least once.",
        ),
    ] = None,
    on_gpu: Annotated[
        bool,
        Option(
            "--on-gpu",
            help="Run the script on the real GPU, so that launches see true results, and keep its autotune winners.",
        ),
    ] = False,
    kernel: shared.Kernel = None,
    signatures: shared.Signatures = None,
    strip: shared.Strip = False,
    trust_release: shared.TrustRelease = False,
    timeout: shared.Timeout = None,
    no_cache: shared.NoCache = False,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Compile on the Dask cluster at tcp://HOST:PORT. With --triton, each worker fetches that release "
            "itself.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most regions, and the most exact variants, for one declared function. [default: 256, but 32 "
            "regions for a model]",
        ),
    ] = None,
    keep_partial: Annotated[
        bool,
        Option(
            "--keep-partial",
            help="If the build fails, write what it had recorded as a partial bundle, and still exit with an error. "
            "After a compile error, a crash, a timeout or an interrupt, that has only the launches that "
            "compiled: no functions, and no variants for --vary, --misses or integers that are 1.",
        ),
    ] = False,
    depfile: Annotated[
        Path | None,
        shared.file_option(
            metavar="FILE",
            help="List the script and its imports in this file, for Make or Ninja. It does not list files that were "
            "never imported, such as a new test.",
        ),
    ] = None,
) -> None:
    """Run a script without a GPU, and compile the kernels that it launches into a bundle.

    The script runs once for each target. The bundle also gets the functions and models that it declares with
    drydock.function.

    The bundle is replaced in one step, so a failed build leaves the old one. A compiler crash fails the build only for
    a call's exact variant; a fallback or an autotune config is left out with a warning. On SIGINT, SIGTERM or SIGHUP
    the exit status is 128 plus the signal's number. The script's processes end with the build, except for programs
    other than Python that left its process group.
    """
    from drydock.builder.api import build_contents
    from drydock.builder.depfile import check_depfile, write_depfile
    from drydock.builder.paths import check_output
    from drydock.bundle import write_bundle
    from drydock.cli.terminal import TerminalReporter, results
    from drydock.views import tables
    from drydock.views.inspect.functions import function_lines

    chosen = shared.options_for(script, context.params)
    output = output or Path(f"{chosen.script.stem}.dock")
    check_output(output, chosen.script, *misses or ())
    if depfile and keep_partial:
        raise UsageError(
            "--keep-partial does not go with --depfile, since Make would not build a partial bundle again."
        )
    if depfile:
        check_depfile(depfile, chosen.script, output, *misses or ())
    with saying_if_stopped(output), TerminalReporter() as reporter:
        built = build_contents(chosen, reporter)
    if depfile:
        write_depfile(depfile, output, built.imported_files)
    write_bundle(output, built.contents, strip=strip)
    console = results()
    console.print(tables.summary(built.contents))
    for line in function_lines(built.contents):
        console.print(tables.plain(line), soft_wrap=True)
    console.print(tables.totals(built.contents, str(output), output.stat().st_size), soft_wrap=True)
    console.print(tables.work_done(built.counts.compiled, built.counts.cached), soft_wrap=True)
    if not on_gpu:
        console.print(tables.unchecked(built.waived_checks), soft_wrap=True)
    built.raise_if_partial(output)
