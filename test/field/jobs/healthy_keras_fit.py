# /// script
# requires-python = ">=3.11"
# dependencies = ["keras==3.16.0", "jax==0.10.2", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""Keras 3 fit with validation for four epochs; KERAS_BACKEND chooses jax (default) or torch."""

import os
import sys

os.environ.setdefault("KERAS_BACKEND", "jax")
import keras
import numpy as np

rng = np.random.default_rng(0)
x, y = rng.normal(size=(8000, 16, 16, 3)).astype("float32"), rng.integers(10, size=8000)
model = keras.Sequential(
    [
        keras.Input((16, 16, 3)),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Flatten(),
        keras.layers.Dense(10),
    ]
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
model.fit(x, y, epochs=int(sys.argv[1]) if len(sys.argv) > 1 else 4, validation_split=0.2, verbose=2)
print("true steps:", int(model.optimizer.iterations.numpy()))
