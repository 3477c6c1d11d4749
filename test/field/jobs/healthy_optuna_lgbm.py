# /// script
# requires-python = ">=3.11"
# dependencies = ["optuna==5.1.0", "lightgbm==4.7.0", "scikit-learn==1.9.1", "numpy==2.4.6"]
# ///
"""An Optuna study of many short LightGBM trials with per-round pruning reports, in its default in-memory storage."""

import lightgbm as lgb
import optuna
from sklearn.datasets import make_classification

X, y = make_classification(3000, 20, n_informative=10, random_state=0)
optuna.logging.set_verbosity(optuna.logging.WARNING)


def objective(trial):
    params = {
        "objective": "binary",
        "verbose": -1,
        "num_threads": 1,
        "num_leaves": trial.suggest_int("num_leaves", 4, 64),
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
    }
    booster = lgb.train(
        params,
        lgb.Dataset(X[:2000], y[:2000]),
        30,
        [lgb.Dataset(X[2000:], y[2000:])],
        callbacks=[lambda env: trial.report(env.evaluation_result_list[0][2], env.iteration)],
    )
    return booster.best_score["valid_0"]["binary_logloss"]


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=100)
print("true steps:", len(study.trials), "(trials)")
