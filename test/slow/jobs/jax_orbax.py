"""Flax trains with donated buffers, saves with Orbax in the background, and goes on from what it restores."""

import os

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState

model = nn.Sequential([nn.Dense(256), nn.relu, nn.Dense(1)])
rows = jax.random.normal(jax.random.key(0), (32, 64))
state = TrainState.create(
    apply_fn=model.apply, params=model.init(jax.random.key(1), rows), tx=optax.adam(1e-3)
)


def update(state):
    gradients = jax.grad(lambda params: ((model.apply(params, rows) - rows[:, :1]) ** 2).mean())(state.params)
    return state.apply_gradients(grads=gradients)


step = jax.jit(update, donate_argnums=0)
options = ocp.CheckpointManagerOptions(save_interval_steps=50, max_to_keep=2)
for first in (1, 151):
    with ocp.CheckpointManager(os.path.abspath("checkpoints"), options=options) as manager:
        for number in range(first, first + 150):
            state = step(state)
            manager.save(number, args=ocp.args.StandardSave(state))
        manager.wait_until_finished()
        state = manager.restore(manager.latest_step(), args=ocp.args.StandardRestore(state))
        print(manager.all_steps(), state.step, step._cache_size())
# Orbax's own files have times and random names.
np.save("out/restored.npy", np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state)]))
