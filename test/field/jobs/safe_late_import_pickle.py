# /// script
# dependencies = ["jax==0.10.2", "optax==0.2.9", "numpy==2.4.6"]
# ///
"""The imports are in the order that a formatter gives them, so memvigil comes after a function that it hooks."""

import pickle

import memvigil  # noqa: F401
from optax import apply_updates

assert pickle.loads(pickle.dumps(apply_updates))({"w": 1.0}, {"w": 2.0})["w"] == 3
