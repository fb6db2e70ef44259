"""Launching from Python. Nothing here imports torch or Triton."""
