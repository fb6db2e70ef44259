"""The bundle's file format. Python writes it; the C runtime reads and checks it, and Python decodes that."""

from drydock.bundle.reader import BundleReader, read_bundle
from drydock.bundle.writer import write_bundle

__all__ = ["BundleReader", "read_bundle", "write_bundle"]
