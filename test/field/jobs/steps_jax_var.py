# /// script
# dependencies = ["jax==0.10.2", "optax==0.2.9"]
# ///
"""jnp.var leaves a `debug_nans(False)` block, which shadows JAX's global post hook on this thread."""

import jax
import jax.numpy as jnp
import optax

step = jax.jit(lambda w: optax.apply_updates(w, -0.1 * jax.grad(lambda w: (w * w).sum())(w)))
weights = jnp.ones(3)
jnp.var(weights)
for _ in range(100):
    weights = step(weights)
