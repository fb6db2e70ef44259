"""Functions and models in JAX, as custom calls of XLA.

XLA transposes each input to its declared order, and copies out a result that is a view. A declared layout with a gap of
fixed width is refused. A number that the function returns is a Python number. Outside `shard_map`, XLA gathers sharded
inputs, and a model lies on one device.

XLA may capture a call in a command buffer, unless it belongs to a model or needs scratch, which comes from the driver.
A compiled program keeps its functions and models alive, and fails once its model is closed. A model's `reset`,
`synchronize` and `close` first wait for the thread's calls.
"""
