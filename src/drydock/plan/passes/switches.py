"""The passes that only make a model faster. Each can be switched off, to find which one gives a wrong result.

Name some of them in DRYDOCK_SKIP_PASSES, separated by commas or spaces, or name `all`.
"""

import os

from drydock.schema.errors import DrydockError, suggestion

NAMES = (
    # Computes once what the layers repeat, such as a mask, positions and rotary angles.
    "common_work",
    # Moves a slice up through products, norms and pointwise arithmetic, so prefill computes only the logits it returns.
    "dead_rows",
    # On sm_90 and later, starts each launch while the one before it still runs. The user's own kernels are launched as
    # written, and if one has `launch_pdl=True`, no other launch starts early.
    "dependent_launch",
    # Turns a batch of products with one right side into one product, and a product of one term into a multiplication.
    "folded_products",
    # Makes one launch of attention that is written out as a product, a scale, a tanh cap, one mask, a softmax and a
    # product, provided that its weights have no other use.
    "fused_attention",
    # Runs activations, residuals and batch norms in the product or plain convolution before them, across views. For
    # 16-bit results, GELU and SiLU use cheaper forms whose error is far below the result's rounding.
    "fused_epilogues",
    # Lets attention read its operands from before they were copied, as by `repeat_kv`, and skip the copy after it.
    "grouped_heads",
    # Makes one launch of small independent ones, such as rotary, the norms of queries and keys, and writes to a cache.
    "joined_launches",
    # Makes one launch of up to 4 products or convolutions of one input, such as q, k and v, and copies no weight.
    "joined_products",
    # Avoids the copy in a write by index to a part of a state tensor, such as one layer of a cache.
    "partial_writes",
    # Makes one launch of a product of a few rows, as in decoding, with the gate or residual after it and the other
    # products of those rows. For one row it also takes in the norm before it, and the last layer's final norm and sum.
    "projections",
    # Gives a large product its own tiles for up to 32, 128, 512, 2,048 and more rows. `inspect` counts each as a
    # launch, though a call runs one. Without this pass, the tiles suit the example.
    "ranged_tiles",
    # Lets temporaries that are not live together share the workspace, unless a user's kernel has `launch_pdl=True`.
    "shared_memory",
    # Shares a long sum with a small, fixed result among more programs. The next launch adds the parts in a fixed order.
    "split_sums",
    # On sm_90 and later, loads the tiles of 16-bit products by TMA, unless an operand is the caller's or is unaligned.
    "tma",
    # Drops an attention mask that hides nothing, whatever the inputs are.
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
