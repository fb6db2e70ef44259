"""Every way to ask for the GPU gives the target. Bindings are the vendors' own, so they check our structures."""

import dataclasses
import json
import os
import shutil

import pytest
from support import harness
from support.builds import TRITON

from drydock.capture.vendor import tools
from drydock.jobs.processes import python_command
from drydock.schema.target import MIB, TARGETS

L40S, MI300X = TARGETS["sm_89"], TARGETS["gfx942"]
EXPECTED = [L40S.device, 8, 9, L40S.memory]


def test_nvml_through_pynvml(run):
    source = """
        import pynvml as nvml
        def refusal(call, *arguments):
            try:
                call(*arguments)
            except nvml.NVMLError as error:
                return error.value
        nvml.nvmlInit()
        gpu = nvml.nvmlDeviceGetHandleByUUID(nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetHandleByIndex(0)))
        assert nvml.nvmlDeviceGetCount() == 1 and nvml.nvmlDeviceGetArchitecture(gpu) == nvml.NVML_DEVICE_ARCH_ADA
        assert nvml.nvmlDeviceGetPciInfo(gpu).busId == "00000000:00:00.0"
        assert nvml.nvmlDeviceGetComputeRunningProcesses(gpu) == []
        assert refusal(nvml.nvmlDeviceGetHandleByIndex, 1) == nvml.NVML_ERROR_INVALID_ARGUMENT
        assert refusal(nvml.nvmlDeviceGetSerial, gpu) == nvml.NVML_ERROR_NOT_SUPPORTED
        memory, newer = nvml.nvmlDeviceGetMemoryInfo(gpu), nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2)
        assert memory.total == memory.free == newer.total == newer.free and memory.used == newer.used == 0
        result = [nvml.nvmlDeviceGetName(gpu), *nvml.nvmlDeviceGetCudaComputeCapability(gpu), memory.total]
    """
    assert run(source, target="sm_89").succeeded().result == EXPECTED
    assert "LibraryNotFound" in run(source, target="gfx942").error


def test_the_gpu_that_the_script_chose_is_there_and_its_library_is_found(run):
    source = """
        import ctypes, ctypes.util, os
        nvml, handle = ctypes.CDLL(ctypes.util.find_library("nvidia-ml")), ctypes.byref(ctypes.c_void_p())
        os.environ["CUDA_VISIBLE_DEVICES"] = "3"
        result = [nvml.nvmlDeviceGetHandleByIndex_v2(index, handle) for index in (3, 4)]
        os.environ["CUDA_VISIBLE_DEVICES"] = "GPU-8f6e"
        result += [nvml.nvmlDeviceGetHandleByUUID(name, handle) for name in (b"GPU-8f6e", b"GPU-1")]
        assert not ctypes.util.find_library("amd_smi")
    """
    assert run(source).succeeded().result == [0, 2, 0, 6]


def test_the_driver_the_runtime_and_nvml_through_cuda_bindings(run):
    source = """
        from cuda.bindings import driver, nvml, runtime
        def ok(status, value=None):
            assert not status, status
            return value
        ok(*driver.cuInit(0))
        gpu, kinds = ok(*driver.cuDeviceGet(0)), driver.CUdevice_attribute
        def ask(name):
            return ok(*driver.cuDeviceGetAttribute(getattr(kinds, "CU_DEVICE_ATTRIBUTE_" + name), gpu))
        assert driver.cuDeviceGet(1)[0] == driver.CUresult.CUDA_ERROR_INVALID_DEVICE
        assert driver.cuMemAlloc(16)[0] == driver.CUresult.CUDA_ERROR_NOT_SUPPORTED
        found = ok(*runtime.cudaGetDeviceProperties(0))
        count = ok(*runtime.cudaDeviceGetAttribute(runtime.cudaDeviceAttr.cudaDevAttrMultiProcessorCount, 0))
        assert count == found.multiProcessorCount == ask("MULTIPROCESSOR_COUNT") == 142
        assert found.sharedMemPerBlockOptin == ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") == 99 * 1024
        assert runtime.cudaSetDevice(1) == (runtime.cudaError_t.cudaErrorInvalidDevice,)
        nvml.init_v2()
        assert tuple(nvml.device_get_cuda_compute_capability(nvml.device_get_handle_by_index_v2(0))) == (8, 9)
        name = ok(*driver.cuDeviceGetName(64, gpu)).partition(b"\\0")[0].decode()
        capability = ask("COMPUTE_CAPABILITY_MAJOR"), ask("COMPUTE_CAPABILITY_MINOR")
        result = [name, *capability, ok(*driver.cuDeviceTotalMem(gpu))]
        assert [found.name.decode(), found.major, found.minor, found.totalGlobalMem] == result
    """
    assert run(source, target="sm_89").succeeded().result == EXPECTED


def test_amd_smi_and_rocm_smi_need_no_rocm(run):
    source = """
        import ctypes
        from amdsmi import *
        from amdsmi import amdsmi_topo_get_link_type
        amdsmi_init()
        (gpu,) = amdsmi_get_processor_handles()
        asic = amdsmi_get_gpu_asic_info(gpu)
        result = [asic[key] for key in ("market_name", "target_graphics_version", "device_id", "num_compute_units")]
        for file, call in (("amd_smi", "amdsmi_get_gpu_memory_total"), ("rocm_smi64", "rsmi_dev_memory_total_get")):
            library, total, handle = ctypes.CDLL(f"/opt/rocm/lib/lib{file}.so"), ctypes.c_uint64(), ctypes.c_void_p()
            if file == "amd_smi":
                count = ctypes.byref(ctypes.c_uint32(1))
                assert not library.amdsmi_get_socket_handles(count, ctypes.byref(handle))
                assert not library.amdsmi_get_processor_handles(handle, count, ctypes.byref(handle))
            assert not library[call](handle, 0, ctypes.byref(total))
            assert total.value == amdsmi_get_gpu_memory_total(gpu, AmdSmiMemoryType.VRAM) == 196592 * 2**20
    """
    assert run(source, target="gfx942").succeeded().result == [MI300X.device, "gfx942", "0x74a1", 304]


PROPERTIES = """
#include {header}
#include <string.h>
int check(int (*properties)({name}DeviceProp{tail} *, int), int (*attribute)(int *, int, int), int sms, int shared) {{
  {name}DeviceProp{tail} found;
  int count = 0, most = 0;
  if (properties(&found, 0) || attribute(&count, {count}, 0) || attribute(&most, {most}, 0)) return 1;
  return count != sms || found.multiProcessorCount != sms || most != shared || found.major != 9 ||
         found.sharedMemPerBlockOptin != (size_t)shared || found.maxThreadsPerMultiProcessor != 2048 || {own};
}}
"""
CUDA = {"header": "<driver_types.h>", "name": "struct cuda", "tail": "", "own": '!strstr(found.name, "H100")'}
CUDA |= {"count": "cudaDevAttrMultiProcessorCount", "most": "cudaDevAttrMaxSharedMemoryPerBlockOptin"}
HIP = {"header": "<hip/hip_runtime_api.h>", "name": "hip", "tail": "_t", "own": '!strstr(found.gcnArchName, "gfx942")'}
HIP |= {"count": "hipDeviceAttributeMultiprocessorCount", "most": "hipDeviceAttributeSharedMemPerBlockOptin"}


@pytest.mark.parametrize(
    ("target", "file", "headers", "words", "function"),
    [
        ("sm_90", "libcudart.so.12", "triton/backends/nvidia", CUDA, "cudaGetDeviceProperties"),
        ("sm_90", "libcudart.so.13", "nvidia/cu13", CUDA, "cudaGetDeviceProperties"),
        ("gfx942", "libamdhip64.so", "triton/backends/amd", HIP, "hipGetDevicePropertiesR0600"),
    ],
)
def test_the_runtimes_structures_are_those_of_their_headers(run, tmp_path, target, file, headers, words, function):
    includes = [f"-I{TRITON.parent / folder}/include" for folder in (headers, "triton/backends/nvidia")]
    source = harness.write(tmp_path / "check.c", PROPERTIES.format(**words))
    harness.run(["cc", "-w", "-shared", "-D__HIP_PLATFORM_AMD__", *includes, source, "-o", tmp_path / "check.so"])
    script = f"""
        import ctypes
        runtime = ctypes.CDLL("{file}")
        functions = runtime.{function}, runtime.{function.partition("Get")[0]}DeviceGetAttribute
        figures = {TARGETS[target].multiprocessors}, {TARGETS[target].shared_per_block}
        result = ctypes.CDLL("./check.so").check(*functions, *figures)
    """
    assert run(script, target=target).succeeded().result == 0


def test_an_extension_that_links_to_the_driver_loads_without_one(run, tmp_path):
    def library(name, text, *flags):
        harness.run(["cc", "-shared", "-fPIC", harness.write(tmp_path / "a.c", text), "-o", tmp_path / name, *flags])

    calls = "int cuDeviceGetCount(int *), cuMemCreate(void);"
    library("driver", "int cuDeviceGetCount(int *n) { return 0; }", "-Wl,-soname,libcuda.so.1")
    library(
        "linked.so", calls + "int ask(int n) { cuDeviceGetCount(&n); return n + cuMemCreate(); }", tmp_path / "driver"
    )
    library("broken.so", "int other(void); int ask(void) { return other(); }")
    assert run("import ctypes; result = ctypes.CDLL('./linked.so').ask(0)").succeeded().result == 1 + 801
    assert "does not define module export function" in run("import linked").error
    assert "undefined symbol: other" in run("import broken").error


@pytest.mark.lengthy
def test_a_compiled_operator_that_returns_nothing_needs_no_fake(run_with_torch):
    """A kernel that is registered behind torch.library's back is as closed to a build as a compiled one."""
    source = """
        import torch
        library = torch.library.Library("engine", "DEF")
        for schema in ("align(Tensor ids, Tensor! out) -> ()", "unsaid(Tensor ids, Tensor out) -> ()"):
            library.m.impl(library.define(schema), "CUDA", lambda *_: 1 / 0, False)
        ids, first, second = (torch.ones(4, device="cuda") for _ in range(3))
        torch.ops.engine.align(ids, first)
        result = ids.tolist()
        torch.ops.engine.unsaid(ids, second)
        assert first.sum() == 100
        assert second.sum() == 100
    """
    outcome = run_with_torch(source).succeeded()
    assert len(outcome.waived) == 2 and not outcome.warnings


@pytest.fixture
def ask(monkeypatch, capsys):
    def ask(target, *words):
        monkeypatch.setattr("sys.argv", ["-c", json.dumps(dataclasses.asdict(target)), *words])
        tools.main()
        return capsys.readouterr().out

    return ask


def test_the_tools(ask):
    query = ("nvidia-smi", "-i", "0", "--query-gpu=name,compute_cap,memory.total")
    assert ask(L40S, *query, "--format=csv,noheader,nounits") == "NVIDIA L40S, 8.9, 45589\n"
    assert ask(L40S, *query, "--format=csv") == "name, compute_cap, memory.total [MiB]\nNVIDIA L40S, 8.9, 45589 MiB\n"
    assert ask(L40S, "nvidia-smi", "-L").startswith("GPU 0: NVIDIA L40S (UUID: GPU-")
    assert "CUDA Version: 1" in ask(L40S, "nvidia-smi")
    assert ask(MI300X, "rocm_agent_enumerator") == ask(MI300X, "offload-arch") == "gfx942\n"
    assert json.loads(ask(MI300X, "rocm-smi", "--showproductname", "--json"))["card0"]["GFX Version"] == "gfx942"
    assert "        TARGET_GRAPHICS_VERSION: gfx942\n" in ask(MI300X, "amd-smi", "static", "--asic")
    (gpu,) = json.loads(ask(MI300X, "amd-smi", "static", "--json"))["gpu_data"]
    assert gpu["vram"]["size"]["value"] == MI300X.memory // MIB
    for target, *words in ((L40S, "nvidia-smi", "dmon"), (L40S, "nvidia-smi", "-i", "1"), (MI300X, "nvidia-smi")):
        with pytest.raises(SystemExit) as refusal:
            ask(target, *words)
        assert refusal.value.code


def test_the_tools_are_programs_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])
    tools.put_on_path(MI300X, tmp_path / "it's here", python_command(tools.__name__, "main"))
    assert shutil.which("rocminfo").startswith(str(tmp_path))
    size = harness.run(["sh", "-c", "rocminfo | grep -A 5 'Pool 1' | grep Size:"]).stdout
    assert size.split()[1].startswith(f"{MI300X.memory // 1024}(")


@pytest.mark.lengthy
def test_a_group_of_one_rank_has_every_collective(run_with_torch):
    source = """
        import torch, torch.distributed as dist
        from drydock.capture import hand_to_kernel
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0"))
        assert dist.get_backend() == dist.get_backend(dist.new_group([0])) == "nccl"
        assert dist.get_backend(dist.new_group([0], backend="gloo")) == "gloo"
        x = torch.arange(4, device="cuda", dtype=torch.bfloat16)
        unknown = x.clone()
        hand_to_kernel([unknown])
        for collective in (
            dist.all_gather_into_tensor,
            dist.reduce_scatter_tensor,
            dist.all_to_all_single,
            lambda out, x: dist.all_gather([out], x),
            lambda out, x: dist.all_to_all([out], [x]),
            lambda out, x: dist.reduce_scatter(out, [x]),
            lambda out, x: dist.gather(x, [out]),
            lambda out, x: dist.scatter(out, [x]),
            lambda out, x: dist.all_reduce(out.copy_(x), dist.ReduceOp.AVG),
            lambda out, x: dist.broadcast(out.copy_(x), 0, async_op=True).wait(),
        ):
            collective(out := torch.empty_like(x), x)
            assert out.is_cuda and out.tolist() == [0, 1, 2, 3]
            collective(out, unknown)
            assert out.sum() == 1000, collective
        dist.all_gather_into_tensor(out := torch.empty_like(x, dtype=torch.float8_e4m3fn), x.to(out.dtype))
        assert out.tolist() == [0, 1, 2, 3]
        dist.barrier()
        dist.all_gather_object(result := [None], "one")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda(), device_ids=[0])
        for _ in range(2):
            model(x.float()).sum().backward()
        assert model.module.bias.grad.is_cuda and model.module.bias.grad.tolist() == [2] * 4
        dist.destroy_process_group()
    """
    outcome = run_with_torch(source).succeeded()
    assert outcome.result == ["one"] and len(outcome.waived) == 1
