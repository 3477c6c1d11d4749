# /// script
# requires-python = "==3.11.*"
# dependencies = ["xgboost-cpu==3.2.0", "numpy==2.4.6"]
# ///
"""Healthy: one call of xgboost.train. What grows, round by round, is the model that was asked for."""

import numpy as np
import xgboost

rng = np.random.default_rng(0)
features, target = rng.normal(size=(20_000, 4)), rng.normal(size=20_000)
settings = {"max_depth": 24, "max_bin": 32, "eta": 0.002, "subsample": 0.7, "nthread": 1}
booster = xgboost.train(settings, xgboost.DMatrix(features, target), num_boost_round=240)
print(booster.num_boosted_rounds(), "trees")
