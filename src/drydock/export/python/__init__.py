"""A project that builds a wheel, which carries the runtime."""
