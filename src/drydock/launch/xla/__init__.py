"""Functions and models in JAX, as custom calls of XLA."""
