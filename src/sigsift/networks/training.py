"""The loop over epochs, which is the same for both trainers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax

from sigsift.errors import DivergenceError
from sigsift.networks import schedules
from sigsift.networks.randomness import epoch_plan
from sigsift.networks.steps import Epoch, Examples, Method, State, Trainer
from sigsift.storage.checkpoints import Checkpoint
from sigsift.storage.objects import storable
from sigsift.tasks import progress

STOP_METRICS = ("loss", "auc-pr")
_DIVERGED = 10  # times the loss of a network that outputs zeros


@dataclass(frozen=True)
class TrainingSettings:
    """How long and how fast to train."""

    epochs: int
    learning_rate: float
    schedule: str
    seed: int
    emphasis: bool = False
    patience: int | None = None
    stop_metric: str = "loss"


@storable("Course")
@dataclass
class TrainingState:
    """Everything that a training carries from one epoch to the next."""

    state: State
    weights: np.ndarray
    losses: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)  # lower is better
    best_layers: list[np.ndarray] | None = None


def train(
    make_trainer: Callable[[State], Trainer],
    method: Method,
    settings: TrainingSettings,
    layers: list[np.ndarray],
    training: tuple[Examples, np.ndarray],
    validation: tuple[Examples, np.ndarray] | None = None,
) -> TrainingState:
    """Train from `layers`. With `validation`, stop early and keep the best epoch's layers."""
    examples, weights = training
    moments = 1 if method.optimizer == "sgd" else 2
    checkpoint = Checkpoint((method, settings), *examples, weights, *layers)
    blank_moments = [[np.zeros_like(layer) for layer in layers]] * moments
    current = checkpoint.load() or TrainingState([layers, *blank_moments], weights)
    trainer = make_trainer(current.state)
    while len(current.losses) < settings.epochs and not _out_of_patience(current, settings):
        epoch = len(current.losses)
        if settings.emphasis and schedules.emphasis_is_due(epoch, settings.epochs):
            margins = np.diff(trainer.outputs(examples.inputs))[:, 0]
            current.weights = schedules.emphasised(weights, examples.targets.argmax(1), margins)
        current.losses.append(trainer.run(_epoch(method, settings, epoch, current.weights)))
        if not np.isfinite(current.losses[-1]):
            raise _diverged(current, settings)
        if validation is not None:
            _validate(trainer, method, settings, current, *validation)
        if checkpoint.is_due:
            current.state = trainer.state()
            checkpoint.save(current)
        progress.report((epoch + 1) / settings.epochs)

    current.state = trainer.state()
    current.best_layers = current.best_layers or current.state[0]
    blank = mean_loss(np.zeros_like(examples.targets), examples.targets, weights, method)
    finite = all(np.isfinite(layer).all() for layer in current.best_layers)
    if not finite or current.losses[-1] > _DIVERGED * max(blank, 0.5):
        raise _diverged(current, settings)
    return current


def _epoch(method: Method, settings: TrainingSettings, number: int, weights: np.ndarray) -> Epoch:
    steps = -(-len(weights) // method.batch_size)
    order, keys = epoch_plan(settings.seed, number, len(weights), len(method.network.hidden) + 2)
    rates, momentum = schedules.rates_and_momentum(
        settings.schedule, settings.learning_rate, number, settings.epochs, steps
    )
    if method.optimizer == "sgd":
        rates = rates * (1 - momentum)  # in Melis's program, though not in his paper
    return Epoch(order, keys, weights, rates.astype(np.float32), momentum, number * steps)


def mean_loss(sums: np.ndarray, targets: np.ndarray, weights: np.ndarray, method: Method) -> float:
    """Return what the trainers minimise, without the penalties."""
    softmax = method.network.softmax
    losses = -targets * log_softmax(sums, axis=1) if softmax else np.square(sums - targets) / 2
    return float(np.average(losses.sum(1, dtype=float), weights=weights))


def _validate(
    trainer: Trainer,
    method: Method,
    settings: TrainingSettings,
    current: TrainingState,
    held: Examples,
    weights: np.ndarray,
) -> None:
    sums = trainer.outputs(held.inputs)
    if not np.isfinite(sums).all():
        raise _diverged(current, settings)
    if settings.stop_metric == "loss":
        value = mean_loss(sums, held.targets, weights, method)
    else:
        value = 1 - _average_precision(log_softmax(sums, axis=1), held.targets, weights)
    if value < min(current.held_out, default=np.inf):
        current.best_layers = trainer.state()[0]
    current.held_out.append(value)


def _average_precision(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """AUC-PR of the second of two classes, or its mean over more."""
    from sklearn.metrics import average_precision_score

    present = np.flatnonzero(weights @ targets)
    classes = present[-1:] if targets.shape[1] == 2 else present
    areas = [
        average_precision_score(targets[:, k], scores[:, k], sample_weight=weights) for k in classes
    ]
    return float(np.mean(areas))


def _out_of_patience(current: TrainingState, settings: TrainingSettings) -> bool:
    if not current.held_out or settings.patience is None:
        return False
    return len(current.held_out) - 1 - int(np.argmin(current.held_out)) >= settings.patience


def _diverged(current: TrainingState, settings: TrainingSettings) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: the loss was {current.losses[-1]:.3g} in epoch {len(current.losses)}. "
        f"Lower learning_rate, which is {settings.learning_rate:g}."
    )
