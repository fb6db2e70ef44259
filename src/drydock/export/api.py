"""`drydock export`: reads a bundle, generates one host's files, and writes them to a folder."""

import importlib
from pathlib import Path

from drydock.bundle import read_bundle
from drydock.bundle.sources import with_used_source
from drydock.bundle.writer import encode_bundle
from drydock.export.files import Files, write_files
from drydock.export.interface import own_kernels
from drydock.export.names import C_HEADERS, export_name, package_name
from drydock.schema.errors import DrydockError, UsageError, suggestion

# Each is a package here whose `api` has `export_MODULE(contents, name, bundle_bytes) -> Files`.
_MODULES = {"c": "c", "go": "go", "python": "python", "rust": "rust", "tvm-ffi": "tvm_ffi"}


def export(
    bundle: Path,
    host: str,
    folder: Path,
    *,
    name: str | None = None,
    keep_stages: bool = False,
    version: str | None = None,
    module: str | None = None,
) -> str:
    """Write the export, and return a line that says what it is."""
    host = host.lower()
    if host not in _MODULES:
        raise UsageError(f"--to {host} is not one of {', '.join(_MODULES)}.{suggestion(host, _MODULES)}")
    if version is not None and host != "python":
        raise UsageError("--package-version is only for --to python. Leave it out.")
    if module is not None and host != "go":
        raise UsageError("--module is only for --to go. Leave it out.")
    name = (
        export_name(name, bundle.stem, C_HEADERS if host == "c" else None)
        if host != "python"
        else package_name(name, bundle.stem)
    )
    contents = with_used_source(read_bundle(bundle))
    if not contents.kernels and not contents.functions:
        raise DrydockError(f"{bundle} holds no kernel, so there is nothing to export.")
    generate = getattr(importlib.import_module(f"drydock.export.{_MODULES[host]}.api"), f"export_{_MODULES[host]}")
    options = {key: value for key, value in (("version", version), ("module", module)) if value is not None}
    files: Files = generate(contents, name, b"".join(encode_bundle(contents, strip=not keep_stages)), **options)
    write_files(folder, files, f"{host}:{name}")
    counts = {"kernel": len(own_kernels(contents)), "function": len(contents.functions)}
    things = " and ".join(f"{count} {word}{'s' * (count != 1)}" for word, count in counts.items() if count)
    return f"Exported {things} as {name} to {folder}"
