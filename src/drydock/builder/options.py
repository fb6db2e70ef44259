"""Reads and checks the options of a build."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from drydock.builder.paths import check_input
from drydock.capture.main_module import Module
from drydock.compiler.jit.signature import parse_signature
from drydock.jobs.processes import process_count
from drydock.jobs.request import BuildOptions
from drydock.schema.errors import UsageError


def _words(given: object) -> tuple[str, ...]:
    """One value or several, each spelt as it would be on a command line."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (os.fsdecode(given) if isinstance(given, os.PathLike) else str(given),)


def options_from(keywords: Mapping[str, Any]) -> BuildOptions:
    """Pick the options out of the keywords of a command or of `drydock.build`. None stands for the default."""
    given = {field.name: keywords[field.name] for field in fields(BuildOptions) if keywords.get(field.name) is not None}
    given |= {name: _words(given.get(name, ())) for name in ("targets", "args", "vary", "signatures")}
    given["misses"] = tuple(map(Path, _words(given.get("misses") or ())))
    if ("script" in given) == ("module" in given):
        raise UsageError("name either a script or a module to run.")
    script = Module(given["module"]).local_path if "module" in given else Path(given["script"])
    given |= {"script": script, "options": dict(given.get("options", {}))}
    options = BuildOptions(**given)
    if not isinstance(options.triton, str | None):
        raise UsageError(f"triton is {options.triton!r}. Write it as a string, since 3.1 and 3.10 are one number.")
    if options.configs not in ("first", "all"):
        raise UsageError(f"configs is {options.configs!r}, and must be 'first' or 'all'.")
    process_count(options.jobs)  # checked here, since `explore` also uses -j for a bundle
    return options


def check_options(options: BuildOptions) -> None:
    if not options.module:
        check_input(options.script, "script")
    if options.timeout is not None and not options.timeout > 0:
        raise UsageError(f"--timeout is {options.timeout:g}, and must be over 0 seconds. Leave it out for no limit.")
    if options.signatures and not options.kernel:
        raise UsageError("--signature needs --kernel, to say whose it is.")
    if options.scheduler is not None and not options.scheduler.strip():
        raise UsageError("--scheduler is empty. Write tcp://HOST:PORT, or leave it out.")
    if options.budget is not None and options.budget < 1:
        raise UsageError(f"--budget is {options.budget}, and must be at least 1.")
    if options.on_gpu and (options.signatures or not options.data):
        raise UsageError("--on-gpu runs the script with real data, so it goes with neither --signature nor --no-data.")
    for signature in options.signatures:
        parse_signature(signature)
