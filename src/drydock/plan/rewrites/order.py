"""Which rewrites run, and in what order."""

from collections.abc import Callable, Mapping

from torch.fx import GraphModule

from drydock.plan.passes.switches import is_on
from drydock.plan.rewrites.convolutions import use_template
from drydock.plan.rewrites.projections import fuse_projections

Rewrites = Mapping[str, Callable[[GraphModule], None]]

# On the traced graph, before operators are replaced. It may write in place, and holds attention whole.
TRACED: Rewrites = {
    "fused_epilogues": use_template,
    "projections": fuse_projections,
}
# On the functional graph, before Inductor's own passes.
FUNCTIONAL: Rewrites = {}


def rewrite(module: GraphModule, rewrites: Rewrites) -> None:
    """Each runs in the fake mode, and leaves a `val` and a line on every node that it adds."""
    for name, run in rewrites.items():
        if is_on(name):
            run(module)
            module.graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))
