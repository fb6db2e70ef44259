"""What code that uses Triton's compiled kernels gets from a bundle: handles, caches, errors and Inductor's kernels."""
