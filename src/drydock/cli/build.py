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
        Path | None, shared.file_option("-o", "--output", help="The bundle. [default: SCRIPT's name, .dock]")
    ] = None,
    targets: shared.Targets = None,
    triton: shared.Triton = None,
    jobs: shared.Jobs = None,
    options: shared.Options = None,
    exact_only: shared.ExactOnly = False,
    configs: shared.WhichConfigs = shared.Configs.FIRST,
    no_data: shared.NoData = False,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME", help="Fast variants for any value of this integer.")
    ] = None,
    misses: Annotated[list[Path] | None, Option(metavar="FILE", help="Add the calls logged in DRYDOCK_MISSES.")] = None,
    on_gpu: Annotated[bool, Option("--on-gpu", help="Run the script for real, and keep its autotune winners.")] = False,
    kernel: shared.Kernel = None,
    signatures: shared.Signatures = None,
    strip: Annotated[bool, Option("--strip", help="Leave out the sources and compiler stages.")] = False,
    trust_release: Annotated[bool, Option("--trust-release", help="Assume a newer Triton launches as before.")] = False,
    timeout: shared.Timeout = None,
    no_cache: shared.NoCache = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Compile on this Dask cluster.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="The most variants for one declared function. [default: 256]")
    ] = None,
    keep_partial: Annotated[
        bool, Option("--keep-partial", help="If the build fails, write what it had recorded.")
    ] = False,
    depfile: Annotated[
        Path | None, shared.file_option(metavar="FILE", help="List the script and its imports here, for Make or Ninja.")
    ] = None,
) -> None:
    """Run a script without a GPU, and compile the kernels that it launches into a bundle."""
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
