# /// script
# requires-python = ">=3.11"
# dependencies = ["scikit-learn==1.9.1", "numpy==2.4.6"]
# ///
"""scikit-learn GridSearchCV on two joblib workers, then a RandomForest whose trees are the model being built."""

import pickle

from sklearn.datasets import make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV

X, y = make_regression(20_000, 12, noise=5, random_state=0)
search = GridSearchCV(
    RandomForestRegressor(15, random_state=0), {"max_features": [2, 4]}, cv=3, n_jobs=2, refit=False
)
search.fit(X[:6000], y[:6000])
forest = RandomForestRegressor(150, random_state=0, **search.best_params_).fit(X, y)
print("check: MiB of trees", sum(len(pickle.dumps(t)) for t in forest.estimators_) >> 20)
print("true steps:", len(forest.estimators_), "(trees)")
