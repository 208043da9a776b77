"""Networks as scikit-learn estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from sigsift.errors import InputError, check_choice
from sigsift.estimator import (
    Classifier,
    Estimator,
    Seed,
    default_config,
    in_chunks,
    is_count,
    resolve_seed,
)
from sigsift.features.scaling import WeightedScaler
from sigsift.kinematics import Array
from sigsift.networks import spec, symmetry, training
from sigsift.networks.schedules import SCHEDULES
from sigsift.networks.steps import Examples, Method, Trainer
from sigsift.stats.splits import checked_groups, held_out_share
from sigsift.stats.weights import checked_weights, unit_mean
from sigsift.storage.objects import State, if_fitted, storable

_CHOICES = {
    "activation": spec.ACTIVATIONS,
    "penalised": ("first", "all"),
    "optimizer": ("adam", "sgd"),
    "schedule": (None, *SCHEDULES),
    "stop_metric": training.STOP_METRICS,
    "trainer": ("auto", "numba", "jax"),
    "device": ("cpu", "gpu"),
}
FITTED = ("n_features_in_", "network_", "scaler_", "images_", "layers_", "learning_curve_")


@if_fitted
def add_images(state: State) -> State:
    """Version 1 averaged these images, whatever `even_images` comes to give."""
    k = np.arange(state["copies"], dtype=np.float32)
    angles = 2 * np.pi * k / state["copies"]
    images = np.column_stack([np.cos(angles), np.sin(angles), (-1) ** k, (-1) ** (k // 2)])
    return state | {"images_": images}


@dataclass(eq=False, repr=False, kw_only=True)
class _Network(Estimator):
    hidden: tuple[int, ...] = (96, 96, 96)
    activation: str = "silu"
    block_size: int = 3
    dense: bool = False
    dropout: float = 0.0
    input_dropout: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    penalised: str = "first"
    connections: int | None = None
    initial_deviation: float | None = None
    standardise: bool = True
    symmetry: tuple[int, int] = (0, 0)
    copies: int = 4
    optimizer: str = "adam"
    learning_rate: float | None = None
    schedule: str | None = None
    weight_decay: float = 0.0
    epochs: int = 30
    batch_size: int = 128
    emphasis: bool = False
    patience: int | None = None
    stop_metric: str = "loss"
    validation_fraction: float = 0.15
    trainer: str = "auto"
    device: str = "cpu"
    random_state: Seed = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        self._demand_counts(
            "block_size", "epochs", "batch_size", "connections", "patience", "copies"
        )
        for name in ("dropout", "input_dropout", "validation_fraction"):
            self._demand(name, 0 <= getattr(self, name) < 1, "at least 0 and below 1")
        for name in ("l1", "l2", "weight_decay"):
            self._demand(name, getattr(self, name) >= 0, "at least 0")
        self._demand(
            "learning_rate", self.learning_rate is None or self.learning_rate > 0, "positive"
        )
        widths = np.ravel(self.hidden)
        self._demand("hidden", len(widths) > 0 and all(map(is_count, widths)), "a list of widths")
        if self.activation in ("lwta", "maxout"):
            rule = f"multiples of the block size, {self.block_size}"
            self._demand("hidden", not (widths % self.block_size).any(), rule)
        self._demand(
            "weight_decay", self.optimizer == "adam" or not self.weight_decay, "0 with SGD"
        )
        if self.trainer == "numba" and not self._suits_kernel(self._network(1, 1, True)):
            raise InputError(
                "The Numba trainer takes plain LWTA networks with blocks of 3, SGD and a CPU. "
                "Use trainer='jax' or 'auto' for this one."
            )

    def _network(self, inputs: int, outputs: int, classifies: bool) -> spec.Network:
        return spec.Network(
            inputs, tuple(np.ravel(self.hidden).tolist()), outputs, self.activation, self.block_size,
            self.dense, self.dropout, self.input_dropout, classifies, (self.symmetry[0], self.symmetry[1]),
        )  # fmt: skip

    def _suits_kernel(self, network: spec.Network) -> bool:
        plain = network.fits_kernel and not any(network.symmetry)
        return plain and self.optimizer == "sgd" and self.device == "cpu"

    def _method(self, network: spec.Network) -> Method:
        def by_layer(penalty: float) -> tuple[float, ...]:
            later = float(penalty) if self.penalised == "all" else 0.0
            return float(penalty), *[later] * len(network.hidden)

        l1, l2 = by_layer(self.l1), by_layer(self.l2)
        return Method(network, self.batch_size, l1, l2, self.optimizer, self.weight_decay)

    def _settings(self, seed: int) -> training.TrainingSettings:
        if self.optimizer == "sgd":
            schedule, usual_rate = self.schedule or "melis", 0.1
        else:
            schedule = self.schedule or ("constant" if self.patience else "one-cycle")
            usual_rate = 0.001 if schedule == "constant" else 0.005
        rate = self.learning_rate or usual_rate
        return training.TrainingSettings(
            self.epochs, rate, schedule, seed, self.emphasis, self.patience, self.stop_metric
        )

    def _trainer_class(self) -> Callable[..., Trainer]:
        if self.trainer != "jax" and self._suits_kernel(self.network_):
            from sigsift.networks.numba_trainer import NumbaTrainer

            return NumbaTrainer
        from sigsift.networks.jax_trainer import JaxTrainer

        return partial(JaxTrainer, device=self.device)

    def _train(
        self,
        X: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: ArrayLike | None,
        classifies: bool,
    ) -> None:
        self.check()
        if self.emphasis and targets.shape[1] != 2:
            raise InputError("The emphasis near the cut needs two classes. Set emphasis=False.")
        if self.stop_metric != "loss" and not classifies:
            raise InputError("A regressor has no AUC-PR. Set stop_metric='loss'.")
        seed, weights = resolve_seed(self.random_state), unit_mean(weights)
        self.network_ = self._network(X.shape[1], targets.shape[1], classifies)
        self.scaler_ = WeightedScaler().fit(X, sample_weight=weights) if self.standardise else None
        self.images_ = symmetry.even_images(self.copies)
        moving = 2 * self.symmetry[0] + self.symmetry[1]
        self._demand(
            "symmetry", min(self.symmetry) >= 0 and moving <= X.shape[1], "within the columns"
        )
        if self.scaler_ is not None:
            symmetry.respect(self.scaler_, self.network_.symmetry)
        inputs, targets = self._scaled(X), targets.astype(np.float32)

        held = self._held_out(weights, targets.argmax(1), checked_groups(groups, len(X)), seed)
        learned, other = (
            (Examples(inputs[rows], targets[rows]), weights[rows]) for rows in (~held, held)
        )
        layers, connected = spec.initial_layers(
            self.network_, seed, self.initial_deviation, self.connections
        )
        method = self._method(self.network_)
        make_trainer = partial(self._trainer_class(), method, learned[0], connected=connected)
        trained = training.train(
            make_trainer,
            method,
            self._settings(seed),
            layers,
            learned,
            other if held.any() else None,
        )
        self.layers_ = trained.best_layers or []
        self.learning_curve_ = {"training loss": np.array(trained.losses)}
        if trained.held_out:
            name = "validation loss" if self.stop_metric == "loss" else "validation 1 - AUC-PR"
            self.learning_curve_[name] = np.array(trained.held_out)

    def _held_out(
        self, weights: np.ndarray, classes: np.ndarray, groups: np.ndarray | None, seed: int
    ) -> np.ndarray:
        if self.patience is None:
            return np.zeros(len(weights), bool)
        return held_out_share(classes, self.validation_fraction, seed, groups) & (weights > 0)

    @default_config
    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return np.nan_to_num(X) if self.scaler_ is None else self.scaler_.transform(X)

    def _sums(self, X: ArrayLike) -> np.ndarray:
        X = self._inputs(X)
        if self.network_.fits_kernel:
            from sigsift.networks.numba_trainer import outputs

            return self.mean_sums(self._scaled(X), partial(outputs, self.layers_)).astype(float)
        # In float32, BLAS for AVX2 would round a row by its place among the others.
        return in_chunks(lambda rows: self.mean_sums(rows.astype(float)), self._scaled(X), 512)

    def mean_sums(self, inputs: Array, run: Callable[[Array], Array] | None = None) -> Array:
        """Return the output layer's sums for scaled inputs, averaged over the symmetric copies."""
        run = run or partial(spec.forward, self.network_, spec.split_bias(self.layers_))
        moved = symmetry.copies(inputs, self.network_.symmetry, self.images_)
        return sum(map(run, moved)) / len(moved)


@storable("NetworkClassifier", fitted=(*FITTED, "classes_"), upgrades=[add_images])
class NetworkClassifier(ClassifierMixin, Classifier, _Network):
    """A weighted neural network for two or more classes; NaN inputs count as undefined.

    Parameters
    ----------
    hidden : the width of each hidden layer.
    activation : "lwta", "maxout", "relu" or "silu". The first two work in blocks of `block_size`.
    dense : let each layer see the inputs and all earlier layers.
    dropout, input_dropout : the share dropped after each hidden layer, and of the inputs.
    l1, l2 : the gradient gains `l1 * sign(w) + l2 * w` in the `penalised` layers, "first" or "all".
    connections : connect each first-layer unit only to this many inputs, drawn with replacement.
    initial_deviation : of the initial weights; by default 1/√inputs in each layer.
    standardise : scale the inputs with a `WeightedScaler`.
    symmetry : (planes, axial). The inputs start with `planes` pairs of (x, y) components, and
        then `axial` columns that change sign with z. Training rotates and reflects them at
        random, and prediction averages `copies` fixed images.
    optimizer : "adam", with a decoupled `weight_decay`, or "sgd" with momentum.
    schedule : "melis" (the default for SGD), "constant" (for Adam with `patience`) or "one-cycle".
    learning_rate : the schedule's peak; by default 0.1, 0.001 and 0.005 in those three cases.
    emphasis : Melis's extra weight for events near the HiggsML cut.
    patience : hold out `validation_fraction`, stop after this many epochs without a better
        `stop_metric` ("loss" or "auc-pr"), and keep the best epoch. Rows with equal `groups`
        in `fit` are one event, and are held out together.
    trainer : "numba" (LWTA in blocks of 3, SGD, CPU), "jax", or "auto" for Numba where it applies.
    device : "cpu" or "gpu", for training.

    Attributes: `layers_`, matrices of shape (inputs + 1, units), and `learning_curve_`.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on X of shape (events, features). Raises `DivergenceError` if it blows up."""
        X, y = self._fit_inputs(X, y)
        codes = self._encode(y)
        targets = np.eye(len(self.classes_), dtype=np.float32)[codes]
        self._train(X, targets, checked_weights(sample_weight, len(X)), groups, classifies=True)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        return softmax(self._sums(X), axis=1)


@storable("NetworkRegressor", fitted=(*FITTED, "offset_", "scale_"), upgrades=[add_images])
class NetworkRegressor(RegressorMixin, _Network):
    """A network that minimises the weighted squared error. See `NetworkClassifier`."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on X of shape (events, features), with the target standardised."""
        X, y = self._fit_inputs(X, y, y_numeric=True)
        weights, y = checked_weights(sample_weight, len(X)), y.astype(float)
        self.offset_ = float(np.average(y, weights=weights))
        self.scale_ = float(np.average(np.square(y - self.offset_), weights=weights)) ** 0.5 or 1.0
        self._train(
            X, ((y - self.offset_) / self.scale_)[:, None], weights, groups, classifies=False
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predictions of shape (events,)."""
        return self._sums(X)[:, 0] * self.scale_ + self.offset_
