"""Passes over a model's graph that make it faster. They match arithmetic, and never a module's class or name."""
