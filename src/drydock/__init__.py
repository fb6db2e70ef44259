"""Build Triton kernels with no GPU, and launch them with no Triton."""

from typing import TYPE_CHECKING

from drydock.launch.loaded import load
from drydock.model.errors import DrydockError

__all__ = ["DrydockError", "build", "load"]

if TYPE_CHECKING:
    from drydock.builder import build
else:

    def __getattr__(name: str) -> object:
        # Building needs dependencies that a server may have left out.
        if name != "build":
            raise AttributeError(f"module 'drydock' has no attribute {name!r}")
        from drydock.builder import build

        return build
