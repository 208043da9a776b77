"""What the router costs, against plain XGBoost, on simulated events and one thread.

OMP_NUM_THREADS=1 python benchmarks/classifiers/federation_speed.py
"""

import resource
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from sigsift import FederationClassifier, UMAPRouter
from sigsift.higgsml.toys import simulate
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_UNDEFINED
from sigsift.stats.weights import balanced

TRAINING, SCORED, ROUNDS = 250_000, 550_000, 3


def toys(count, seed):
    frame = pd.concat(map(pd.DataFrame, simulate(count, seed)))
    X = frame[list(HIGGSML_FEATURES)].replace(HIGGSML_UNDEFINED, np.nan).to_numpy(np.float32)
    y = (frame["Label"] == "s").to_numpy(int)
    return np.ascontiguousarray(X), y, balanced(frame["Weight"].to_numpy(), y)


def seconds(function, *arguments, **keywords):
    began = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - began


def main():
    X, y, weights = toys(TRAINING, 0)
    plain = XGBClassifier(n_estimators=120, max_depth=6, learning_rate=0.1, n_jobs=1)
    print("| Fit | CPU seconds | In XGBoost fits | Peak memory of the process |\n|---|---|---|---|")
    for name in ("Router, with imports and compiling", "Router, again"):
        router = seconds(UMAPRouter(random_state=0).fit, X, y, weights)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        trees = seconds(plain.fit, X, y, sample_weight=weights)
        print(
            f"| {name} | {router:.1f} against {trees:.1f} | {router / trees:.1f} | {peak:.2f} GB |"
        )

    scorers = {"XGBoost": plain.predict_proba}
    for variant in ("corrected", "paper"):
        federation = FederationClassifier(variant=variant, random_state=0)
        took = seconds(federation.fit, X, y, weights)
        name = f"{variant}, {len(federation.experts_)} experts"
        print(f"| Whole Federation: {name} | {took:.1f} | {took / trees:.1f} | |", flush=True)
        scorers[name] = federation.predict_proba
    scorers["Routing alone"] = federation.router_.predict

    new = toys(SCORED, 1)[0]
    rounds = [[seconds(score, new) for score in scorers.values()] for _ in range(ROUNDS)]
    medians = np.median(rounds, axis=0)
    print(f"\n| Scoring {SCORED:,} | CPU seconds | Against XGBoost |\n|---|---|---|")
    for name, median in zip(scorers, medians, strict=True):
        print(f"| {name} | {median:.2f} | {median / medians[0]:.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
