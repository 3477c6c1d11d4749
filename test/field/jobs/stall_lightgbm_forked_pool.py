# /// script
# requires-python = "==3.11.*"
# dependencies = ["lightgbm==4.1.0", "numpy==1.26.4", "scipy==1.13.1"]
# ///
"""https://github.com/lightgbm-org/LightGBM/issues/6137

Cause: training starts OpenMP's threads; a forked child then waits at a barrier for threads that it does not have.
Verdict: a stall, with the child loading the model. The cure is spawn, as with --fixed. It hangs for good.
"""

import multiprocessing
import os
import sys

os.environ["OMP_NUM_THREADS"] = "2"  # The bug needs a team of threads.

import lightgbm
import numpy as np


def score(seed):
    booster = lightgbm.Booster(model_file="model.txt")  # BLAME
    return booster.predict(np.random.default_rng(seed).random((100, 8))).mean()


if __name__ == "__main__":
    data = lightgbm.Dataset(np.random.rand(2000, 8), np.random.rand(2000))
    lightgbm.train({"verbose": -1, "num_leaves": 4}, data, 3).save_model("model.txt")
    print("trained")
    with multiprocessing.get_context("spawn" if "--fixed" in sys.argv else "fork").Pool(1) as pool:
        print(pool.map(score, range(2)))  # BLAME
