"""The GPU resources that a variant uses, and warnings about them."""

import json
from collections.abc import Iterator
from typing import Any

from drydock.bundle.limits import MAX_JSON_BYTES
from drydock.schema.kernel import Variant
from drydock.schema.target import TARGETS, any_target, architecture_of
from drydock.views.inspect.instructions import instructions_of
from drydock.views.inspect.occupancy import Occupancy, occupancy_of


def _tensor_memory(variant: Variant) -> int:
    try:
        text = variant.stages["json"] if variant.target.startswith(("sm_10", "sm_11")) else b""
        columns = json.loads(text)["tmem_size"] if 0 < len(text) <= MAX_JSON_BYTES else 0
    except (KeyError, TypeError, ValueError, RecursionError):
        return 0
    return columns if isinstance(columns, int) else 0


def _warnings(variant: Variant, occupancy: Occupancy | None) -> Iterator[str]:
    contract, unfit = variant.contract, f"cannot run on {variant.target}: it needs"
    if variant.spill_bytes:
        yield f"spills {variant.spill_bytes} bytes a thread to local memory"
    if occupancy and not occupancy.blocks:
        shared, most = contract.shared + contract.static_shared, any_target(variant.target).shared_per_block
        yield {
            "shared": f"{unfit} {shared} bytes of shared memory, and a block may have {most}",
            "registers": f"{unfit} {variant.registers} registers for each of {contract.threads} threads",
            "warps": f"{unfit} {contract.threads} threads, and a block may have 1024",
        }[occupancy.limit]
    target = TARGETS.get(architecture_of(variant.target))
    if target and (columns := _tensor_memory(variant)) > target.tensor_memory_columns:
        yield f"{unfit} {columns} columns of tensor memory, and there are {target.tensor_memory_columns}"


def _next_step(occupancy: Occupancy | None) -> dict[str, int] | None:
    if not occupancy or occupancy.limit not in ("registers", "shared"):
        return None
    return {"registers": occupancy.next_registers, "shared": occupancy.next_shared}


def resource_facts(variant: Variant) -> dict[str, Any]:
    """The resources' keys of `inspect --json`. None means unknown."""
    occupancy, instructions = occupancy_of(variant), instructions_of(variant)
    return {
        "occupancy": occupancy and round(occupancy.fraction, 4),
        "blocks_per_multiprocessor": occupancy and occupancy.blocks,
        "occupancy_limit": occupancy and occupancy.limit,
        "occupancy_next": _next_step(occupancy),
        "widest_load_bits": instructions and instructions.widest_load,
        "widest_store_bits": instructions and instructions.widest_store,
        "narrowest_load_bits": instructions and instructions.narrowest_load,
        "narrowest_store_bits": instructions and instructions.narrowest_store,
        "matrix_instructions": instructions and instructions.matrix,
        "tma_instructions": instructions and instructions.tma,
        "warnings": list(_warnings(variant, occupancy)),
    }


def resource_texts(facts: dict[str, Any]) -> dict[str, str]:
    """`resource_facts` in a few characters each."""

    def width(verb: str) -> str:
        least, most = facts[f"narrowest_{verb}_bits"], facts[f"widest_{verb}_bits"]
        return "unknown" if most is None else f"{least}-" * (least != most) + f"{most}b" if most else "-"

    def families(counts: dict[str, int] | None) -> str:
        if counts is None:
            return "unknown"
        names = dict.fromkeys(name.split("_")[1] if name.startswith("v_") else name.split(".")[0] for name in counts)
        return f"{sum(counts.values())} {'/'.join(names)}" if counts else "-"

    fraction, tma = facts["occupancy"], facts["tma_instructions"]
    return {
        "occupancy": "unknown" if fraction is None else f"{fraction:.0%}",
        "load": width("load"),
        "store": width("store"),
        "matrix": families(facts["matrix_instructions"]),
        "tma": "unknown" if tma is None else str(sum(tma.values()) or "-"),
    }
