"""Runs the real `torch.compile` for the target's GPU, and takes its results from torch's own operators.

Dynamo traces the script's tensors as fake CUDA ones, so graph breaks, recompiles, the partition into forward and
backward, and Inductor's kernels are the GPU's. Each kernel goes to `triton.compile`, where the builder records it.
"""
