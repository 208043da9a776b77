"""`auto` beside its peers, on the same folds.

python benchmarks/classifiers/auto_peers.py DATA [--peers NAME ...]

DATA is a HiggsML file, or the generated search's folder for ttH against top pairs. In each fold
a boosting library has as long to tune, with Optuna on a fifth of its training part, as `auto`
took there. It then trains on the whole part. TMVA and TabM have fixed settings.
Needs `pip install lightgbm tabm`, and ROOT's `root` on the path.
"""

import argparse
import math
import time

import numpy as np
import optuna
from auto_events import events_of, figures
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from other_peers import tabm_scores, tmva_scores
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from sigsift import CVBaggingClassifier
from sigsift.learning.auto import AutoClassifier
from sigsift.stats.splits import held_out_share
from sigsift.stats.weights import balanced
from sigsift.tasks.runners import job_count
from sigsift.trees import TreesClassifier

PEERS = ("XGBoost", "LightGBM", "scikit-learn", "TMVA", "TabM")
FIXED = {"TMVA": tmva_scores, "TabM": tabm_scores}
FIRST_GUESS = {"trees": 200, "length": 9.0, "depth": 6, "columns": 0.4, "leaf": 10, "l2": 3.0}


def peer(name, trial):
    """One search space, under each library's names."""
    trees = trial.suggest_int("trees", 100, 500, log=True)
    rate = trial.suggest_float("length", 5, 20, log=True) / trees
    depth, columns = trial.suggest_int("depth", 4, 9), trial.suggest_float("columns", 0.15, 1)
    leaf, l2 = (
        trial.suggest_int("leaf", 1, 50, log=True),
        trial.suggest_float("l2", 0.1, 50, log=True),
    )
    shared = {"learning_rate": rate, "max_depth": depth, "random_state": 0}
    if name == "scikit-learn":
        return HistGradientBoostingClassifier(
            max_iter=trees, max_features=columns, min_samples_leaf=4 * leaf, l2_regularization=l2,
            max_bins=63, early_stopping=False, **shared,
        )  # fmt: skip
    shared |= {"n_estimators": trees, "min_child_weight": leaf, "reg_lambda": l2, "subsample": 0.7}
    if name == "XGBoost":
        return XGBClassifier(colsample_bynode=columns, max_bin=64, n_jobs=1, **shared)
    return LGBMClassifier(
        feature_fraction_bynode=columns,
        subsample_freq=1,
        max_bin=63,
        n_jobs=1,
        verbose=-1,
        **shared,
    )


def tuned_scores(name, data, held, seconds):
    """A peer's scores on the held-out fold, and how many settings it tried."""
    X, y, weights = (array[~held] for array in data)
    weights, inner = balanced(weights, y), held_out_share(y, 0.2, 0)

    if name in FIXED:
        return FIXED[name](X, y, weights, data[0][held]), 1

    def loss(trial):
        model = peer(name, trial).fit(X[~inner], y[~inner], sample_weight=weights[~inner])
        return log_loss(y[inner], model.predict_proba(X[inner]), sample_weight=weights[inner])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0))
    study.enqueue_trial(FIRST_GUESS)
    with threadpool_limits(1):
        study.optimize(loss, timeout=seconds)
        model = peer(name, study.best_trial).fit(X, y, sample_weight=weights)
        return model.predict_proba(data[0][held])[:, 1], len(study.trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    given = parser.parse_args()
    data, objects = events_of(given.data)
    _, y, weights = data
    print("| Model | AUC | Log loss | AUC less auto's | Seconds | Trials a fold |")

    def bagged(name, estimator, reference=None):
        start = time.perf_counter()
        bag = CVBaggingClassifier(estimator, n_jobs=-1, random_state=0).fit(*data)
        seconds = time.perf_counter() - start
        print(
            f"| {name} | {figures(y, weights, bag.oof_proba_[:, 1], reference)} | {seconds:.0f} | |"
        )
        return bag, seconds

    auto, took = bagged("auto", AutoClassifier(objects))
    budget = took / math.ceil(auto.folds / job_count(-1))  # of one member; they train in rounds
    ours, folds = auto.oof_proba_[:, 1], auto.folds_[0]
    bagged("XGBoost, plain", TreesClassifier(), ours)
    for name in given.peers:
        start, scores = time.perf_counter(), np.empty(len(y))
        results = Parallel(-1)(
            delayed(tuned_scores)(name, data, folds == fold, budget) for fold in range(auto.folds)
        )
        seconds, trials = time.perf_counter() - start, np.mean([count for _, count in results])
        for fold, (values, _) in enumerate(results):
            scores[folds == fold] = values
        cells = figures(y, weights, scores, ours)
        print(f"| {name} | {cells} | {seconds:.0f} | {trials:.0f} |", flush=True)


if __name__ == "__main__":
    main()
