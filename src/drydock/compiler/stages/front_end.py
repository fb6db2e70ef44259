"""The first half of a job. It runs in a fork, so it sees globals as they were at the call, and a crash costs little."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from drydock.compiler.adapters import Adapter, Request
from drydock.compiler.folding import doubts_of
from drydock.compiler.import_stubs import stubbed_imports
from drydock.compiler.job import Failure, Job, Parsed, compiler_environment
from drydock.compiler.outcomes.errors import described
from drydock.compiler.stages.isolation import FULL_DISK_ERRORS, full_disk, printed_in, send_errors_to
from drydock.compiler.stages.locations import definition_of, front_end_failure, source_in, with_portable_paths


def _portable_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, bytes]]:
    import triton

    library, files = Path(triton.__file__).parent, dict[str, bytes]()

    def portable(path: str) -> str:
        if Path(path).is_relative_to(library):
            return f"triton:{Path(path).relative_to(library)}"
        name = f"{len(files)}/{Path(path).name}"
        files[name] = Path(path).read_bytes()
        return f"job:{name}"

    portable_options = dict(options)
    if options.get("extern_libs"):
        portable_options["extern_libs"] = {name: portable(path) for name, path in dict(options["extern_libs"]).items()}
    if options.get("ir_override"):
        portable_options["ir_override"] = portable(options["ir_override"])
    return portable_options, files


def parse(adapter: Adapter, portable: bool, dump_passes: bool, request: Request, log: Path) -> Parsed | Failure:
    text = None
    try:
        send_errors_to(log)
        with stubbed_imports():
            text = adapter.front_end(request)
            text, paths = with_portable_paths(text, keep_plain=not portable)
            doubts = doubts_of(adapter, request, text)
        options, files = _portable_options(request.options)
        sources = {name: source for name, path in paths.items() if (source := source_in(path, request.function))}
    except Exception as error:
        if isinstance(error, OSError) and error.errno in FULL_DISK_ERRORS:
            return full_disk(log.parent, str(error))
        failure = front_end_failure(error, definition_of(request.function), printed_in(log))
        return replace(failure, raised=described(error)) if text is None else failure
    is_gluon = type(request.native).__name__ == "GluonASTSource"
    job = Job(adapter.target.name, text, options, is_gluon, "source", compiler_environment(), files, dump_passes)
    if not portable and adapter.release.number == (2, 3):
        from drydock.compiler.stages.without_reparsing import compile_without_reparsing

        return Parsed(job, paths, sources, compile_without_reparsing(adapter, request, job))
    return Parsed(job, paths, sources, doubts=doubts)
