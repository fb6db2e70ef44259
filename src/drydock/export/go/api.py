"""`--to go`: a module with a typed function for each kernel and declared function, and the runtime as a package."""

import re
from importlib import resources

from drydock.export.c.api import runtime_sources
from drydock.export.files import Files
from drydock.export.function_interface import function_interface
from drydock.export.go import functions as go_functions
from drydock.export.go import kernels as go_kernels
from drydock.export.go import text as go_text
from drydock.export.interface import interfaces
from drydock.export.model_interface import model_interfaces
from drydock.export.names import spell
from drydock.export.rendering import render
from drydock.schema.errors import UsageError
from drydock.schema.kernel import Contents

_OWN_ITEMS = ("Preload",)
_PATH_ELEMENT = r"[A-Za-z0-9_]([A-Za-z0-9_.~-]*[A-Za-z0-9_~-])?"


def _claimed(names: list[str], suffixes: tuple[str, ...]) -> set[str]:
    return {name + suffix for name in names for suffix in ("", *suffixes)}


def export_go(contents: Contents, name: str, bundle: bytes, module: str | None = None) -> Files:
    (package,) = spell([name], go_text.GO, reserved=go_text.TAKEN_PACKAGES.split())
    if module is not None and not re.fullmatch(f"{_PATH_ELEMENT}(/{_PATH_ELEMENT})*", module):
        raise UsageError(f"--module {module!r} is no path of a Go module. Write one such as example.com/you/{name}.")
    kernels, functions = interfaces(contents), contents.functions
    wanted = [go_text.exported(kernel.name) for kernel in kernels]
    kernel_names = spell(wanted, go_text.GO, reserved=_OWN_ITEMS, suffixes=go_kernels.SUFFIXES)
    taken = {*_OWN_ITEMS, *_claimed(kernel_names, go_kernels.SUFFIXES)}
    wanted = [go_text.exported(function.name) for function in functions]
    wanted = [word + "Function" * bool(taken & _claimed([word], go_functions.SUFFIXES)) for word in wanted]
    function_names = spell(wanted, go_text.GO, reserved=taken, suffixes=go_functions.SUFFIXES)
    taken |= _claimed(function_names, go_functions.SUFFIXES)
    models = model_interfaces(functions)
    loaders = [f"{one.qualifier}_{verb}_weights" for one in models for verb in ("load", "bind")]
    loaders = go_text.spell_exported(loaders, taken)
    values = {
        "package": package,
        "module": module or package,
        "kernel_lookups": [go_text.string(kernel.lookup) for kernel in kernels],
        "function_lookups": [go_text.string(function.name) for function in functions],
        "kernels": list(map(go_kernels.go_kernel, kernels, kernel_names)),
        "functions": list(map(go_functions.go_function, map(function_interface, functions), function_names)),
        "models": [
            (load, bind, go_text.quoted_comment(one.documentation(function_names)), one.functions[0])
            for one, load, bind in zip(models, loaders[::2], loaders[1::2], strict=True)
        ],
    }
    binding = {path.name: path.read_bytes() for path in (resources.files(__package__) / "binding").iterdir()}
    return {
        **{path: render(f"go/{path}.j2", **values) for path in ("go.mod", "kernels.go")},
        "kernels.dock": bundle,
        **{f"drydock/{path}": content for path, content in sorted({**binding, **runtime_sources()}.items())},
    }
