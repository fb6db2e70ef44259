"""From a script's calls to jobs, and from their results to a bundle."""

from drydock.builder.api import build

__all__ = ["build"]
