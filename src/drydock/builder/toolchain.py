"""Finds or fetches the Triton to build with, and the linker that its AMD backend may need."""

import fcntl
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from drydock.compiler.releases import Release, full_version
from drydock.model.errors import DrydockError
from drydock.model.target import Target


def cache_folder() -> Path:
    if chosen := os.environ.get("DRYDOCK_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drydock"


@dataclass(frozen=True)
class Toolchain:
    release: Release
    folder: Path | None = None  # where it was fetched to; None for the one installed

    def environment(self, target: Target) -> dict[str, str]:
        """That of a process that imports this Triton."""
        self.release.check_target(target.name)
        variables = dict(os.environ)
        if self.folder:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(self.folder), variables.get("PYTHONPATH"))))
        if target.backend == "hip" and self.release.oldest_lld:
            variables["TRITON_HIP_LLD_PATH"] = _find_lld(self.release, self.release.oldest_lld)
        return variables


def _installed_version() -> str | None:
    # torch's nightly and ROCm builds ship Triton under other names.
    for name in ("triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm"):
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None


def _fetch(version: str, folder: Path) -> None:
    import uv

    draft = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    command = [
        uv.find_uv_bin(),
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--compile-bytecode",
        "--python",
        sys.executable,
    ]
    done = subprocess.run(
        [*command, "--target", draft, f"triton=={version}"], capture_output=True, text=True, check=False
    )
    if done.returncode:
        shutil.rmtree(draft, ignore_errors=True)
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise DrydockError(
            f"cannot fetch Triton {version}. Check that it has a wheel for {python}, and that uv can reach your "
            f"package index (UV_DEFAULT_INDEX).\n{done.stderr.strip()}"
        )
    draft.rename(folder)


def fetched_folder(version: str, on_fetch: Callable[[str], None] = lambda message: None) -> Path:
    """The folder that holds the release, fetched once however many builds ask at the same time."""
    folder = cache_folder() / "triton" / f"{version}-{sysconfig.get_config_var('SOABI')}"
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                on_fetch(f"Fetching Triton {version} into {folder}.")
                _fetch(version, folder)
    except OSError as error:
        raise DrydockError(
            f"cannot fetch Triton into {folder}: {error.strerror}. Set DRYDOCK_CACHE_DIR to another folder."
        ) from None
    return folder


def find_toolchain(wanted: str | None, targets: tuple[Target, ...], on_fetch: Callable[[str], None]) -> Toolchain:
    installed = _installed_version()
    version = installed if wanted is None else full_version(wanted)
    if version is None:
        raise DrydockError("Triton is not installed. Install it, or pass --triton RELEASE to have one fetched.")
    release = Release(version)
    release.check_supported()
    for target in targets:  # before a long download
        release.check_target(target.name)
    return Toolchain(release, None if version == installed else fetched_folder(version, on_fetch))


def _lld_candidates() -> Iterator[str]:
    yield from filter(None, (shutil.which("/opt/rocm/llvm/bin/ld.lld"), shutil.which("ld.lld")))
    for folder in os.get_exec_path():
        yield from map(str, sorted(Path(folder).glob("ld.lld-[0-9]*"), reverse=True))


def _lld_version(path: str) -> int:
    try:
        found = re.search(
            r"LLD (\d+)", subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
        )
    except OSError:
        return 0
    return int(found[1]) if found else 0


def _find_lld(release: Release, oldest: int) -> str:
    if chosen := os.environ.get("TRITON_HIP_LLD_PATH"):
        if not shutil.which(chosen):
            raise DrydockError(
                f"TRITON_HIP_LLD_PATH is {chosen}, which cannot be run. Point it at ld.lld, or unset it."
            )
        return chosen
    for candidate in _lld_candidates():
        if _lld_version(candidate) >= oldest:
            return candidate
    raise DrydockError(
        f"Triton {release.version} links AMD code with ld.lld {oldest} or later, and none was found. Install it "
        "(`apt install lld-19`), set TRITON_HIP_LLD_PATH, or pass --triton 3.5.1 or later, which need none."
    )
