"""Builds the launches of the script's forks and Python subprocesses. Each records its own, and reports them."""
