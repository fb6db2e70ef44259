"""From a script's calls to jobs, and from their results to a bundle."""

from typing import TYPE_CHECKING

__all__ = ["build"]

if TYPE_CHECKING:
    from drydock.builder.api import build
else:

    def __getattr__(name: str) -> object:
        # The workers import this package too, and need little of it.
        if name != "build":
            raise AttributeError(f"module 'drydock.builder' has no attribute {name!r}")
        from drydock.builder.api import build

        return build
