import itertools
import re
from dataclasses import replace
from pathlib import Path

import pytest
import triton
from support import forked, harness
from support.views import AMD, GENERAL, each_variant, kernel_in, rewritten

from drydock.schema.target import TARGETS
from drydock.views.inspect.instructions import instructions_of
from drydock.views.inspect.occupancy import occupancy_of

pytestmark = pytest.mark.lengthy

CALCULATOR = """
#include <cstdio>
#include "cuda_occupancy.h"
int main(int, char **arguments) {
  FILE *cases = fopen(arguments[1], "r");
  cudaOccDeviceProp device; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult result;
  int threads; size_t shared;
  while (fscanf(cases, "%d %d %d %zu %d %d %zu", &device.computeMajor, &device.computeMinor,
                &device.maxThreadsPerMultiprocessor, &device.sharedMemPerMultiprocessor,
                &kernel.numRegs, &threads, &shared) == 7) {
    device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32; device.numSms = 1; device.sharedMemPerBlock = 49152;
    device.reservedSharedMemPerBlock = device.computeMajor < 8 ? 0 : 1024;
    device.sharedMemPerBlockOptin = kernel.maxDynamicSharedSizeBytes =
        device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared)) return 1;
    printf("%d\\n", result.activeBlocksPerMultiprocessor);
  }
}
"""


UNKNOWN_TO_CALCULATOR = ("sm_103", "sm_107", "sm_110", "sm_121")  # Triton 3.6 has the one of CUDA 12.8


def sized(variant, target, registers, threads, shared):
    contract = replace(variant.contract, threads=threads, shared=shared, static_shared=0)
    return replace(variant, target=target, registers=registers, contract=contract)


def facts_of(bundle, name):
    return next(kernel for kernel in forked.inspect(bundle)["kernels"] if kernel["name"] == name)["variants"]


@pytest.mark.cxx
def test_occupancy_agrees_with_nvidias_calculator(bundle, tmp_path):
    targets = [one for one in TARGETS.values() if one.backend == "cuda" and one.name not in UNKNOWN_TO_CALCULATOR]
    sizes = (0, 100, 7000, 32768, 49152, 101376, 101377, 232448)
    cases = list(itertools.product(targets, (10, 33, 65, 130, 168, 255), (32, 64, 128, 384, 1024), sizes))
    rows = (
        (*target.capability, target.threads_per_multiprocessor, target.shared_per_multiprocessor, *rest)
        for target, *rest in cases
    )
    (tmp_path / "cases").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    include = Path(triton.__file__).parent / "backends/nvidia/include"
    harness.run(["c++", f"-I{include}", harness.write(tmp_path / "main.cc", CALCULATOR), "-o", tmp_path / "calculator"])
    expected = list(map(int, harness.run([tmp_path / "calculator", tmp_path / "cases"]).stdout.split()))
    variant = kernel_in(bundle, "triple").variants[0]
    assert [occupancy_of(sized(variant, target.name, *rest)).blocks for target, *rest in cases] == expected


def test_amd_occupancy_agrees_with_llvm(bundle):
    """LLVM gives waves for a SIMD, and does not know of dynamic shared memory."""
    for variant in kernel_in(bundle, "matmul").variants[AMD:]:
        waves = int(re.search(rb"; Occupancy: (\d+)", variant.stages["amdgcn"])[1])
        assert waves < 8
        assert occupancy_of(sized(variant, "gfx942", variant.registers, 256, 0)).fraction == waves / 8
    assert occupancy_of(sized(variant, "gfx1100", 100, 128, 0)).fraction == 12 / 16
    assert occupancy_of(sized(variant, "gfx942", 32, 256, 20_000)).blocks == 3
    assert occupancy_of(sized(variant, "gfx950", 32, 256, 40_000)).blocks == 4


def test_widths_follow_the_hints_and_instructions_the_target(bundle, features):
    triple, matmul = facts_of(bundle, "triple"), facts_of(bundle, "matmul")
    assert [(one["widest_load_bits"], one["widest_store_bits"]) for one in triple] == [
        (128, 128),
        (32, 32),
        (32, 32),
    ] * 2
    assert triple[0]["matrix_instructions"] == triple[0]["tma_instructions"] == {}
    assert (matmul[0]["widest_load_bits"], matmul[GENERAL]["widest_load_bits"]) == (128, 16)  # cp.async, then ld
    assert matmul[0]["matrix_instructions"] == {"wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16": 4}
    assert list(matmul[AMD]["matrix_instructions"]) == ["v_mfma_f32_32x32x8_f16"]
    (tiles,) = facts_of(features, "tiles")
    assert list(tiles["matrix_instructions"]) == ["tcgen05.mma.cta_group::1.kind::f16"]
    assert sum(tiles["tma_instructions"].values()) == 3


@pytest.mark.parametrize(
    ("stage", "text", "expected"),
    [
        ("ptx", "\n@%p ld.volatile.global.v2.u16 {%a, %b}, [%c];\nst.global.v8.f32 [%c], {};", (32, 256, 0)),
        ("ptx", "\n// ld.global.v4.b32\nld.shared.v4.b32 %a;\ntcgen05.st.sync.x32.b32;\nld.param.b64;", (0, 0, 0)),
        (
            "ptx",
            "\nmma.sync.aligned.m16n8k16.f32;\nwgmma.fence.sync;\ncp.async.ca.shared.global [a], [b], 0x8, 0;",
            (64, 0, 1),
        ),
        ("amdgcn", "\n\tglobal_load_d16_u8 v0\n\tglobal_store_b96 v0\n\tv_wmma_f32_16x16x16_f16 v0", (8, 96, 1)),
        ("amdgcn", "\n\tscratch_load_dwordx4 v0\n\t; global_load_dword v0\n\tglobal_store_short_d16_hi v0", (0, 16, 0)),
    ],
)
def test_spellings(bundle, stage, text, expected):
    variant = kernel_in(bundle, "triple").variants[0 if stage == "ptx" else AMD]
    found = instructions_of(replace(variant, stages={stage: text.encode()}))
    assert (found.widest_load, found.widest_store, sum(found.matrix.values())) == expected


def test_a_stripped_bundle_says_what_it_cannot_know(bundle, stripped):
    for whole, bare in zip(facts_of(bundle, "matmul"), facts_of(stripped, "matmul"), strict=True):
        assert bare["occupancy"] == whole["occupancy"] > 0
        assert bare["widest_load_bits"] is bare["matrix_instructions"] is bare["tma_instructions"] is None
    assert re.search(r"% +(unknown +){3}unknown\b", forked.drydock("inspect", stripped).stdout)


def test_warnings(bundle, tmp_path):
    assert forked.drydock("inspect", bundle).stderr == ""
    worse = each_variant(
        lambda one: replace(sized(one, one.target, 32, 256, 100_000), spill_bytes=24 * (one.tier == "general"))
    )
    warnings = forked.drydock("inspect", rewritten(bundle, tmp_path / "b.dock", worse)).stderr
    assert "triple, variants 2, 5: spills 24 bytes" in warnings
    assert "triple, variants 3, 4, 5: cannot run on gfx942: it needs 100000 bytes of shared memory" in warnings
    assert "cannot run on sm_90" not in warnings


def test_inspect_is_light(bundle, tmp_path):
    def many(kernel):
        return replace(kernel, variants=kernel.variants[:1] * 2000) if kernel.name == "triple" else None

    code = """
        import sys, time
        from drydock.cli import app
        for arguments in (["--help"], ["inspect", sys.argv[1]]):
            app(arguments, standalone_mode=False)
        assert not {"torch", "triton"} & sys.modules.keys()
        assert time.process_time() < 5, time.process_time()
    """
    assert "\n1999 sm_90" in harness.python(code, rewritten(bundle, tmp_path / "b.dock", many)).stdout
