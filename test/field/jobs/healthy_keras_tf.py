# /// script
# requires-python = ">=3.11"
# dependencies = ["keras==3.16.0", "tensorflow-cpu==2.22.0", "numpy==2.4.6"]
# ///
"""Keras 3 fit on TensorFlow, from a tf.data pipeline with the usual map, cache, shuffle and prefetch."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"
import keras
import tensorflow as tf


def example(i):
    return tf.random.stateless_normal((64, 64, 3), [i, 0]), i % 10


data = tf.data.Dataset.range(8000).map(example).cache().shuffle(1000).batch(32).prefetch(2)
model = keras.Sequential(
    [
        keras.Input((64, 64, 3)),
        keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(10),
    ]
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(data, epochs=3, verbose=2, shuffle=False)
print("true steps:", int(model.optimizer.iterations.numpy()))
