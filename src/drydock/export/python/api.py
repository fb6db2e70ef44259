"""`--to python`: a project whose wheel needs no Drydock, torch or Triton."""

import re

from drydock import __version__
from drydock.export.files import Files
from drydock.export.model_interface import model_interfaces
from drydock.export.python.hub import distinguishing_flag, hub_files
from drydock.export.python.members import docstring, members_of
from drydock.export.python.vendoring import python_modules
from drydock.export.rendering import render
from drydock.export.runtime import extension_files, runtime_files
from drydock.schema.errors import UsageError
from drydock.schema.kernel import Contents

_VERSION = r"[0-9]{1,9}(\.[0-9]+)+((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?"
# The copy of the runtime is private, and must never bind to another in the process.
_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-pthread",
    "-fvisibility=hidden",
    "-DDRYDOCK_API=",
    "-Werror=implicit-function-declaration",
    "-DPy_LIMITED_API=0x030A0000",
)


def package_files(contents: Contents, name: str, bundle_bytes: bytes, version: str) -> Files:
    """All of the package but its extension."""
    members, definitions = members_of(contents)
    function_names = [member.name for member in members if not member.is_kernel]
    values = {
        "name": name,
        "version": version,
        "members": members,
        "direct": [member for member in members if not member.needs_weights],
        "definitions": definitions,
        "docstring": docstring,
        "literal": ascii,
        "models": [model.documentation(function_names) for model in model_interfaces(contents.functions)],
    }
    return {
        "__init__.py": render("python/init.py.j2", **values),
        "__init__.pyi": render("python/init.pyi.j2", **values),
        "py.typed": b"",
        "_drydock/kernels.dock": bundle_bytes,
        **{f"_drydock/{path}": content for path, content in python_modules().items()},
    }


def export_python(contents: Contents, name: str, bundle_bytes: bytes, version: str = "0.1.0") -> Files:
    if not re.fullmatch(_VERSION, version):
        raise UsageError(f"--package-version {version!r} is no version. Write one such as 1.2.0 or 1.2rc1+cu13.")
    package, sources = package_files(contents, name, bundle_bytes, version), runtime_files() | extension_files()
    flags = {"flags": list(_FLAGS), "link_flags": ["-pthread", distinguishing_flag(package)]}
    values = {"name": name, "version": version, "drydock_version": __version__, **flags}
    return {
        **{file: render(f"python/{file}.j2", **values) for file in ("pyproject.toml", "setup.py", "MANIFEST.in")},
        **{f"src/{name}/{path}": content for path, content in package.items()},
        **{f"runtime/{path}": content for path, content in sources.items()},
        **hub_files(contents, name, version, package, sources, _FLAGS),
    }
