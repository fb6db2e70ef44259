"""The C runtime from C, under the sanitizers."""

import importlib.util
import os
import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
import recording
from support import harness
from support.harness import C_FLAGS, ROOT, RUNTIME
from support.samples import small_contents, small_kernel

from drydock.bundle import write_bundle
from drydock.bundle.writer import encode_bundle, file_parts
from drydock.schema.kernel import Contents

HERE = Path(__file__).parent
MEMORY, THREADS = "address,undefined", "thread"


@pytest.fixture
def scenario(run_c, sampler):
    def run(name, sanitize=MEMORY):
        log = run_c("api", name, sampler, sanitize=sanitize)
        return [record for record in log if isinstance(record, recording.Launch)]

    return run


@pytest.mark.parametrize("name", ["misuse", "describing"])
@pytest.mark.sanitizer
def test_what_launches_nothing(scenario, name):
    assert scenario(name) == []


@pytest.mark.sanitizer
def test_a_bundle_in_memory_launches_with_options_on_a_stream(scenario):
    (launch,) = scenario("from_memory")
    assert (launch.symbol, launch.grid, launch.block, launch.stream) == ("bump", (4, 3, 2), (64, 1, 1), 0x5000)


@pytest.mark.sanitizer
def test_the_contract_is_enough_for_another_launcher(scenario):
    theirs, ours = scenario("own_launcher")
    assert theirs == ours


@pytest.mark.sanitizer
def test_modules_are_kept_by_context_id(scenario):
    assert len({launch.context for launch in scenario("contexts")}) == 5


@pytest.mark.parametrize("sanitize", [MEMORY, THREADS])
@pytest.mark.sanitizer
def test_sixteen_threads_load_and_launch_together(scenario, sanitize):
    assert len(scenario("threads", sanitize)) == 3200


def test_a_warm_launch_or_call_takes_no_memory_and_no_lock(run_c, sampler, wrappers):
    counting = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=pthread_mutex_lock"
    run_c("warm_launch", sampler, wrappers, sanitize="", linking=[counting], logs=False)


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.sanitizer
def test_every_kernel_is_found_by_name_even_in_an_index_that_is_out_of_order(run_c, tmp_path, is_sorted):
    names = ["a", "a", "a0", "a_", "aa", "ab", "B", "é", "z", "z", "z", *(f"k{number}" for number in range(40))]
    kernels = [replace(small_kernel(), name=name, id=f"{number:02}") for number, name in enumerate(names)]
    parts = encode_bundle(Contents(tuple(kernels)), strip=True)
    index, blocks, binaries = map(bytes, parts[4:9:2])
    rows = [index[8 + 32 * number :][:32] for number in range(len(names))]
    index = index[:8] + b"".join(rows if is_sorted else rows[::-1]) + index[8 + 32 * len(names) :]
    sections = [(b"index", index, 1, zlib.crc32(index)), (b"kernels", blocks, 1, 0), (b"binaries", binaries, 1, 0)]
    (tmp_path / "many.dock").write_bytes(b"".join(file_parts(sections)))
    assert run_c("api", "finding", tmp_path / "many.dock") == []


@pytest.mark.sanitizer
def test_with_no_driver_a_launch_is_an_error(program, sampler):
    executable, _ = program(HERE / "programs/no_driver.c", MEMORY, with_driver=False)
    harness.run(["setarch", "-R", executable, sampler], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.sanitizer
def test_every_truncation_and_every_changed_byte(program, tmp_path):
    executable, _ = program(HERE / "programs/damaged.c", MEMORY, with_driver=False)
    write_bundle(tmp_path / "small.dock", small_contents())
    harness.run(["setarch", "-R", executable, tmp_path / "small.dock"])


def test_the_example_launches(program, sampler, tmp_path):
    executable, drivers = program(ROOT / "examples/add/launch.c", "")
    done = harness.run([executable, sampler], env=drivers.environment(log=tmp_path / "log"), status=1)
    assert done.stderr == "the result is wrong\n"  # the recording driver computes nothing
    assert recording.read_launches(tmp_path / "log")[0].parameters[3] == struct.pack("<i", 1001)


def test_our_declarations_agree_with_the_vendors_headers(drivers):
    dlpack = Path(importlib.util.find_spec("torch").origin).parent / "include/ATen/dlpack.h"
    flags = [f'-DDLPACK_HEADER="{dlpack}"', f"-I{RUNTIME}/src", f"-I{RUNTIME}/include", *drivers.include_flags]
    harness.run(["cc", *C_FLAGS, *flags, "-fsyntax-only", HERE / "programs/vendor_headers.c"])


@pytest.mark.cxx
def test_the_header_is_also_cpp():
    harness.run(
        [
            "c++",
            "-std=c++17",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            "-fsyntax-only",
            "-xc++",
            RUNTIME / "include/drydock.h",
        ]
    )


@pytest.mark.cmake
def test_the_library_exports_its_api_alone_needs_only_libc_and_never_prints_or_exits(tmp_path):
    harness.run(["cmake", "-S", RUNTIME, "-B", tmp_path, "-DDRYDOCK_WERROR=ON", "-DCMAKE_BUILD_TYPE=Release"])
    harness.run(["cmake", "--build", tmp_path])
    library = tmp_path / "libdrydock.so"

    def symbols(flag):
        return sorted(
            line.split()[-1].partition("@")[0] for line in harness.run(["nm", "-D", flag, library]).stdout.splitlines()
        )

    assert symbols("--defined-only") == (HERE / "exports.txt").read_text().split()
    assert not {"abort", "exit", "_exit", "printf", "fprintf", "puts", "perror", "__assert_fail"} & set(symbols("-u"))
    needed = re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", harness.run(["readelf", "-d", library]).stdout)
    assert "c" in needed and set(needed) <= {"c", "dl", "pthread", "ld"}
