"""Every Triton release, held against its own JIT and launcher."""
