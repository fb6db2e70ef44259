"""Builds the C targets, and runs them under libFuzzer."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import recording
from support import harness
from support.fuzz import checkpoints, seeds
from support.harness import C_FLAGS, RUNTIME

from drydock.bundle import write_bundle

HERE = Path(__file__).parent
SANITIZERS = "address,undefined"
FLAGS = [*C_FLAGS, f"-I{RUNTIME}/include", f"-I{RUNTIME}/src", "-pthread", "-fno-sanitize-recover=all"]


def sources_of(target: str) -> list[Path]:
    return [HERE / f"{name}.c" for name in (target, *(() if target == "checkpoint" else ("calls", "repair")))]


def environment(drivers: recording.Drivers) -> dict[str, str]:
    write_bundle(bundle := drivers.folder / "fuzzed.dock", seeds.plan_contents(), strip=True)
    # The leak check of older sanitizers may crash on the thread-local data of a library that was loaded late.
    ours = {"FUZZ_KERNELS": str(bundle), "ASAN_OPTIONS": "intercept_tls_get_addr=0"}
    return drivers.environment("sm_90") | ours


def fuzz(target: str, seconds: int, folder: Path, *, keep: bool) -> None:
    """A finding is left in `folder`, and ends the run."""
    drivers, program, corpus = recording.build(folder / "drivers"), folder / target, folder / f"{target}-corpus"
    sources = [*sources_of(target), RUNTIME / "src/drydock.c", drivers.folder / "libcuda.so.1"]
    harness.run(["clang", *FLAGS, f"-fsanitize=fuzzer,{SANITIZERS}", *drivers.include_flags, *sources, "-o", program])

    def run(arguments: Sequence[object]) -> None:
        limits = ["-timeout=5", "-malloc_limit_mb=64", "-max_len=16384", f"-artifact_prefix={folder}/{target}-"]
        command = ["setarch", "-R", program, *limits, *arguments]
        with harness.reserving_address_space():  # libFuzzer itself stops at 2 GiB of resident memory
            subprocess.run(list(map(str, command)), env=environment(drivers), check=True)

    sound = checkpoints.SEEDS if target == "checkpoint" else seeds.seeds_of(target)
    seeds.as_files([*sound, *seeds.kept_inputs(target)], corpus)
    run([f"-max_total_time={seconds}", "-print_final_stats=1", "-verbosity=0", corpus])
    if keep:
        least = folder / f"{target}-least"
        shutil.rmtree(least, ignore_errors=True)
        least.mkdir()
        run(["-merge=1", "-use_counters=0", least, corpus])
        seeds.keep_inputs(target, [path.read_bytes() for path in least.iterdir()])
