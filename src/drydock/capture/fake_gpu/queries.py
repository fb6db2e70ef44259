"""Answers torch's questions about the device and its memory from the target.

Most fakes replace functions of `torch._C`, so torch's own Python on top of them keeps checking arguments.
"""

from types import SimpleNamespace
from typing import Any

import torch

from drydock.capture.fake_gpu.patching import GPU, add, do_nothing, names_gpu, native, replace, returning
from drydock.capture.multiprocessors import note_count_read
from drydock.capture.storage import gpu_memory
from drydock.capture.vendor.device import CLOCK_KHZ, MEMORY_BUS_WIDTH, UUID, free_memory, reserved
from drydock.schema.target import Target

# These versions are reported if the installed torch was built for the other vendor, or for none.
_CUDA_VERSION = torch.version.cuda or "12.8"
_HIP_VERSION = torch.version.hip or "7.0.0"

_WITHOUT_EFFECT = """
    _cuda_init _cuda_synchronize _cuda_sleep _cuda_ipc_collect _cuda_emptyCache _host_emptyCache _cuda_setMemoryFraction
    _cuda_resetAccumulatedMemoryStats _cuda_resetAccumulatedHostMemoryStats _cuda_resetPeakHostMemoryStats
    _cuda_record_memory_history _cuda_record_memory_history_legacy _cuda_attach_out_of_memory_observer
    _cuda_set_sync_debug_mode _cuda_clearCublasWorkspaces _cuda_cudaCachingAllocator_enable
    _accelerator_synchronizeDevice _accelerator_emptyCache _accelerator_emptyHostCache
    _accelerator_resetAccumulatedStats
"""


def install(target: Target) -> None:
    is_amd = target.backend == "hip"
    replace(torch.version, cuda=None if is_amd else _CUDA_VERSION, hip=_HIP_VERSION if is_amd else None)
    _describe_device(target)
    _describe_memory(target)
    replace(native, **dict.fromkeys(_WITHOUT_EFFECT.split(), do_nothing))


class _Properties(SimpleNamespace):
    @property
    def multi_processor_count(self) -> Any:
        note_count_read()
        return vars(self)["multi_processor_count"]


def _properties(target: Target) -> SimpleNamespace:
    return _Properties(
        name=target.device,
        major=target.capability[0],
        minor=target.capability[1],
        gcnArchName=target.gcn_arch_name,
        multi_processor_count=target.multiprocessors,
        warp_size=target.warp_size,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=target.threads_per_multiprocessor,
        regs_per_multiprocessor=target.registers_per_multiprocessor,
        shared_memory_per_block=target.shared_per_block if target.backend == "hip" else 48 * 1024,
        shared_memory_per_block_optin=target.shared_per_block,
        shared_memory_per_multiprocessor=target.shared_per_multiprocessor,
        total_memory=target.memory,
        L2_cache_size=target.l2_cache,
        is_integrated=int(target.is_integrated),
        is_multi_gpu_board=0,
        uuid=UUID,
        **dict.fromkeys(("pci_bus_id", "pci_device_id", "pci_domain_id"), 0),
        **dict.fromkeys(("clock_rate", "memory_clock_rate"), CLOCK_KHZ),
        memory_bus_width=MEMORY_BUS_WIDTH,
    )


def _select_device(index: int) -> int:
    return 0 if index >= 0 and names_gpu(index) else -1


def _describe_device(target: Target) -> None:
    replace(
        native,
        _has_cuda=True,
        _cuda_getDeviceCount=returning(1),
        _cuda_getDevice=returning(0),
        _cuda_setDevice=_select_device,
        _cuda_getArchFlags=returning(target.name),
        _cuda_hasPrimaryContext=returning(True),
        _cuda_canDeviceAccessPeer=returning(False),
        _cuda_getCurrentBlasHandle=returning(0),
        _cuda_get_sync_debug_mode=returning(0),
        _get_accelerator=returning(torch.device("cuda")),
        _accelerator_deviceCount=returning(1),
        _accelerator_getAccelerator=returning(torch.device("cuda")),
        _accelerator_getDeviceIndex=returning(GPU.index),
        _accelerator_setDeviceIndex=_select_device,
        _accelerator_exchangeDevice=_select_device,
        _accelerator_maybeExchangeDevice=_select_device,
    )
    # torch defines this function only when it initialises CUDA.
    add(torch.cuda, _get_device_properties=returning(_properties(target)))
    replace(
        torch.cuda,
        _initialized=True,
        _cached_device_count=1,
        _device_count_nvml=returning(1),
        _device_count_amdsmi=returning(1),
        _exchange_device=_select_device,
        _maybe_exchange_device=_select_device,
        clock_rate=returning(CLOCK_KHZ // 1000),
        device_memory_used=lambda device=None: gpu_memory.current,
        **dict.fromkeys(("utilization", "memory_usage", "temperature", "power_draw"), returning(0)),
    )


def _memory_statistics(_device: object = None) -> dict[str, Any]:
    def counter(current: int = 0, peak: int = 0) -> dict[str, int]:
        return {"current": current, "peak": peak, "allocated": peak, "freed": peak - current}

    def pools(current: int = 0, peak: int = 0) -> dict[str, object]:
        return {"all": counter(current, peak), "large_pool": counter(current, peak), "small_pool": counter()}

    used = pools(gpu_memory.current, gpu_memory.peak)
    return {
        **dict.fromkeys(("allocated_bytes", "active_bytes", "requested_bytes"), used),
        "reserved_bytes": pools(reserved(gpu_memory.peak), reserved(gpu_memory.peak)),
        **dict.fromkeys(("allocation", "segment", "active", "inactive_split", "inactive_split_bytes"), pools()),
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), counter()),
        **dict.fromkeys(("num_alloc_retries", "num_ooms", "num_device_alloc", "num_device_free"), 0),
        "max_split_size": -1,
    }


def _describe_memory(target: Target) -> None:
    def reset_peak(_device: object = None) -> None:
        gpu_memory.peak = gpu_memory.current

    def free_and_total(_device: object = None) -> tuple[int, int]:
        return free_memory(target), target.memory

    replace(
        native,
        _cuda_memoryStats=_memory_statistics,
        _cuda_hostMemoryStats=returning({}),
        _cuda_resetPeakMemoryStats=reset_peak,
        _cuda_memorySnapshot=returning({"segments": [], "device_traces": []}),
        _cuda_getMemoryFraction=returning(1.0),
        _cuda_getAllocatorBackend=returning("native"),
        _accelerator_isAllocatorInitialized=returning(True),
        _accelerator_getDeviceStats=_memory_statistics,
        _accelerator_resetPeakStats=reset_peak,
        _accelerator_getMemoryInfo=free_and_total,
    )
    runtime = SimpleNamespace(
        cudaError=SimpleNamespace(success=0),
        cudaMemGetInfo=free_and_total,
        **dict.fromkeys(
            ("cudaProfilerStart", "cudaProfilerStop", "cudaHostRegister", "cudaHostUnregister"), returning(0)
        ),
    )
    replace(torch.cuda, _cudart=runtime)
