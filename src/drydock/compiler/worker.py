"""The second half of a job, in a process that has Triton and nothing of the user's."""

import contextlib
import io
import json
import os
import pickle
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from drydock.compiler.adapters import adapter_for
from drydock.compiler.companions import placeholders
from drydock.compiler.isolation import printed_in, send_errors_to
from drydock.compiler.jobs import Compiled, Failure, Fault, Job
from drydock.compiler.pass_dumps import dumping_passes
from drydock.model.target import any_target

_LONGEST_REASON = 4000  # a TypeError from Triton's C++ quotes the whole IR


def _local_options(job: Job, folder: Path) -> dict[str, Any]:
    import triton

    def local(name: str) -> str:
        origin, _, path = name.partition(":")
        if Path(path).is_absolute() or ".." in Path(path).parts:  # the job may come from a bundle
            raise ValueError(f"the job names a file outside its folder: {path!r}")
        if origin == "triton":
            return str(Path(triton.__file__).parent / path)
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(job.files[path])
        return str(folder / path)

    options = dict(job.options)
    if options.get("extern_libs"):
        options["extern_libs"] = {name: local(path) for name, path in options["extern_libs"].items()}
    if options.get("ir_override"):
        options["ir_override"] = local(options["ir_override"])
    return options


def compile_job(job: Job) -> Compiled:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel").write_text(job.text, encoding="utf-8")
        adapter = adapter_for(any_target(job.target))
        options = _local_options(job, folder)
        dumps: dict[str, str] = {}
        with dumping_passes(adapter, folder, dumps) if job.dump_passes else contextlib.nullcontext():
            compiled = adapter.back_end(str(folder / "kernel"), job.after_stage, job.is_gluon, options)
    portable = {name: job.options.get(name) for name in ("extern_libs", "ir_override") if name in compiled.metadata}
    metadata = json.loads(json.dumps({**compiled.metadata, **portable}, default=str))
    return Compiled(metadata, compiled.stages, compiled.binary, dumps)


def _assembler_errors(job: Job, log: Path) -> str:
    """To 3.8, AMD's assembler quotes a line without its number, and the error that is raised is the linker's."""
    if job.after_stage != "amdgcn":
        return ""
    lines, errors = job.text.split("\n"), []
    expanded = [line.expandtabs() for line in lines]
    for message, quoted, indent in re.findall(r"^error: (.*)\n(.*)\n( *)~*\^", log.read_text(errors="replace"), re.M):
        if quoted in expanded:
            line = lines[index := expanded.index(quoted)]
            column = sum(len(line[:end].expandtabs()) <= len(indent) for end in range(len(line) + 1))
            errors.append(f"kernel:{index + 1}:{column}: error: {message}")
    return "\n".join(errors)


def _attempt(job: Job, log: Path) -> Compiled | Failure:
    send_errors_to(log)
    printed = io.StringIO()  # after a failure in ptxas, Triton prints the whole PTX
    try:
        with contextlib.redirect_stdout(printed):
            compiled = compile_job(job)
    except Exception as error:
        fault = Fault.UNFIT if type(error).__name__ == "PTXASError" else Fault.ERROR
        reason = str(error).partition("Repro command:")[0].strip()[:_LONGEST_REASON] or type(error).__name__
        return Failure(fault, _assembler_errors(job, log) or f"{reason}\n{printed_in(log)}".rstrip())
    print(printed.getvalue(), end="", flush=True)
    return compiled


def serve() -> None:
    """Answer each job on standard input with its result on the descriptor named, until the input ends."""
    log, results = Path(sys.argv[1]), os.fdopen(int(sys.argv[2]), "wb")
    os.set_inheritable(results.fileno(), False)
    send_errors_to(log)
    with placeholders(even_if_installed=True):
        import triton.compiler  # noqa: F401  (while the first job is still on its way)

        while True:
            try:
                job = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            pickle.dump(_attempt(job, log), results)
            results.flush()
