"""Melis's Table 1: activations and an L1 penalty on permutation-invariant MNIST.

The paper gives only the architectures and the penalty. The rest is SGD with one cycle of the
learning rate, the dropout that is usual for MNIST, and maxout's blocks of 5.
"""

import hashlib
from functools import partial

import numpy as np

from sigsift import CVBaggingClassifier, NetworkClassifier
from sigsift.errors import InputError
from sigsift.report.style import single
from sigsift.studies.common import deviation
from sigsift.studies.digits import read_digits
from sigsift.studies.plans import Outcome, Setup, Study, Trial, operations

_FOLDS = 7
_LAYERS_AND_BLOCKS = {"relu": (3, 1), "maxout": (2, 5), "lwta": (3, 3)}


def digits(setup: Setup, place: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the digits within the budget."""
    X, y = read_digits(place)
    rows = np.sort(setup.shuffled(len(y))[: setup.budget.events])
    return X[rows], y[rows]


def digits_network(setup: Setup, activation: str, l1: float) -> NetworkClassifier:
    """Return the network of one row of the table, within the budget."""
    layers, block = _LAYERS_AND_BLOCKS[activation]
    return NetworkClassifier(
        hidden=(-(-2 * setup.budget.width // block) * block,) * layers,
        activation=activation,
        block_size=block,
        dropout=0.5,
        input_dropout=0.2,
        l1=l1,
        standardise=False,
        initial_deviation=deviation(setup),
        optimizer="sgd",
        schedule="one-cycle",
        learning_rate=0.3,
        epochs=setup.budget.epochs,
        batch_size=96,
        device=setup.device,
    )


def table(setup: Setup) -> Study:
    """Six networks, each in 7 stratified folds."""
    if setup.data is None:
        raise InputError("The study mnist needs the digits: give their folder with --data.")
    X, y = digits(setup, setup.data)

    def run(network: NetworkClassifier) -> np.ndarray:
        bag = CVBaggingClassifier(
            network, folds=_FOLDS, balance=False, n_jobs=setup.jobs, random_state=setup.seed
        ).fit(X, y)
        return bag.classes_[bag.oof_proba_.argmax(1)] == y

    trials = {}
    for activation in _LAYERS_AND_BLOCKS:
        for l1 in (0.0, 1e-6):
            network = digits_network(setup, activation, l1)
            cost = operations(network, X.shape[1], (_FOLDS - 1) * len(y))
            name = f"{activation} with L1" if l1 else activation
            trials[name] = Trial(partial(run, network), _FOLDS, cost)
    return Study(hashlib.sha256(X.tobytes() + y.tobytes()).hexdigest(), False, _conclude, trials)


def _percent(values: np.ndarray) -> tuple[float, float]:
    return 100 * float(values.mean()), 100 * float(values.std() / np.sqrt(len(values)))


def _conclude(right: dict[str, np.ndarray]) -> Outcome:
    """Gains are paired: over ReLU with the same penalty, and of the penalty itself."""
    rows = []
    for name, is_right in right.items():
        activation, _, penalty = name.partition(" ")
        row = {"network": name, **dict(zip(("accuracy", "error"), _percent(is_right), strict=True))}
        for key, other in (("over_relu", f"relu {penalty}".strip()), ("from_l1", activation)):
            if other != name:
                row[key], row[f"{key}_error"] = _percent(is_right * 1.0 - right[other])
        rows.append(row)
    figure, axes = single("Cross-validated accuracy, %", "")
    figure.subplots_adjust(left=0.27)
    axes.errorbar(
        [row["accuracy"] for row in rows], list(right), xerr=[row["error"] for row in rows], fmt="o"
    )
    axes.tick_params("y", which="minor", left=False, right=False)
    return Outcome({"": rows}, {"": figure})
