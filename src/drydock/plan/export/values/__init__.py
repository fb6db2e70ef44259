"""Which tensors a function reaches beside its inputs, what they are called, and what they hold."""
