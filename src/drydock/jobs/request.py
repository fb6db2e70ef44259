"""The options of a build, and the messages between the builder and a capture process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drydock.capture.main_module import Module, Program
from drydock.jobs.inputs.misses import Miss
from drydock.schema.function import Function
from drydock.schema.kernel import Kernel
from drydock.schema.target import Target


@dataclass(frozen=True)
class BuildOptions:
    """Each field is the keyword of `drydock.build` with the same name, which `drydock build --help` describes."""

    script: Path  # with `module`, its `local_path`, which need not exist
    module: str | None = None
    targets: Sequence[str] = ()
    triton: str | None = None
    jobs: int | None = None
    args: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # Triton's compile options
    exact_only: bool = False
    configs: str = "first"
    data: bool = True
    vary: Sequence[str] = ()
    misses: Sequence[Path] = ()
    on_gpu: bool = False
    kernel: str | None = None
    signatures: Sequence[str] = ()
    trust_release: bool = False
    timeout: float | None = None
    budget: int | None = None
    cache: bool = True
    scheduler: str | None = None
    keep_partial: bool = False

    @property
    def program(self) -> Program:
        return Module(self.module) if self.module else self.script

    @property
    def all_configs(self) -> bool:
        return self.configs == "all"


@dataclass(frozen=True)
class CaptureRequest:
    """One run of the script, for one target."""

    options: BuildOptions
    device: Target
    folder: Path  # private, and removed afterwards
    misses: tuple[Miss, ...] = ()  # the contents of the logs that the options name
    gpu: str | None = None  # with --on-gpu, the name of the GPU

    @property
    def target(self) -> str:
        """The architecture."""
        return self.device.name


@dataclass(frozen=True)
class Progress:
    finished: int
    started: int
    phase: str = ""  # a long one that has begun, other than compiling


@dataclass(frozen=True)
class Captured:
    kernels: tuple[Kernel, ...]
    warnings: tuple[str, ...]
    waived_checks: tuple[str, ...]
    imported_files: tuple[Path, ...]
    functions: tuple[Function, ...] = ()
    outcomes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as in `Contents`
    seen: frozenset[tuple[str, str]] = frozenset()  # the kind and name of each thing that an option may name
