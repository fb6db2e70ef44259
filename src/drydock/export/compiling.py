"""Compiles the shared library of an export that carries one."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from drydock.export.files import Files
from drydock.schema.errors import DrydockError


def _compile(folder: Path, arguments: Sequence[str], host: str) -> bytes:
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise DrydockError(f"CC is no command line: {error}. Set it to a C compiler, or unset it.") from None
    program = os.path.abspath(compiler[0]) if os.sep in compiler[0] else compiler[0]
    command = [program, *compiler[1:], *arguments, "-ldl", "-o", "module.so"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise DrydockError(
            f"--to {host} needs a C compiler, and {compiler[0]} cannot be run: {error.strerror}. "
            "Install gcc or clang, or set CC."
        ) from None
    if done.returncode or not (folder / "module.so").exists():
        message = f"{compiler[0]} could not build the library. Set CC to a working C11 compiler.\n{done.stderr}"
        raise DrydockError(message.rstrip())
    return (folder / "module.so").read_bytes()


def compile_library(sources: Files, inputs: Sequence[str], flags: Sequence[str], host: str) -> bytes:
    """`inputs` are those of the sources that the compiler is given."""
    try:
        with tempfile.TemporaryDirectory(prefix="drydock-") as folder:
            for file, content in sources.items():
                Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, file).write_bytes(content)
            return _compile(Path(folder), [*flags, *inputs], host)
    except OSError as error:
        raise DrydockError(f"cannot build in a temporary folder: {error.strerror}. Set TMPDIR to another.") from None
