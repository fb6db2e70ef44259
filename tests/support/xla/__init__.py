"""JAX with no GPU, and the cases that run both so and on one."""
