"""Build Triton kernels with no GPU, and launch them with no Triton."""
