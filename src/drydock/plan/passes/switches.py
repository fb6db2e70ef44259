"""The passes that only make a model faster. Each can be switched off, to find which one gives a wrong result."""

import os

from drydock.schema.errors import DrydockError, suggestion

NAMES = (
    "common_work",
    "dead_rows",
    "dependent_launch",
    "folded_products",
    "fused_attention",
    "fused_epilogues",
    "grouped_heads",
    "joined_launches",
    "joined_products",
    "partial_writes",
    "projections",
    "ranged_tiles",
    "shared_memory",
    "split_sums",
    "tma",
    "true_masks",
)


def is_on(name: str) -> bool:
    assert name in NAMES
    skipped = os.environ.get("DRYDOCK_SKIP_PASSES", "").replace(",", " ").split()
    for unknown in (one for one in skipped if one not in (*NAMES, "all")):
        raise DrydockError(
            f"DRYDOCK_SKIP_PASSES names {unknown}, which is no pass.{suggestion(unknown, NAMES)} Name some of "
            f"{', '.join(NAMES)}, or all."
        )
    return name not in skipped and "all" not in skipped
