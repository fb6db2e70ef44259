"""`drydock explore`."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from drydock.cli import build_options as shared
from drydock.cli.process import saying_if_stopped
from drydock.schema.errors import UsageError


def command(
    context: Context,
    script: Annotated[str | None, Argument(metavar="SCRIPT|BUNDLE")] = None,
    args: shared.Arguments = None,
    modules: shared.Modules = None,
    output: Annotated[
        Path | None,
        shared.file_option(
            "-o", "--output", help="The page to write. [default: the input's name, with .html, in the current folder]"
        ),
    ] = None,
    watch: Annotated[
        bool,
        Option(
            "--watch",
            help="Serve the page on 127.0.0.1 until Ctrl-C, and rebuild at every save of the script, a module outside "
            "site-packages, or one of up to 256 data files below the script's folder or the current one. The "
            "page on disk always has the last good build.",
        ),
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, help="With --watch, the port to listen on. 0 is any free one.")] = 0,
    no_passes: Annotated[
        bool,
        Option(
            "--no-passes",
            help="Leave out the MLIR passes, which need a second compile. Use it for a bundle that you do not trust.",
        ),
    ] = False,
    targets: shared.Targets = None,
    triton: shared.Triton = None,
    jobs: shared.Jobs = None,
    options: shared.Options = None,
    exact_only: shared.ExactOnly = False,
    configs: shared.WhichConfigs = shared.Configs.FIRST,
    no_data: shared.NoData = False,
    kernel: shared.Kernel = None,
    signatures: shared.Signatures = None,
    timeout: shared.Timeout = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Write an HTML page that shows the source beside every stage and pass.

    The options from --target on are those of build. All but -j apply only to a script. Where SASS or passes cannot be
    made, their pane says why. For a stripped bundle, the page shows only contracts and what the binaries hold.
    """
    from drydock.builder.pass_dumps import passes_of
    from drydock.builder.paths import check_writable
    from drydock.builder.recompile import tools_of
    from drydock.cli.terminal import TerminalReporter
    from drydock.views.explorer import Catalogue, LivePage, write_page
    from drydock.views.explorer.page import check_page
    from drydock.views.explorer.watch.api import contents_of, watch_input
    from drydock.views.printing import warn

    chosen = shared.options_for(script, context.params)
    source = chosen.script
    output = output or Path(f"{source.stem}.html")
    if output.suffix in (".py", ".dock"):
        raise UsageError(f"the page {output} would overwrite a script or a bundle. Name an .html file.")
    check_writable(output, source)
    check_page(output)
    passes = None if no_passes else partial(passes_of, jobs=jobs, note=warn)
    catalogue = Catalogue(partial(tools_of, on_fetch=warn), passes)
    if watch:
        with suppress(KeyboardInterrupt), closing(LivePage(output, source.name, catalogue, port)) as page:
            print(page.url, flush=True)
            watch_input(chosen, TerminalReporter(), page)
        return
    with saying_if_stopped(output), TerminalReporter() as reporter:
        contents = contents_of(chosen, reporter)
    write_page(output, source.name, contents, catalogue)
    print(output)
