"""The first half of the model front end: from a model's Python to a functional graph of ATen operators."""
