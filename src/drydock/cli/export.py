"""`drydock export` and `drydock cmake-dir`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE")],
    host: Annotated[
        str, Option("--to", metavar="c|go|python|rust|tvm-ffi", help="The host that will call the kernels.")
    ],
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="The folder to write, which is created if necessary.")
    ],
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="The name for the generated files and functions. [default: BUNDLE's name]"
        ),
    ] = None,
    keep_stages: Annotated[bool, Option("--keep-stages", help="Embed the sources and compiler stages too.")] = False,
    version: Annotated[
        str | None,
        Option("--package-version", metavar="VERSION", help="The version of a Python package. [default: 0.1.0]"),
    ] = None,
    module: Annotated[
        str | None, Option("--module", metavar="PATH", help="The import path of a Go module. [default: NAME]")
    ] = None,
) -> None:
    """Write a bundle as typed functions that need no Triton and no Drydock."""
    from drydock.export.api import export

    print(export(bundle, host, output, name=name, keep_stages=keep_stages, version=version, module=module))


def cmake_dir() -> None:
    """Print the folder that CMake's find_package(drydock) needs as drydock_DIR."""
    from drydock.export.runtime import CMAKE_FOLDER

    print(CMAKE_FOLDER)
