"""The front end for whole models: it traces a function on fake tensors to a graph of ATen operators."""
