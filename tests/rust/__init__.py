"""Tests of the crate, of `--to rust` and of the build.rs helper."""
