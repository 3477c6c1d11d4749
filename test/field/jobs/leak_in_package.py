# /// script
# dependencies = ["numpy==2.4.6"]
# ///
"""Installed as a package and started with `python -m`. First an ignored buffer fills; from step 150 a real leak follows."""

import time

import memvigil
import numpy as np

replay, cache = [], {}


def fill_replay():
    replay.append(np.ones(1 << 18))


def embed(key):
    cache[key] = np.ones(1 << 18)  # BLAME


def train():
    for step in range(450):
        if step < 90:
            fill_replay()
        elif step >= 150:
            embed(step)
        time.sleep(0.01)
        memvigil.step()
