# /// script
# requires-python = ">=3.11"
# dependencies = ["flax==0.12.8", "optax==0.2.9", "jax==0.10.2", "numpy==2.4.6"]
# ///
"""Flax NNX's documented train and eval steps on batches padded to eight lengths, so it compiles a bounded set."""

import numpy as np
import optax
from flax import nnx

rngs = nnx.Rngs(0)
model = nnx.Sequential(
    nnx.Embed(500, 32, rngs=rngs), nnx.LayerNorm(32, rngs=rngs), nnx.Linear(32, 500, rngs=rngs)
)
optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)


def loss(model, tokens):
    return optax.softmax_cross_entropy_with_integer_labels(model(tokens[:, :-1]), tokens[:, 1:]).mean()


@nnx.jit
def train_step(model, optimizer, tokens):
    value, grads = nnx.value_and_grad(loss)(model, tokens)
    optimizer.update(model, grads)
    return value


eval_step = nnx.jit(loss)
rng = np.random.default_rng(0)
for _ in range(3):
    for length in np.repeat(np.arange(1, 9) * 8, 25):
        train_step(model, optimizer, rng.integers(500, size=(8, length)))
    for _ in range(100):
        eval_step(model, rng.integers(500, size=(8, 64)))
print("true steps:", int(optimizer.step[...]))
