"""The network over particles and their pairs, as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from math import log2
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from sigsift.errors import check_choice
from sigsift.estimator import Classifier, Seed, in_chunks, resolve_seed
from sigsift.features.pairs import SlotFeatures
from sigsift.kinematics import Array
from sigsift.networks import spec, training
from sigsift.networks.guided import guided_targets
from sigsift.networks.pair_spec import KINEMATICS, PairNetwork
from sigsift.networks.sizes import Sizes
from sigsift.networks.steps import Examples, Method
from sigsift.stats.weights import checked_weights, unit_mean
from sigsift.storage.objects import storable

_FEW_FEATURES = 8  # of the event's own; more of them earn the head a second layer
_PAIRS_AT_ONCE = 4096  # in prediction, which keeps their activations in the cache


@storable(
    "PairNetworkClassifier",
    fitted=("n_features_in_", "classes_", "features_", "network_", "layers_", "learning_curve_"),
)
@dataclass(eq=False, repr=False)
class PairNetworkClassifier(ClassifierMixin, Classifier):
    """A network over an event's particles and their pairs, which also takes the other columns.

    It doesn't depend on the order within a collection, on padding, or on a rotation about the
    beam. Each setting that is None follows from the events.

    Parameters
    ----------
    objects : a name for each particle, with its columns by position or, in a data frame, by name:
        (pT, η or None, φ), then perhaps its mass or None, and then any fields such as a tag.
        `jets[0]`, `jets[1]` and so on form a collection. A particle without a positive pT is absent.
    width : units for each particle and each pair. The head has twice as many.
    learning_rate, weight_decay : of AdamW, in one cycle.
    guidance : the weight of a second task, each event's band of weight within its class.
    device : "cpu" or "gpu", for training.
    """

    objects: Any = None
    _: KW_ONLY
    width: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    guidance: float | None = None
    device: str = "cpu"
    random_state: Seed = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        check_choice("device", self.device, ("cpu", "gpu"))
        self._demand_counts("width", "epochs", "batch_size")
        rate = self.learning_rate
        self._demand("learning_rate", rate is None or rate > 0, "positive")
        for name in ("weight_decay", "guidance"):
            self._demand(name, (getattr(self, name) or 0) >= 0, "at least 0")

    def sized(self, events: int, guidance: float = 0.0) -> dict[str, Any]:
        """Return the settings for this many training events."""
        grown = Sizes(events).grown
        usual = {
            "width": 16 * round(grown(1.7, 0.15, 2, 4)),
            "epochs": round(min(grown(22, 0.2, 12, 22), grown(22, -0.3, 8, 22))),
            "batch_size": 2 ** round(log2(grown(128, 0.3, 32, 512))),
            "learning_rate": grown(0.025, -0.2, 0.005, 0.025),
            "weight_decay": max(grown(0.055, -0.5, 0, 0.2), grown(0.055, -0.25, 0.01, 0.055))
            * (1 + 0.6 * guidance),
        }
        return {k: v if getattr(self, k) is None else getattr(self, k) for k, v in usual.items()}

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X of shape (events, features). Raises `DivergenceError` if it blows up."""
        from sigsift.networks.jax_trainer import JaxTrainer

        self.check()
        X, y = self._fit_inputs(X, y)
        codes, weights = self._encode(y), unit_mean(checked_weights(sample_weight, len(X)))
        guidance = _usual_guidance(codes, weights) if self.guidance is None else self.guidance
        targets, weights = guided_targets(codes, weights, guidance)
        self.features_ = SlotFeatures(self.objects).fit(self._named(X))
        examples = Examples(self._arranged(X), targets)

        size, seed = self.sized(len(X), guidance), resolve_seed(self.random_state)
        network = self._network(examples, size["width"])
        free = (0.0,) * len(network.shapes)
        method = Method(network, size["batch_size"], free, free, "adam", size["weight_decay"])
        trained = training.train(
            partial(JaxTrainer, method, examples, connected=None, device=self.device),
            method,
            training.TrainingSettings(size["epochs"], size["learning_rate"], "one-cycle", seed),
            spec.initial_layers(network, seed, None, None)[0],
            (examples, unit_mean(weights)),
        )
        *hidden, last = trained.state[0]
        self.layers_ = [*hidden, last[:, : len(self.classes_)].copy()]
        self.network_ = replace(network, outputs=len(self.classes_))
        self.learning_curve_ = {"training loss": np.array(trained.losses)}
        return self

    def _network(self, examples: Examples, width: int) -> PairNetwork:
        slots, event_inputs = len(self.features_.columns_), self.features_.event_[-1].n_features_in_
        each = (examples.inputs.shape[1] - event_inputs) // slots - len(KINEMATICS)
        head = (2 * width,) * (2 if event_inputs > _FEW_FEATURES else 1)
        return PairNetwork(
            2 * width + event_inputs, head, examples.targets.shape[1], "silu",
            slots=slots, slot_features=each, width=width,
        )  # fmt: skip

    def _arranged(self, X: np.ndarray) -> np.ndarray:
        return self.features_.transform(self._named(X))

    def sums(self, arranged: Array) -> Array:
        """Return the output layer's sums, for rows that `features_` has arranged."""
        return spec.forward(self.network_, spec.split_bias(self.layers_), arranged)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        X = self._inputs(X)
        rows = -(-2 * _PAIRS_AT_ONCE // self.network_.slots**2)
        sums = in_chunks(lambda part: in_chunks(self.sums, self._arranged(part), rows), X, 25_000)
        return softmax(sums.astype(float), axis=1)


def _usual_guidance(codes: np.ndarray, weights: np.ndarray) -> float:
    """The second task makes up for what uneven weights waste, and otherwise only distracts."""
    weights_by_class = [weights[codes == code] for code in np.unique(codes[weights > 0])]
    waste = float(
        np.mean([w.var(dtype=float) / w.mean(dtype=float) ** 2 for w in weights_by_class])
    )
    return float(np.clip(round(9 * (waste - 0.4), 1), 0, 3))
