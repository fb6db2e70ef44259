"""The data that a job's front end and back end exchange. All of it can be pickled, and none of it needs Triton."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from drydock.compiler.releases import Release

_COMPILER_VARIABLES = (
    *("TRITON_", "MLIR_", "LLVM_", "AMDGCN_", "NVPTX_", "PTXAS_", "PTX_", "OPTIMIZE_EPILOGUE", "STORE_TMEM_"),
    *("DISABLE_FAST_REDUCTION", "DISABLE_LLVM_OPT", "DISABLE_MMA_V", "DISABLE_PTXAS_OPT", "ALLOW_LHS_TMEM_"),
    *("ENABLE_MMA_V3", "ENABLE_TMA", "ENABLE_LHS_TO_TMEM", "USE_IR_LOC", "USE_TTGIR_LOC"),
)
LATE_SHORT_POINTERS = ((3, 2), (3, 3))  # the releases that choose their data layout only in the ptx stage
_FOLDER_VARIABLES = ("TRITON_CACHE_DIR", "TRITON_HOME", "TRITON_DUMP_DIR", "TRITON_OVERRIDE_DIR")

Ones = frozenset[tuple[int, ...]]  # some integer arguments, by their paths, that are all 1


def is_compiler_variable(name: str) -> bool:
    return name.startswith(_COMPILER_VARIABLES) and name not in _FOLDER_VARIABLES


def compiler_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(filter(is_compiler_variable, os.environ))}


@dataclass(frozen=True)
class Job:
    """All that the back end needs. An option names a file as "triton:PATH" within Triton, or "job:NAME" in `files`."""

    target: str
    text: str
    options: Mapping[str, Any]
    is_gluon: bool = False
    after_stage: str = "source"  # the stage that `text` holds; the stages after it are run
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    dump_passes: bool = False  # fills `Compiled.pass_dumps`
    as_first: bool = False  # compiled as a process's first kernel is: see `was_first`

    @cached_property
    def key(self) -> str:
        mappings = [sorted(mapping.items()) for mapping in (self.options, self.environment, self.files)]
        switches = (self.is_gluon, self.after_stage, self.dump_passes, self.as_first)
        return hashlib.sha256(repr((self.target, self.text, switches, mappings)).encode()).hexdigest()


def was_first(releases: Iterable[str], llir: str) -> bool:
    """Whether this was a process's first kernel. 3.2 and 3.3 give that one another data layout, and so other code."""
    has_quirk = any(Release(version).number in LATE_SHORT_POINTERS for version in releases)
    layout = re.search(r'^target datalayout = "(.*)"', llir, re.MULTILINE)
    return has_quirk and layout is not None and "nvvm" in llir and "p3:32" not in layout[1]


@dataclass(frozen=True)
class Parsed:
    """The front end's result. `paths` maps each source's name in the IR to where it really is."""

    job: Job
    paths: Mapping[str, str]
    sources: Mapping[str, bytes]
    compiled: "Compiled | None" = None  # if the back end has run too
    doubts: frozenset[Ones] = frozenset()  # for a call with one of these, the JIT may compile something else


@dataclass(frozen=True)
class Compiled:
    metadata: Mapping[str, Any]
    stages: Mapping[str, str]
    binary: bytes
    # For each stage, in order, the IR that MLIR printed before each pass.
    pass_dumps: Mapping[str, str] = field(default_factory=dict)


class Fault(Enum):
    ERROR = "error"
    UNFIT = "unfit"  # what Triton's autotuner skips a config for: a static assert, ptxas, too little shared memory
    CRASH = "crash"
    DISK = "disk"  # the temporary folder is full, so a build that went on would lack variants by chance
    UNSOUND = "unsound"  # the binary assumes what no guard can check; a variant with fewer hints serves instead
    CONTRACT = "contract"  # the kernel compiled, but cannot be launched safely


@dataclass(frozen=True)
class Failure:
    """`located` says whether the message already begins `file:line:column: error:`."""

    fault: Fault
    message: str
    located: bool = False
    recurs: bool = False  # the job itself is at fault, and would fail in the same way on any machine
    raised: Mapping[str, Any] | None = None  # what the JIT would raise, as `outcomes.errors` describes it
    compiled: Compiled | None = None  # of a kernel that compiles and does not fit


Result = Compiled | Failure
