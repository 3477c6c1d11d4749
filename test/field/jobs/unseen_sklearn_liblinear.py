# /// script
# requires-python = "==3.11.*"
# dependencies = ["scikit-learn==1.9.0", "numpy==2.4.6"]
# ///
"""https://github.com/scikit-learn/scikit-learn/pull/34256

Cause: liblinear copies the problem to drop samples of no weight, and frees the copy only when it classifies.
Verdict: a leak inside `LinearSVR.fit`, that no variable holds. The cure is another solver, as with --fixed.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.linear_model import SGDRegressor
from sklearn.svm import LinearSVR

warnings.simplefilter("ignore")
solver = SGDRegressor if "--fixed" in sys.argv else LinearSVR
rng = np.random.default_rng(0)
for window in range(500):
    features = rng.normal(size=(15_000, 2))
    fitted = solver(max_iter=1).fit(features, features.sum(axis=1))  # BLAME
    time.sleep(0.028)
print(fitted.coef_)
