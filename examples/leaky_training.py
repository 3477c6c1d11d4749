"""Trains a small classifier with JAX, and keeps each step's activations by mistake. It stays under 1 GiB.

memvigil run -- python examples/leaky_training.py
"""

import jax
import numpy as np
import optax

rng = np.random.default_rng(0)
teacher = rng.normal(size=(64, 10))
weights = {"in": rng.normal(0, 0.1, (64, 1024)), "out": rng.normal(0, 0.03, (1024, 10))}
optimizer = optax.adam(1e-3)
state = optimizer.init(weights)


def loss_of(weights, inputs, labels):
    hidden = jax.nn.relu(inputs @ weights["in"])
    return optax.softmax_cross_entropy_with_integer_labels(hidden @ weights["out"], labels).mean(), hidden


@jax.jit
def train_step(weights, state, inputs, labels):
    (loss, hidden), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights, inputs, labels)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, {"loss": loss, "hidden": hidden}


history = []
for step in range(500):
    inputs = rng.normal(size=(256, 64))
    weights, state, metrics = train_step(weights, state, inputs, (inputs @ teacher).argmax(1))
    history.append(jax.tree.map(np.array, metrics))  # only the loss was wanted
    if step % 100 == 0:
        print(f"step {step}: loss {history[-1]['loss']:.3f}", flush=True)
