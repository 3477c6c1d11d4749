"""Healthy: memory climbs while one executable per length bucket is compiled, then stays
flat because the set of buckets is fixed."""

import time

import flax.linen as nn
import jax
import numpy as np
import optax

model = nn.Sequential([nn.Dense(256), nn.gelu, nn.Dense(1)])
params = model.init(jax.random.key(0), np.zeros((1, 32), np.float32))
optimiser = optax.adam(1e-3)
state = optimiser.init(params)


@jax.jit
def train_step(params, state, x):
    loss, grads = jax.value_and_grad(lambda p: ((model.apply(p, x) - x[:, :1]) ** 2).mean())(params)
    updates, state = optimiser.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


rng = np.random.default_rng(0)
for step in range(260):
    x = rng.standard_normal((64 * (1 + step // 3 % 10), 32), dtype=np.float32)
    params, state, loss = train_step(params, state, x)
    loss.block_until_ready()
    time.sleep(0.03)
