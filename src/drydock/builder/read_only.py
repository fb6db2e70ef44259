"""Notes the arguments that each variant never writes through, so that a host can ask the runtime."""

from dataclasses import replace

from drydock.plan.passes.writes import written_names
from drydock.schema.function import PLAN_KERNEL_PREFIX
from drydock.schema.kernel import Kernel, Variant


def with_read_only(kernel: Kernel) -> Kernel:
    if kernel.name.startswith(PLAN_KERNEL_PREFIX):  # no host launches it, and its plans say what they write
        return kernel
    names = [argument.name for argument in kernel.arguments]

    def noted(variant: Variant) -> Variant:
        written = written_names(names, variant)
        return replace(variant, read_only=frozenset(index for index, name in enumerate(names) if name not in written))

    return replace(kernel, variants=tuple(map(noted, kernel.variants)))
