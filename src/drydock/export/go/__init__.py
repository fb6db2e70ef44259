"""The export for Go."""
