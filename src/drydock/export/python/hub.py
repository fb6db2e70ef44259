"""The package as Hugging Face's `kernels` loads it: with its extension compiled, beside a metadata.json."""

import base64
import hashlib
import json
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from drydock.export.compiling import compile_library
from drydock.export.files import Files
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Contents

FOLDER = "build/torch-universal"  # the one variant that every torch, CUDA and ROCm take


def _digests(files: Files) -> dict[str, str]:
    return {path: base64.b64encode(hashlib.sha256(files[path]).digest()).decode() for path in sorted(files)}


def _digest(files: Files) -> str:
    return hashlib.sha256(json.dumps(_digests(files)).encode()).hexdigest()[:32]


def distinguishing_flag(package: Files) -> str:
    """A cache may store equal files once. The loader would then give two packages one library, and so one state."""
    return f"-Wl,--build-id=0x{_digest(package)}"


def _backend(contents: Contents) -> dict[str, object]:
    targets = {variant.target for kernel in contents.kernels for variant in kernel.variants}
    nvidia = {f"{found[1]}.{found[2]}" for target in targets if (found := re.match(r"sm_(\d+)(\d)", target))}
    amd = {target.split()[0] for target in targets if target.startswith("gfx")}
    return {"type": "rocm" if amd and not nvidia else "cuda", "archs": sorted(nvidia or amd)}


def _extension(sources: Files, flags: Sequence[str], distinction: str) -> bytes:
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").is_file():
        raise DrydockError(f"--to python needs Python's headers, and {headers} has none. Install them, as python3-dev.")
    own = ("-shared", "-fPIC", f"-I{headers}", distinction)
    inputs = [path for path in sources if re.fullmatch(r"(src/\w+|python/.*)\.c", path)]
    return compile_library(sources, inputs, (*flags, "-Iinclude", *own), "python")


def hub_files(
    contents: Contents, name: str, version: str, package: Files, sources: Files, flags: Sequence[str]
) -> Files:
    files = {**package, "_drydock/_native.abi3.so": _extension(sources, flags, distinguishing_flag(package))}
    hub_name = re.sub(r"_+", "-", name.lower()).strip("-").ljust(2, "0")  # it takes no single letter
    metadata = {
        "id": f"_{name}_{_digest(files)}",
        "name": hub_name,
        "version": int(version.split(".")[0]),
        "license": "unknown",
        "python-depends": [],
        "backend": _backend(contents),
        "digest": {"algorithm": "sha256", "files": _digests(files)},
    }
    files["metadata.json"] = json.dumps(metadata, indent=1).encode() + b"\n"
    return {f"{FOLDER}/{path}": content for path, content in files.items()}
