"""A kernel's side of dependent launch, by which it starts before the launches ahead of it have ended.

A kernel takes part by having the parameter `DEPENDENT: tl.constexpr = False`, which only the front end sets. Each of
its programs must then call `wait(DEPENDENT)`, on every path, before it touches memory and before it returns.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl


@triton.jit
def wait(DEPENDENT: tl.constexpr):
    """Lets the next launch start, and waits until all earlier ones have ended."""
    if DEPENDENT:
        tl.extra.cuda.gdc_launch_dependents()
        tl.extra.cuda.gdc_wait()


def loads_early(*names: str) -> Callable[[Any], Any]:
    """Goes above `@triton.jit`, and names the arguments that the kernel loads from before it waits.

    Where the plan writes one of them, the kernel gets an ordinary launch.
    """

    def mark(kernel: Any) -> Any:
        assert set(names) <= set(kernel.arg_names)
        kernel.early_arguments = names
        return kernel

    return mark
