"""`drydock explore`."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.cli.build import Configs, parse_assignments
from drydock.model.errors import UsageError


def command(
    source: Annotated[Path, Argument(metavar="SCRIPT|BUNDLE")],
    arguments: Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="The script's own arguments.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="The page. [default: the input's name, .html]")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Serve the page, and refresh it at every save.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="With --watch: the loopback port; 0 is any free one.")] = 0,
    no_passes: Annotated[
        bool, Option("--no-passes", help="Leave out the passes, which need a second compile.")
    ] = False,
    target: Annotated[
        list[str] | None, Option(help="sm_90, gfx942...; repeat it. [default: the GPU, else sm_90]")
    ] = None,
    triton: Annotated[str | None, Option(metavar="RELEASE", help="Fetch this release and build with it.")] = None,
    jobs: Annotated[int | None, Option("-j", "--jobs", min=1, help="Compiler processes. [default: one a core]")] = None,
    option: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A compile option; repeat it.")] = None,
    exact_only: Annotated[bool, Option("--exact-only", help="Build no fallback variants.")] = False,
    configs: Annotated[Configs, Option(help="Autotune configs: the first that fits, or all that do.")] = Configs.FIRST,
    no_data: Annotated[bool, Option("--no-data", help="Keep no data in tensors over 1 MiB.")] = False,
    kernel: Annotated[str | None, Option(metavar="NAME", help="Build only this kernel.")] = None,
    signature: Annotated[
        list[str] | None, Option(metavar="TYPES", help='With --kernel: "*fp32:16, i32, 1024".')
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Stop a target's build after this long.")] = None,
) -> None:
    """Write an HTML page of the source beside every stage and pass. The options from --target on are those of build."""
    from drydock.builder.api import Recipe, check_output
    from drydock.builder.passes import passes_of
    from drydock.builder.recompile import tools_of
    from drydock.builder.watch import contents_of, watch_input
    from drydock.cli.terminal import TerminalReporter
    from drydock.views.explorer import Catalogue, LivePage, write_page
    from drydock.views.printing import warn

    output = output or Path(f"{source.stem}.html")
    if output.suffix in (".py", ".dock"):
        raise UsageError(f"the page {output} would overwrite a script or a bundle. Name an .html file.")
    check_output(output, source)
    recipe = Recipe(
        source,
        targets=target or (),
        triton=triton,
        jobs=jobs,
        arguments=arguments or (),
        options=parse_assignments("--option", option or []),
        exact_only=exact_only,
        all_configs=configs == Configs.ALL,
        data=not no_data,
        kernel=kernel,
        signatures=signature or (),
        timeout=timeout,
    )
    passes = None if no_passes else partial(passes_of, jobs=jobs, note=warn)
    catalogue = Catalogue(partial(tools_of, on_fetch=warn), passes)
    if watch:
        with suppress(KeyboardInterrupt), closing(LivePage(output, source.name, catalogue, port)) as page:
            print(page.url, flush=True)
            watch_input(recipe, TerminalReporter(), page)
        return
    with TerminalReporter() as reporter:
        contents = contents_of(recipe, reporter)
    write_page(output, source.name, contents, catalogue)
    print(output)
