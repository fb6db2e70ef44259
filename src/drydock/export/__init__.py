"""Typed wrappers over the C runtime, for C, Rust and TVM-FFI."""
