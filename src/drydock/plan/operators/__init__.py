"""The ATen operators that Inductor has no Triton code for, written with others and with kernels of our own."""
