"""Which rewrites run, and in what order."""

from collections.abc import Callable, Mapping

from torch.fx import GraphModule

from drydock.plan.passes.switches import is_on
from drydock.plan.rewrites.common_work import share_common_work
from drydock.plan.rewrites.convolutions import use_template
from drydock.plan.rewrites.dead_rows import drop_dead_rows
from drydock.plan.rewrites.fused_attention import fuse_attention
from drydock.plan.rewrites.grouped_heads import read_heads_in_place
from drydock.plan.rewrites.partial_writes import write_parts_in_place
from drydock.plan.rewrites.projections import fuse_projections
from drydock.plan.rewrites.true_masks import drop_true_masks

Rewrites = Mapping[str, Callable[[GraphModule], None]]

# On the traced graph, before operators are replaced. It may write in place, and holds attention whole.
TRACED: Rewrites = {
    "fused_epilogues": use_template,
    "fused_attention": fuse_attention,
    "partial_writes": write_parts_in_place,
    "true_masks": drop_true_masks,
    "grouped_heads": read_heads_in_place,
    "dead_rows": drop_dead_rows,
    "projections": fuse_projections,
}
# On the functional graph, before Inductor's own passes.
FUNCTIONAL: Rewrites = {
    "common_work": share_common_work,
}


def _drop_dead_code(module: GraphModule) -> None:
    module.graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))


def rewrite(module: GraphModule, rewrites: Rewrites) -> None:
    """Each runs in the fake mode, and leaves a `val` and a line on every node that it adds."""
    _drop_dead_code(module)
    for name, run in rewrites.items():
        if is_on(name):
            run(module)
            _drop_dead_code(module)
