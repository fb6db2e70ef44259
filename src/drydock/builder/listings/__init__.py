"""Compiles a script's calls to be read. With no bundle to make, it needs no guards, no contract and no linker."""

from drydock.builder.listings.run import list_kernels

__all__ = ["list_kernels"]
