"""Theoretical occupancy: how many blocks of a variant one multiprocessor can hold at once."""

from dataclasses import dataclass

from drydock.bundle.binary.hsaco import scalar_registers
from drydock.schema.kernel import Variant
from drydock.schema.target import KIB, any_target, architecture_of

_PARTITIONS = 4  # schedulers of an SM, or SIMDs of a compute unit; each has its own registers
_MAX_THREADS = 1024


@dataclass(frozen=True)
class _Multiprocessor:
    warps: int  # per partition
    blocks: int
    registers: int  # per lane of a partition
    register_granularity: int
    shared: int
    shared_granularity: int
    reserved_shared: int = 0  # per block


def _nvidia(sm: int, blocks: int) -> _Multiprocessor:
    target = any_target(f"sm_{sm}")
    warps = target.threads_per_multiprocessor // target.warp_size // _PARTITIONS
    shared, reserved = target.shared_per_multiprocessor, target.shared_per_multiprocessor - target.shared_per_block
    return _Multiprocessor(warps, blocks, 512, 8, shared, 128 if sm >= 80 else 256, reserved)


# As in CUDA's cuda_occupancy.h and LLVM's AMDGPU backend. On RDNA the unit is the workgroup processor.
_MULTIPROCESSORS = {
    **{f"sm_{sm}": _nvidia(sm, 32) for sm in (70, 80, 90, 100, 103)},
    **{f"sm_{sm}": _nvidia(sm, 24) for sm in (89, 101, 110, 120, 121)},
    **{f"sm_{sm}": _nvidia(sm, 16) for sm in (75, 86, 87, 107)},
    **dict.fromkeys(("gfx90a", "gfx942"), _Multiprocessor(8, 32, 512, 8, 64 * KIB, 512)),
    "gfx950": _Multiprocessor(8, 32, 512, 8, 160 * KIB, 1280),
    **dict.fromkeys(("gfx1030", "gfx1102", "gfx1103", "gfx1150"), _Multiprocessor(16, 64, 1024, 16, 128 * KIB, 1024)),
    **dict.fromkeys(
        ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"), _Multiprocessor(16, 64, 1536, 24, 128 * KIB, 1024)
    ),
}


@dataclass(frozen=True)
class Occupancy:
    blocks: int  # 0 if the variant cannot run
    fraction: float  # of the warps that the multiprocessor can hold
    limit: str  # "warps", "blocks", "registers" or "shared"
    warps_per_scheduler: float
    next_registers: int  # with at most this many registers and bytes of shared memory, one more block fits
    next_shared: int


def _rounded_up(amount: int, step: int) -> int:
    return -(-amount // step) * step


def _warps_by_scalar_registers(variant: Variant, most: int) -> int:
    """Only gfx9 divides a SIMD's scalar registers among its waves."""
    is_limited = variant.target.startswith("gfx9") and (scalar_registers(variant.binary.read()) or 0) > 100
    return min(most, 7) if is_limited else most


def occupancy_of(variant: Variant) -> Occupancy | None:
    """Return None for a target that this Drydock does not know."""
    unit, contract = _MULTIPROCESSORS.get(architecture_of(variant.target)), variant.contract
    if not unit or not contract.threads:
        return None
    target = any_target(variant.target)
    warps, shared = -(-contract.threads // target.warp_size), contract.shared + contract.static_shared
    by_registers = unit.registers // _rounded_up(max(variant.registers, 1), unit.register_granularity)
    by_shared = unit.shared // max(_rounded_up(shared + unit.reserved_shared, unit.shared_granularity), 1)
    limits = {
        "warps": unit.warps * _PARTITIONS // warps if contract.threads <= _MAX_THREADS else 0,
        "blocks": unit.blocks,
        "registers": _warps_by_scalar_registers(variant, by_registers) * _PARTITIONS // warps,
        "shared": by_shared if shared <= target.shared_per_block else 0,
    }
    limit = min(limits, key=limits.__getitem__)
    blocks = limits[limit]
    next_warps = -(-(blocks + 1) * warps // _PARTITIONS)
    next_registers = unit.registers // next_warps // unit.register_granularity * unit.register_granularity
    next_shared = unit.shared // (blocks + 1) // unit.shared_granularity * unit.shared_granularity
    resident = blocks * warps / _PARTITIONS
    return Occupancy(blocks, resident / unit.warps, limit, resident, next_registers, next_shared - unit.reserved_shared)
