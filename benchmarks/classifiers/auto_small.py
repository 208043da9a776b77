"""`auto` beside `xgboost` on few events, on tables without objects, and with labels shuffled."""

import argparse

import numpy as np
from auto_events import OBJECTS, figures, read
from sklearn.datasets import load_breast_cancer, load_digits

from sigsift import CVBaggingClassifier
from sigsift.learning.auto import AutoClassifier
from sigsift.trees import TreesClassifier


def cases(X, y, weights):
    """Names, objects and data."""
    for count in (1000, 5000):
        yield f"{count:,} events", OBJECTS, (X[:count], y[:count], weights[:count])
    yield "Breast cancer", None, (*load_breast_cancer(return_X_y=True), None)
    images, digits = load_digits(return_X_y=True)
    yield "Digits, odd or even", None, (images, digits % 2, None)
    order = np.random.default_rng(0).permutation(5000)
    yield "5,000 events, shuffled", OBJECTS, (X[:5000], y[order], weights[order])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print("| Data | xgboost: AUC | Log loss | auto: AUC | Log loss | AUC gained |")
    for name, objects, data in cases(*read(options.data)):
        plain, ours = (
            CVBaggingClassifier(model, n_jobs=options.jobs, random_state=options.seed)
            .fit(*data)
            .oof_proba_[:, 1]
            for model in (TreesClassifier(), AutoClassifier(objects))
        )
        cells = figures(*data[1:], plain) + figures(*data[1:], ours, plain)
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
