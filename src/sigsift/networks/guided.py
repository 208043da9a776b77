"""A network that also learns, in training only, which process made each event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sigsift.networks.estimators import FITTED, NetworkClassifier, add_images
from sigsift.stats.weights import balanced, checked_weights, unit_mean, weight_bands
from sigsift.storage.objects import storable

_BANDS = 8  # in each class


@storable("GuidedNetworkClassifier", fitted=(*FITTED, "classes_"), upgrades=[add_images])
@dataclass(eq=False, repr=False, kw_only=True)
class GuidedNetworkClassifier(NetworkClassifier):
    """A `NetworkClassifier` with a second task: each event's band of weight within its class.

    A band stands for a simulated process, which tells more than the label does, and in this
    task the light events count as much as the heavy ones. `guidance` is its weight against
    the first. One softmax spans the classes and the bands, so dropping the bands' outputs
    after training leaves the classes' probabilities under the weights given.
    """

    guidance: float = 2.0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on both tasks, or on the first alone if the weights only repeat the classes."""
        self._demand("guidance", self.guidance >= 0, "at least 0")
        X, y = self._fit_inputs(X, y)
        codes, classes = self._encode(y), len(self.classes_)
        weights = unit_mean(checked_weights(sample_weight, len(X)))
        targets, weights = guided_targets(codes, weights, self.guidance)
        self._train(X, targets, weights, groups, classifies=True)
        self.layers_[-1] = self.layers_[-1][:, :classes].copy()
        self.network_ = replace(self.network_, outputs=classes)
        return self


def guided_targets(
    codes: np.ndarray, weights: np.ndarray, guidance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Targets over the classes and then any bands, and the events' weights in both tasks."""
    classes = codes.max() + 1
    targets, used = np.eye(classes, dtype=np.float32)[codes], weights > 0
    bands = weight_bands(weights[used], codes[used], _BANDS)
    if guidance and len(np.unique(bands)) > len(np.unique(codes[used])):
        # Empty bands keep their outputs, so that all members of a bag have one shape.
        second = np.zeros((len(codes), classes * _BANDS), np.float32)
        second[used, bands] = guidance * balanced(np.ones(len(bands)), codes[used])
        targets = np.hstack([targets * weights[:, None], second])
        weights = targets.sum(1)
        targets[used] /= weights[used, None]
    return targets, weights
