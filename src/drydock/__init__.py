"""Build Triton kernels with no GPU, and launch them with no Triton."""

import importlib
from typing import TYPE_CHECKING

from drydock.launch.loaded import load
from drydock.model.declaration import function
from drydock.model.errors import DrydockError

__all__ = ["DrydockError", "build", "function", "install", "load"]

if TYPE_CHECKING:
    from drydock.builder import build
    from drydock.launch.serving import install
else:

    def __getattr__(name: str) -> object:
        # Building needs dependencies that a server may have left out, and launching needs neither of these.
        modules = {"build": "drydock.builder", "install": "drydock.launch.serving"}
        if name not in modules:
            raise AttributeError(f"module 'drydock' has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name]), name)
