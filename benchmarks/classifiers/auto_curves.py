"""Learning curves of `auto`, and of each ingredient with the sizes of other numbers of events.

python benchmarks/classifiers/auto_curves.py FOLDER SAMPLE COUNT [COUNT ...] [--efforts ...] [--resized]
"""

import argparse
import time

import large_samples
from auto_events import figures
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sigsift import AutoClassifier, TreesClassifier
from sigsift.estimator import fit_weighted, fresh


class Alone:
    """One copy of an ingredient, with the settings that `events` would get."""

    def __init__(self, objects, number, events):
        item = AutoClassifier(objects).recipe(events)[number]
        self.name, estimator = item.name, fresh(item.estimator, 0)
        if hasattr(estimator, "sized"):
            estimator.set_params(**estimator.sized(events) | {"weight_decay": None})
        self.model = make_pipeline(item.transformer, estimator) if item.transformer else estimator

    def fit(self, X, y, weights):
        fit_weighted(self.model, X, y, weights)

    def predict_proba(self, X):
        return self.model.predict_proba(X)


def models(objects, count, given):
    """Groups of named models. Each is compared with the first of its group."""
    if given.efforts:
        yield [("xgboost", TreesClassifier())] * (len(given.efforts) == 1) + [
            (effort, AutoClassifier(objects, effort=effort, random_state=0))
            for effort in given.efforts
        ]
    for number in range(len(AutoClassifier(objects).recipe(count))) if given.resized else ():
        group = [(size, Alone(objects, number, size)) for size in (count, count // 8, count * 8)]
        yield [(f"{model.name}, sized for {size:,}", model) for size, model in group]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sample", choices=large_samples.NAMES)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--efforts", nargs="*", default=["standard"])
    parser.add_argument("--resized", action="store_true")
    given = parser.parse_args()
    sample = large_samples.load(given.sample, given.folder, max(given.counts))
    print("| Events | Model | AUC | Log loss | AUC gained | CPU seconds |")
    for count in given.counts:
        for group in models(sample.objects, count, given):
            first = None
            for name, model in group:
                start = time.process_time()
                found = sample.scored(model, count)
                seconds = time.process_time() - start
                cells = figures(found.labels, found.weights, found.scores, first)
                print(f"| {count:,} | {name} | {cells} | {seconds:.0f} |", flush=True)
                first = found.scores if first is None else first


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
