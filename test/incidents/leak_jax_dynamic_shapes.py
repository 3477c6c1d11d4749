"""Batches are not padded, so every step has a new shape and jit compiles and caches
one more executable, each with its own copy of the closed-over embedding table."""

import os

os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # keeps each compile short

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
table = jnp.asarray(rng.standard_normal((16_000, 16), dtype=np.float32))


@jax.jit
def train_step(centre, tokens):
    gradient = jax.grad(lambda c: ((table[tokens] - c) ** 2).sum())(centre)
    return centre - 0.001 * gradient


centre = jnp.zeros(16)
for step in range(160):
    tokens = rng.integers(len(table), size=8 + step, dtype=np.int32)
    centre = train_step(centre, tokens)  # BLAME
    centre.block_until_ready()
print(float(centre.sum()))
