"""The Federation paper: its Table 1 with a control, its search, its maps and its times.

The protocol is the paper's: train once, take the raw peak's cut from the validation events,
and judge on the test events. They are drawn at random, in the Kaggle sets' proportions.
"""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sigsift import FederationClassifier, UMAPRouter
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.estimator import fit_weighted, fresh
from sigsift.events import Events
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.learning.presets import build
from sigsift.report.federation import map_figure
from sigsift.report.style import BACKGROUND, SIGNAL, single
from sigsift.stats.bootstrap import ams_interval
from sigsift.stats.cuts import choose_cut, passes
from sigsift.stats.significance import Significance
from sigsift.stats.weights import balanced
from sigsift.studies.common import with_differences
from sigsift.studies.mnist import digits
from sigsift.studies.plans import Outcome, Setup, Study, Trial, study_of, subset

_SHARES = np.array([250, 350]) / 800  # where the validation and the test events begin
_RESAMPLES = 100_000
_MAPPED = 6000
_GRID = {"search_neighbors": (15, 50), "search_min_dist": (0.1, 0.5, 0.95)}
_BOTH = {"resample": "rwo+cnn-tomek"}
_METHODS: dict[str, tuple[str | None, dict[str, str]]] = {
    "single": (None, {}),
    "per jet count": ("per-category", {}),
    "Federation": ("federation", {"variant": "paper"}),
    "Federation, resampled": ("federation", {"variant": "paper", **_BOTH}),
    "single, resampled": (None, _BOTH),
}
# Rough costs, as the dense arithmetic that takes as long.
_ROUTER_COST, _EVENT_COST = 3e11, 2e7


def study(setup: Setup) -> Study:
    """Ten cells, the grid search and, given digits, Figure 2."""
    order = setup.shuffled(len(setup.events), 1)
    parts = [
        subset(setup.events, rows) for rows in np.split(order, (_SHARES * len(order)).astype(int))
    ]
    trials, cost = {}, _EVENT_COST * len(parts[0])
    for expert in ("xgboost", "mlp"):
        for method, (model, parameters) in _METHODS.items():
            estimator = _estimator(setup, model, expert, parameters)
            router_cost = _ROUTER_COST if model == "federation" else 0
            trials[f"{expert}: {method}"] = Trial(
                partial(_cell, estimator, *parts), 1, cost + router_cost
            )
    searching = _estimator(setup, "federation", "xgboost", {"variant": "paper", **_GRID})
    trials["search"] = Trial(partial(_search, searching, *parts[:2]), 1, 7 * (cost + _ROUTER_COST))
    if setup.mnist:
        trials["digits"] = Trial(
            partial(_digits_map, setup, *digits(setup, setup.mnist)), 1, 4 * _ROUTER_COST
        )
    return study_of(setup.events, partial(_conclude, parts[1], parts[2]), trials)


def _router_budget(setup: Setup) -> dict[str, int]:
    """A budget too small for the router's defaults shortens it too."""
    return {"steps": 75 * setup.budget.epochs, "trials": 3} if setup.budget.epochs < 20 else {}


def _estimator(
    setup: Setup, model: str | None, expert: str, parameters: dict[str, Any]
) -> BaseEstimator:
    parameters = (
        parameters
        | ({"expert": expert} if model else {})
        | (_router_budget(setup) if model == "federation" else {})
    )
    # Early stopping on AUC-PR, as in the paper; the budget caps the network's epochs.
    parameters |= (
        {"epochs": 7 * setup.budget.epochs}
        if expert == "mlp"
        else {"patience": 20, "stop_metric": "auc-pr"}
    )
    settings = Settings.checked({"model": model or expert, "parameters": parameters}, "The study")
    # With one seed, the cells have the same router and differ only in their experts.
    return fresh(build(settings, Analysis(features=list(HIGGSML_FEATURES))), setup.seed)


def _cell(
    estimator: BaseEstimator, training: Events, validation: Events, test: Events
) -> dict[str, object]:
    start = time.perf_counter()
    fit_weighted(
        estimator,
        training.features,
        training.labels.astype(int),
        balanced(training.weights, training.labels),
    )
    times = {"seconds": time.perf_counter() - start}
    result: dict[str, object] = {
        "scores": [estimator.predict_proba(part.features)[:, 1] for part in (validation, test)]
    }
    if isinstance(estimator, FederationClassifier):
        slowest = max(expert.seconds for expert in estimator.experts_)
        times |= {
            "experts": len(estimator.experts_),
            "common_seconds": estimator.router_seconds_,
            "slowest_expert_seconds": slowest,
        }
        shown = training.features[:_MAPPED]
        result["map"] = (
            estimator.router_.transform(shown),
            estimator.router_.predict(shown),
            training.labels[:_MAPPED],
        )
    return result | {"times": times}


def _search(
    estimator: BaseEstimator, training: Events, validation: Events
) -> list[dict[str, float]]:
    held = validation.features, validation.labels, validation.weights
    return estimator.fit(
        training.features, training.labels, balanced(training.weights, training.labels), held
    ).search_


def _digits_map(setup: Setup, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Digits that the encoder wasn't fitted on."""
    router = replace(
        UMAPRouter(min_dist=0.1, standardise=False, random_state=setup.seed),
        **_router_budget(setup),
    )
    learned, other = np.array_split(setup.shuffled(len(y), 1), 2)
    return router.fit(X[learned], y[learned]).transform(X[other[:_MAPPED]]), y[other[:_MAPPED]]


def _conclude(validation: Events, test: Events, results: dict[str, Any]) -> Outcome:
    significance, rows = Significance(), []
    for expert in ("xgboost", "mlp"):
        table_rows, scorings = [], []
        for name in (f"{expert}: {method}" for method in _METHODS):
            chosen, judged = (
                part.scored(s)
                for part, s in zip((validation, test), results[name]["scores"], strict=True)
            )
            selected = passes(judged.scores, choose_cut(chosen, significance, "peak"))
            low, high = ams_interval(judged, selected, significance, _RESAMPLES) or (np.nan, np.nan)
            table_rows.append(
                {
                    "model": name,
                    "ams": float(significance(*judged.yields(selected))),
                    "ams_low": low,
                    "ams_high": high,
                    "auc": judged.auc(),
                }
            )
            scorings.append(judged)
        rows += with_differences(table_rows, scorings)

    figure, axes = single("Test AMS, with its 95% interval", "")
    figure.subplots_adjust(left=0.47)
    names = [row["model"] for row in rows]
    axes.hlines(
        names, [row["ams_low"] for row in rows], [row["ams_high"] for row in rows], BACKGROUND
    )
    axes.plot([row["ams"] for row in rows], names, "o")
    axes.tick_params("y", which="minor", left=False, right=False)
    axes.invert_yaxis()
    points, clusters, labels = results["xgboost: Federation"]["map"]
    figures = {
        "": figure,
        "-clusters": map_figure(
            points, clusters, [f"Expert {n}" for n in range(clusters.max() + 1)]
        ),
        "-labels": map_figure(
            points, labels.astype(int), ["Background", "Signal"], [BACKGROUND, SIGNAL]
        ),
    }
    if "digits" in results:
        classes, groups = np.unique(results["digits"][1], return_inverse=True)
        figures["-digits"] = map_figure(results["digits"][0], groups, list(map(str, classes)))
    times = [{"model": row["model"], **results[row["model"]]["times"]} for row in rows]
    return Outcome({"": rows, "-search": results["search"], "-times": times}, figures)
