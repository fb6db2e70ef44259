"""Launching from Python. `load` imports neither torch nor Triton; serving existing code does."""
