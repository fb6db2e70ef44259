"""The options that commands share."""

import ast
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drydock.schema.errors import UsageError

if TYPE_CHECKING:
    from drydock.capture.main_module import Program
    from drydock.jobs.request import BuildOptions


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
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            values[name] = text
    return values


def _file_path(text: str) -> Path:
    from drydock.builder.paths import output_path

    return output_path(text)


def file_option(*names: str, help: str, metavar: str = "PATH") -> Any:
    """An option that names a file to write."""
    return Option(*names, help=help, metavar=metavar, parser=_file_path)


Script = Annotated[str | None, Argument(metavar="SCRIPT", help="An ordinary script that launches Triton kernels.")]
Modules = Annotated[
    list[str] | None,
    Option(
        "-m",
        "--module",
        metavar="MODULE",
        help="Run this module in place of a SCRIPT, as python -m does. Put its arguments after --.",
    ),
]
Arguments = Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="The script's own arguments.")]
Targets = Annotated[
    list[str] | None,
    Option(
        "--target",
        help="An architecture (sm_90, gfx942), a card (H200), or a card that you describe (sm_90,name=NAME,sms=N). "
        "Repeat it for several. [default: the GPU present, else sm_90]",
    ),
]
Triton = Annotated[
    str | None, Option(metavar="RELEASE", help="Build with this Triton release, which is fetched once into the cache.")
]
Jobs = Annotated[int | None, Option("-j", "--jobs", help="Compiler processes. [default: one a core]")]
Options = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="NAME=VALUE",
        help="A Triton compile option, for each launch that does not set it itself. Repeat it for several.",
    ),
]
ExactOnly = Annotated[
    bool,
    Option(
        "--exact-only",
        help="Build only what the JIT would compile: no fallback variants, and none for integers that are 1.",
    ),
]
WhichConfigs = Annotated[
    Configs,
    Option(help="Build the first autotune config that compiles and fits, or all that do, for `drydock tune` to time."),
]
NoData = Annotated[
    bool,
    Option(
        "--no-data",
        help="Keep no data in tensors over 1 MiB, and skip the operators on them. The threshold falls to 16 KiB once "
        "the script has made 512 MiB of small tensors.",
    ),
]
Kernel = Annotated[str | None, Option(metavar="NAME", help="Build only this kernel.")]
Signatures = Annotated[
    list[str] | None,
    Option(
        "--signature",
        metavar="TYPES",
        help="With --kernel, import the script and build with no example call. Give a type or a constant for each "
        'argument, as in "*fp32:16, i32, 1024, tl.float16", where :16 means a multiple of 16 and :1 means 1. '
        "Repeat it for more variants.",
    ),
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Fail if one target's build takes longer than this.")]
Strip = Annotated[bool, Option("--strip", help="Leave out the sources and compiler stages.")]
TrustRelease = Annotated[
    bool,
    Option(
        "--trust-release",
        help="Assume that a Triton which Drydock does not know launches as the last known release does.",
    ),
]
NoCache = Annotated[bool, Option("--no-cache", help="Compile everything, and keep nothing for the next build.")]


def program_of(script: str | None, modules: list[str] | None, args: list[str] | None) -> tuple["Program", list[str]]:
    """What to run, and its arguments. With -m, the word in the script's place is the first of those."""
    from drydock.capture.main_module import Module

    words = [] if script is None else [script, *(args or ())]
    if modules and len(modules) > 1:
        raise UsageError(f"-m is given twice. Put the arguments of {modules[0]} after --.")
    if not (modules or words):
        raise UsageError("there is nothing to run. Name a script, or a module with -m.")
    return (Module(modules[0]), words) if modules else (Path(words[0]), words[1:])


def options_for(script: str | None, given: Mapping[str, Any]) -> "BuildOptions":
    """From a command's parameters, which are named as the fields of `BuildOptions` are, except for the two `no_`."""
    from drydock.builder.options import options_from

    program, args = program_of(script, given["modules"], given["args"])
    converted = {
        "script" if isinstance(program, Path) else "module": str(program),
        "args": args,
        "options": parse_assignments("--option", given["options"] or []),
        "configs": Configs(given["configs"]).value,
        "data": not given["no_data"],
        "cache": not given["no_cache"],
    }
    return options_from({**given, "script": None, **converted})
