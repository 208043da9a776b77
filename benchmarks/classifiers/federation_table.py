"""The Federation's variants, and the cells of its paper's Table 1, on the same folds.

python benchmarks/classifiers/federation_table.py EVENTS [variants|xgboost|mlp ...] [--folds N] [--seed N]
"""

import argparse
import copy
import hashlib
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sigsift import UMAPRouter
from sigsift.learning.members import fit_member, out_of_fold
from sigsift.stats.comparison import ams_difference, paired_differences
from sigsift.stats.cuts import cross_select
from sigsift.tasks.workers import Workers
from sigsift.workflow.preparing import prepare

BOTH = {"resample": "rwo+cnn-tomek"}
ROUTERS = {}


class SharedRouter(UMAPRouter):
    """Fitted once a fold, so that two Federations differ by their experts alone."""

    def fit(self, X, y=None, sample_weight=None):
        key = hashlib.sha256(np.ascontiguousarray(X)).digest()
        if key not in ROUTERS:
            ROUTERS[key] = UMAPRouter(**self.get_params()).fit(X, y, sample_weight)
        return copy.deepcopy(ROUTERS[key])


def table_one(expert):
    paper = {"expert": expert, "variant": "paper"}
    return {
        "Single classifier": (expert, {}),
        "One for each jet count": ("per-category", {"expert": expert}),
        "Federation": ("federation", paper),
        "Federation, resampled": ("federation", paper | BOTH),
        "Single classifier, resampled": (expert, BOTH),
        "Federation, reweighted": ("federation", paper | {"resample": "reweight"}),
    }


TABLES = {
    "variants": {"xgboost": ("xgboost", {})}
    | {v: ("federation", {"variant": v}) for v in ("corrected", "averaged", "soft", "paper")},
    "xgboost": table_one("xgboost"),
    "mlp": table_one("mlp"),
}


def train(path, **options):
    with tempfile.TemporaryDirectory() as scratch:
        prepared = prepare(path, options, None, Path(scratch), Workers())
    problem = prepared.problem
    if options["model"] == "federation":
        problem.estimator.router = SharedRouter(**problem.estimator.router.get_params())
    members = [fit_member(problem, number) for number in range(problem.split.members)]
    scores = out_of_fold(members, problem.split, problem.folds)[:, 1].astype(np.float32)
    events, significance = prepared.dataset.events.scored(scores), prepared.manifest.significance
    experts = [len(getattr(member.estimator, "experts_", [0])) for member in members]
    return events, cross_select(events, problem.folds[0], significance), significance, experts


def show(path, rows, **options):
    print("| Model | Experts | AUC | Δ AUC | Log loss | Δ log loss | AMS | Δ AMS |")
    print("|---" * 8 + "|")
    first = None
    for name, (model, parameters) in rows.items():
        events, selected, ams, experts = train(path, model=model, parameters=parameters, **options)
        gaps = ["", "", ""]
        if first is None:
            first = events, selected
        else:
            paired = paired_differences([first[0], events])[0]
            gaps = [
                paired["auc"].shown(4),
                paired["log_loss"].shown(3),
                ams_difference(events, first[1], selected, ams, 10_000).shown(2),
            ]
        print(
            f"| {name} | {'–'.join(map(str, sorted({min(experts), max(experts)})))} "
            f"| {events.auc():.4f} | {gaps[0]} | {events.log_loss():.3f} | {gaps[1]} "
            f"| {ams(*events.yields(selected)):.2f} | {gaps[2]} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with threadpool_limits(1):
        for table in given.tables:
            print(f"\n{table}, {given.folds} folds, seed {given.seed}\n")
            show(given.events, TABLES[table], folds=given.folds, seed=given.seed)
