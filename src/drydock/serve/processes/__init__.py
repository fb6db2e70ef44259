"""Brings serving to the processes that a script or a serving engine starts."""
