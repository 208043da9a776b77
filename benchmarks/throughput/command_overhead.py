"""The commands beside bare scripts that do the same fits and scoring, each as a whole process.

python benchmarks/throughput/command_overhead.py EVENTS [--rounds N]

EVENTS is a HiggsML CSV file. The two sides take turns, and each time is a median.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

READ = """
import sys
import numpy as np, pandas as pd, xgboost
events = pd.read_csv(sys.argv[1])
X = events.filter(regex="^(DER|PRI)_").replace(-999, np.nan).to_numpy(np.float32)
"""
TRAIN = f"""{READ}
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
y, weights = (events.Label == "s").to_numpy(int), events.Weight.to_numpy()
weights = weights / np.bincount(y, weights)[y] * len(y) / 2
scores = np.zeros(len(y))
for fold, (own, held) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
    trees = xgboost.XGBClassifier(n_estimators=120, max_depth=6, learning_rate=0.1)
    scores[held] = trees.fit(X[own], y[own], sample_weight=weights[own]).predict_proba(X[held])[:, 1]
    trees.save_model(f"{{fold}}.ubj")
print(roc_auc_score(y, scores, sample_weight=weights))
"""
PREDICT = f"""{READ}
scores = [xgboost.Booster(model_file=f"{{fold}}.ubj").inplace_predict(X) for fold in range(5)]
pd.DataFrame({{"EventId": events.EventId, "score": np.mean(scores, 0)}}).to_csv("bare.csv", index=False)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=lambda name: str(Path(name).resolve()))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pd.read_csv(given.events, nrows=1000).to_csv(f"{folder}/few.csv", index=False)

        def seconds(*arguments):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )
            return time.perf_counter() - start

        times = [
            [
                seconds("-m", "sigsift", "train", given.events, "-o", f"run{n}", "--model=xgboost"),
                seconds("-c", TRAIN, given.events),
                seconds("-m", "sigsift", "predict", f"run{n}", "few.csv", "-o", "ours.csv"),
                seconds("-c", PREDICT, "few.csv"),
            ]
            for n in range(given.rounds)
        ]
    for name, (ours, bare) in zip(
        ("train", "predict"), np.median(times, 0).reshape(2, 2), strict=True
    ):
        print(f"{name}: {ours:.2f} s against {bare:.2f} s, {ours / bare:.2f} times")


if __name__ == "__main__":
    main()
