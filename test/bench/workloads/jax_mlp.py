"""A jitted Flax and optax loop. Prints mean milliseconds per step."""

import sys
import time

import flax.linen as nn
import jax
import numpy as np
import optax

steps, warm_up = int(sys.argv[1]) if len(sys.argv) > 1 else 300, 10
batch = np.random.default_rng(0).standard_normal((256, 128), dtype=np.float32)
model = nn.Sequential([nn.Dense(512), nn.gelu, nn.Dense(512), nn.gelu, nn.Dense(1)])
params = model.init(jax.random.key(0), batch)
optimiser = optax.adam(1e-3)
state = optimiser.init(params)


@jax.jit
def train_step(params, state, x):
    loss, grads = jax.value_and_grad(lambda p: ((model.apply(p, x) - x[:, :1]) ** 2).mean())(params)
    updates, state = optimiser.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


for step in range(warm_up + steps):
    if step == warm_up:
        start = time.perf_counter()
    params, state, loss = train_step(params, state, batch)
    loss.block_until_ready()
print(f"{(time.perf_counter() - start) / steps * 1e3:.3f}")
