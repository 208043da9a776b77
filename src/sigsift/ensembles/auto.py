"""The default model: networks and boosted trees, sized to the events and blended."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.pipeline import make_pipeline

from sigsift.ensembles.blending import Ingredient, blended_margins, fit_blend
from sigsift.errors import check_choice
from sigsift.features.base import Classifier, in_chunks, resolve_seed
from sigsift.features.conditioning import Conditioner
from sigsift.features.objects import ObjectFeatures
from sigsift.networks.estimators import NetworkClassifier
from sigsift.stats.weights import checked_weights, unit_mean
from sigsift.storage.objects import storable
from sigsift.trees import TreesClassifier

# Copies of the network and of the trees, and a factor on the length of each training.
EFFORTS = {"quick": (1, 1, 0.6), "standard": (3, 3, 1.0), "best": (10, 10, 1.5)}
_REFERENCE_EVENTS = 18_000  # where the recipe was measured
_SCORED_AT_ONCE = 25_000


@storable
@dataclass(eq=False, repr=False)
class AutoClassifier(ClassifierMixin, Classifier):
    """A blend of networks and boosted trees that needs no tuning.

    Parameters
    ----------
    objects : particles as `ObjectFeatures` takes them. They bring momenta, pairwise masses
        and angles, and the detector's symmetries. Without them, it is a general tabular model.
    effort : "quick", "standard" or "best".
    epochs : of each network; by default chosen from the number of events.
    device : where the networks train, "cpu" or "gpu".

    The probabilities are calibrated under the weights given. `parts_` holds the fitted
    ingredients with their blend weights.
    """

    objects: Any = None
    _: KW_ONLY
    effort: str = "standard"
    epochs: int | None = None
    device: str = "cpu"
    random_state: Any = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        check_choice("effort", self.effort, EFFORTS)
        self._demand_counts("epochs")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the ingredients, and learn their weights on events that they left out."""
        self.check()
        X, y = self._fit_inputs(X, y)
        codes, weights = self._encode(y), unit_mean(checked_weights(sample_weight, len(X)))
        self.parts_ = fit_blend(
            self.recipe(len(X)), self._named(X), codes, weights, resolve_seed(self.random_state)
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        return softmax(in_chunks(self._margins, self._inputs(X), _SCORED_AT_ONCE), axis=1)

    def _margins(self, rows: np.ndarray) -> np.ndarray:
        return blended_margins(self.parts_, self._named(rows), len(self.classes_))

    def recipe(self, events: int) -> list[Ingredient]:
        """The ingredients for this many training events."""
        networks, forests, length = EFFORTS[self.effort]
        size = events / _REFERENCE_EVENTS
        momenta = ObjectFeatures(self.objects, cartesian=True)
        planes, axial = momenta.symmetry
        network = NetworkClassifier(
            hidden=(int(np.clip(16 * round(4 * size**0.2), 64, 256)),) * 3,
            dropout=float(np.clip(0.15 * size**-0.4, 0.02, 0.3)),
            weight_decay=0.05,
            learning_rate=0.006,
            epochs=self.epochs or round(length * float(np.clip(30 * size**-0.25, 8, 60))),
            batch_size=int(np.clip(2 ** round(np.log2(256 * size**0.3)), 32, 1024)),
            symmetry=(planes, axial),
            device=self.device,
        )
        rounds = round(length * float(np.clip(200 * size**0.15, 100, 600)))
        trees = TreesClassifier(
            n_estimators=rounds,
            learning_rate=min(0.3, float(np.clip(9 * size**0.4, 5, 60)) / rounds),
            max_depth=int(np.clip(round(6 + np.log(size) / np.log(8)), 4, 9)),
            subsample=0.6,
            colsample_bynode=0.25,
            min_child_weight=float(np.clip(5 * size**0.6, 1, 100)),
            max_bin=64 if size < 5 else 128,
        )
        return [
            Ingredient(
                "networks",
                make_pipeline(momenta, Conditioner(2 * planes + axial)),
                network,
                networks,
                0.65,
            ),
            Ingredient("trees", ObjectFeatures(self.objects), trees, forests, 0.35),
        ]
