"""`drydock build`."""

import ast
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drydock.model.errors import UsageError


class Configs(str, Enum):
    FIRST = "first"
    ALL = "all"


def parse_assignments(flag: str, assignments: list[str]) -> dict[str, object]:
    """NAME=VALUE, where a value is a Python literal, `true` or `false`, or else text."""
    values: dict[str, object] = {}
    for assignment in assignments:
        name, has_value, text = (part.strip() for part in assignment.partition("="))
        if not name or not has_value:
            raise UsageError(f"{flag} {assignment} has no value. Write {flag} NAME=VALUE.")
        try:
            values[name] = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
        except (SyntaxError, ValueError):
            values[name] = text
    return values


def command(
    script: Annotated[Path, Argument(metavar="SCRIPT", help="An ordinary script that launches Triton kernels.")],
    arguments: Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="The script's own arguments.")] = None,
    output: Annotated[Path | None, Option("-o", "--output", help="The bundle. [default: SCRIPT's name, .dock]")] = None,
    target: Annotated[
        list[str] | None, Option(help="sm_90, gfx942...; repeat it. [default: the GPU, else sm_90]")
    ] = None,
    triton: Annotated[str | None, Option(metavar="RELEASE", help="Fetch this release and build with it.")] = None,
    jobs: Annotated[int | None, Option("-j", "--jobs", help="Compiler processes. [default: one a core]")] = None,
    option: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A compile option; repeat it.")] = None,
    exact_only: Annotated[bool, Option("--exact-only", help="Build no fallback variants.")] = False,
    configs: Annotated[Configs, Option(help="Autotune configs: the first that fits, or all that do.")] = Configs.FIRST,
    no_data: Annotated[bool, Option("--no-data", help="Keep no data in tensors over 1 MiB.")] = False,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME", help="Fast variants for any value of this integer.")
    ] = None,
    misses: Annotated[list[Path] | None, Option(metavar="FILE", help="Add the calls logged in DRYDOCK_MISSES.")] = None,
    on_gpu: Annotated[bool, Option("--on-gpu", help="Run the script for real, and keep its autotune winners.")] = False,
    kernel: Annotated[str | None, Option(metavar="NAME", help="Build only this kernel.")] = None,
    signature: Annotated[
        list[str] | None, Option(metavar="TYPES", help='With --kernel: "*fp32:16, i32, 1024".')
    ] = None,
    strip: Annotated[bool, Option("--strip", help="Leave out the sources and compiler stages.")] = False,
    trust_release: Annotated[bool, Option("--trust-release", help="Assume a newer Triton launches as before.")] = False,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Stop a target's build after this long.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="The most variants for one declared function. [default: 256]")
    ] = None,
    depfile: Annotated[
        Path | None, Option(metavar="FILE", help="List the script and its imports here, for Make or Ninja.")
    ] = None,
) -> None:
    """Run a script without a GPU, and compile the kernels that it launches into a bundle."""
    from drydock.builder.api import Recipe, build_contents, check_output
    from drydock.builder.depfile import write_depfile
    from drydock.bundle import write_bundle
    from drydock.cli.terminal import TerminalReporter, results
    from drydock.views import tables
    from drydock.views.functions import function_lines

    output = output or Path(f"{script.stem}.dock")
    check_output(output, script)
    if depfile:
        check_output(depfile, script, output)
    recipe = Recipe(
        script,
        targets=target or (),
        triton=triton,
        jobs=jobs,
        arguments=arguments or (),
        options=parse_assignments("--option", option or []),
        exact_only=exact_only,
        all_configs=configs == Configs.ALL,
        data=not no_data,
        vary=vary or (),
        misses=misses or (),
        on_gpu=on_gpu,
        kernel=kernel,
        signatures=signature or (),
        trust_release=trust_release,
        timeout=timeout,
        budget=Recipe.budget if budget is None else budget,
    )
    with TerminalReporter() as reporter:
        built = build_contents(recipe, reporter)
    if depfile:
        write_depfile(depfile, output, built.imported_files)
    write_bundle(output, built.contents, strip=strip)
    console = results()
    console.print(tables.summary(built.contents))
    for line in function_lines(built.contents):
        console.print(tables.plain(line), soft_wrap=True)
    console.print(tables.totals(built.contents, str(output), output.stat().st_size), soft_wrap=True)
    if not on_gpu:
        console.print(tables.unchecked(built.waived_checks), soft_wrap=True)
