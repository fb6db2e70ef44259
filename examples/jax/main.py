"""Trains through the functions of ops.py, under jax.jit: `python main.py ops.dock`."""

import functools
import sys

import jax
import jax.numpy as jnp

import drydock

ops = drydock.load(sys.argv[1])


@jax.custom_vjp
def predict(weights, x):
    return ops.blend(weights, x, 2.0)


predict.defvjp(lambda weights, x: (predict(weights, x), None), lambda _, gradient: (2 * gradient, gradient))


def loss(weights, batch, targets):
    return ((jax.vmap(predict, (None, 0))(weights, batch) - targets) ** 2).sum(1).mean()


@functools.partial(jax.jit, donate_argnums=0)
def step(weights, batch, targets):
    return ops.descend(weights, jax.grad(loss)(weights, batch, targets), 0.1)


batch = jax.random.normal(jax.random.key(0), (4, 1000))
truth, weights = jnp.linspace(-1, 1, 1000), jnp.zeros(1000)
for _ in range(10):
    weights = step(weights, batch, 2 * truth + batch)
wrong = int((~jnp.isclose(weights, truth, atol=1e-4)).sum())
print(f"{wrong} of {truth.size} results are wrong")
sys.exit(wrong > 0)
