"""Melis's studies that change one thing: features, penalties, data size or activation."""

from functools import partial

import numpy as np

from sigsift import MelisFeatures
from sigsift import kinematics as kin
from sigsift.features.melis import AZIMUTHS, extra_features, logged
from sigsift.report.inputs import shapes_figure
from sigsift.stats.histograms import Shapes
from sigsift.studies.common import bag_trial, cutoff_figure, network, summary, with_differences
from sigsift.studies.plans import Outcome, Setup, Study, Trial, study_of

_PAPER_EPOCHS = 200


def _compared(setup: Setup, trials: dict[str, Trial]) -> Study:
    """Each variant against the first, on the same events."""

    def conclude(results: dict[str, np.ndarray]) -> Outcome:
        scorings = {name: setup.events.scored(scores.mean(0)) for name, scores in results.items()}
        rows = [{"variant": name, **summary(events)} for name, events in scorings.items()]
        return Outcome(
            {"": with_differences(rows, list(scorings.values()))}, {"": cutoff_figure(scorings)}
        )

    return study_of(setup.events, conclude, trials)


def _columns(setup: Setup) -> dict[str, np.ndarray]:
    return dict(zip(kin.HIGGSML_FEATURES, setup.events.features.T.astype(float), strict=True))


def feature_histograms(setup: Setup) -> Study:
    """Figure 3: the ten added features by class, and how far each alone separates them."""
    events = setup.events

    def conclude(_: dict[str, object]) -> Outcome:
        rows, shapes = [], []
        for name, values in extra_features(_columns(setup)).items():
            shapes.append(by_class := Shapes.of(values, events.weights, events.labels, None))
            b, s = by_class.sums / by_class.sums.sum(1, keepdims=True)
            separation = (
                np.sum(np.square(s - b) / np.maximum(s + b, 1e-12)) / 2
            )  # as TMVA defines it
            rows.append(
                {
                    "feature": name,
                    "defined": float(np.mean(~np.isnan(values))),
                    "separation": float(separation),
                }
            )
        return Outcome(
            {"": rows}, {"": shapes_figure([str(row["feature"]) for row in rows], shapes)}
        )

    return study_of(events, conclude, {})


def features(setup: Setup) -> Study:
    """Figure 4, and the remarks of sections 3.1, 3.2 and 7."""
    raw = _columns(setup)
    original, extra = logged(raw), extra_features(raw)
    without = {name: x for name, x in original.items() if name not in AZIMUTHS}
    relative = {name: kin.wrap(raw[name] - raw[AZIMUTHS[0]]) for name in AZIMUTHS[1:]}
    flagged = ("DER_mass_MMC", "PRI_jet_leading_pt", "PRI_jet_subleading_pt")  # the three patterns
    sets = {
        "winning 35": without | extra,
        "original 30": original,
        "no azimuths": without,
        "primary only": {name: x for name, x in original.items() if name.startswith("PRI")},
        "35 and indicators": without
        | extra
        | {f"no {name}": np.isnan(raw[name]) for name in flagged},
        "azimuths from the tau": without | relative,
    }
    matrices = {
        name: np.array(list(columns.values()), np.float32).T for name, columns in sets.items()
    }
    return _compared(
        setup, {name: bag_trial(setup, X, network(setup)) for name, X in matrices.items()}
    )


def _changed_networks(changes: dict[str, dict[str, object]], setup: Setup) -> Study:
    X = MelisFeatures().fit_transform(setup.events.features)
    return _compared(
        setup,
        {name: bag_trial(setup, X, network(setup, **change)) for name, change in changes.items()},
    )


# Figure 5, and section 4.
regularisation = partial(
    _changed_networks,
    {
        "winning": {},
        "no L1 or L2": {"l1": 0.0, "l2": 0.0},
        "input dropout 0.1": {"input_dropout": 0.1},
    },
)
activations = partial(
    _changed_networks, {name: {"activation": name} for name in ("lwta", "maxout", "relu")}
)


def data_size(setup: Setup) -> Study:
    """Figure 6. Below the paper's 200 epochs, fewer events get more, lest they be undertrained."""
    X, order, trials = (
        MelisFeatures().fit_transform(setup.events.features),
        setup.shuffled(len(setup.events), 1),
        {},
    )
    for share in (1.0, 0.7, 0.5, 0.3, 0.1):
        epochs = max(setup.budget.epochs, min(_PAPER_EPOCHS, round(setup.budget.epochs / share)))
        trials[f"{share:.0%}"] = bag_trial(
            setup, X, network(setup, epochs=epochs), order[: round(share * len(X))]
        )
    return _compared(setup, trials)
