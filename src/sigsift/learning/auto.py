"""The default model: networks and boosted trees, sized to the events and blended."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.pipeline import make_pipeline

from sigsift.errors import check_choice
from sigsift.estimator import Classifier, Seed, in_chunks, resolve_seed
from sigsift.features.conditioning import Conditioner
from sigsift.features.objects import ObjectFeatures
from sigsift.features.pairs import kind_of
from sigsift.learning.blending import Ingredient, blended_margins, fit_blend
from sigsift.networks.guided import GuidedNetworkClassifier
from sigsift.networks.pairs import PairNetworkClassifier
from sigsift.networks.sizes import Sizes
from sigsift.stats.splits import checked_groups
from sigsift.stats.weights import checked_weights, unit_mean
from sigsift.storage.objects import storable
from sigsift.trees import TreesClassifier

# Copies of each ingredient, and a factor on the length of each training.
EFFORTS = {"quick": (1, 0.6), "standard": (2, 1.0), "best": (8, 1.2)}
_FEW_EVENTS = 5000  # on fewer, copies are cheap, and a plain network overfits pair features
_MANY_EVENTS = 72_000  # larger models vary less by chance, so half as many copies do
_SCORED_AT_ONCE = 25_000


@storable("AutoClassifier", fitted=("n_features_in_", "classes_", "parts_"))
@dataclass(eq=False, repr=False)
class AutoClassifier(ClassifierMixin, Classifier):
    """A blend of networks and boosted trees that needs no tuning.

    Parameters
    ----------
    objects : particles as `PairNetworkClassifier` takes them. They bring that network, pairwise
        masses and angles, and the detector's symmetries. Without them, it is a general tabular model.
    effort : "quick", "standard" or "best".
    epochs : of each network; by default chosen from the number of events.
    device : where it trains, "cpu" or "gpu".

    The probabilities are calibrated under the weights given. `parts_` holds the fitted
    ingredients with their blend weights.
    """

    objects: Any = None
    _: KW_ONLY
    effort: str = "standard"
    epochs: int | None = None
    device: str = "cpu"
    random_state: Seed = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        check_choice("effort", self.effort, EFFORTS)
        check_choice("device", self.device, ("cpu", "gpu"))
        self._demand_counts("epochs")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the ingredients, and learn their weights on events that they left out."""
        self.check()
        X, y = self._fit_inputs(X, y)
        codes, weights = self._encode(y), unit_mean(checked_weights(sample_weight, len(X)))
        seed, groups = resolve_seed(self.random_state), checked_groups(groups, len(X))
        self.parts_ = fit_blend(self.recipe(len(X)), self._named(X), codes, weights, seed, groups)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        return softmax(in_chunks(self._margins, self._inputs(X), _SCORED_AT_ONCE), axis=1)

    def _margins(self, rows: np.ndarray) -> np.ndarray:
        return blended_margins(self.parts_, self._named(rows), len(self.classes_))

    def recipe(self, events: int) -> list[Ingredient]:
        """Return the ingredients for this many training events."""
        sizes, objects = Sizes(events), self.objects or {}
        copies, length = EFFORTS[self.effort]
        if events > _MANY_EVENTS:
            copies = -(-copies // 2)
        elif events < _FEW_EVENTS and self.effort != "quick":
            copies *= 2
        forest = _trees(sizes, length).set_params(device=self.device)
        trees = Ingredient("trees", ObjectFeatures(objects), forest, copies, 0.27)
        features = ObjectFeatures(objects, cartesian=True, pairs=events > _FEW_EVENTS)
        planes, axial = features.symmetry
        network = _network(sizes, length).set_params(symmetry=(planes, axial), device=self.device)
        network.epochs = self.epochs or network.epochs
        conditioned = make_pipeline(features, Conditioner(2 * planes + axial))
        if len(objects) < 2:
            return [Ingredient("networks", conditioned, network, 2 * copies, 0.54), trees]

        pairs = PairNetworkClassifier(objects, device=self.device)
        pairs.epochs = self.epochs or round(length * pairs.sized(events)["epochs"])
        paired = Ingredient(
            "pair networks", None, pairs, 3 * copies // 2, 0.37, 1 + len(objects) / 4
        )
        if len(set(map(kind_of, objects))) < len(objects):
            # A plain network learns each place in a collection apart, and adds nothing there.
            return [replace(paired, count=copies, share=0.9), replace(trees, share=0.1)]
        paired = replace(paired, share=sizes.grown(0.37, 0.25, 0.15, 0.37))
        return [paired, Ingredient("networks", conditioned, network, copies, 0.36), trees]


def _network(sizes: Sizes, length: float) -> GuidedNetworkClassifier:
    return GuidedNetworkClassifier(
        hidden=(16 * round(sizes.grown(4, 0.15, 4, 16)),) * 3,
        dropout=sizes.grown(0.13, -0.4, 0.02, 0.2),
        l1=sizes.grown(1.2e-4, -0.75, 0, 1e-3),
        copies=2,
        weight_decay=0.05,
        learning_rate=0.006,
        epochs=round(length * sizes.grown(30, -0.25, 8, 60)),
        batch_size=2 ** round(np.log2(sizes.grown(256, 0.3, 32, 1024))),
    )


def _trees(sizes: Sizes, length: float) -> TreesClassifier:
    rounds = round(length * sizes.grown(200, 0.15, 100, 600))
    return TreesClassifier(
        n_estimators=rounds,
        learning_rate=min(0.3, sizes.grown(9, 0.4, 5, 60) / rounds),
        max_depth=round(sizes.grown(6, 0.07, 4, 9)),
        subsample=0.6,
        colsample_bynode=0.25,
        min_child_weight=sizes.grown(5, 0.6, 1, 100),
        max_bin=128 if sizes.events > _MANY_EVENTS else 64,
    )
