"""What the learn stage finds out about the members and their events, in small arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sigsift.stats.histograms import Shapes
from sigsift.stats.scored import Scored
from sigsift.storage.objects import storable


@storable("Overtraining")
@dataclass(frozen=True)
class Overtraining:
    """One class's scores: training events as kind 0, and held-out ones as kind 1."""

    shapes: Shapes
    ks: float
    p_value: float


@storable("ExpertSummary")
@dataclass(frozen=True)
class ExpertSummary:
    """One expert of a Federation, with its AUC on held-out events."""

    events: int
    purity: float | None
    seconds: float
    auc: float | None


@storable("FederationSummary")
@dataclass(frozen=True)
class FederationSummary:
    """A Federation's parts and, with a UMAP router, held-out events on its map."""

    experts: list[ExpertSummary]
    router_seconds: float
    search: list[dict[str, float]]
    points: np.ndarray | None = None
    clusters: np.ndarray | None = None
    labels: np.ndarray | None = None
    stability: dict[str, Any] = field(default_factory=dict)  # as the metrics hold it


@storable("Inspection")
@dataclass(frozen=True)
class Inspection:
    """What needs one member takes the first. Pairs are of background and signal."""

    learning_curves: list[dict[str, np.ndarray]]
    overtraining: list[Overtraining | None]
    own_and_unseen: list[Scored]  # of its training and held-out events; none in format 1
    shapes: list[Shapes]  # of each feature
    correlations: list[np.ndarray]
    importance: np.ndarray | None  # of shape (shuffled, 2): the rise in log loss, and its error
    federation: FederationSummary | None
    shuffled: dict[str, list[str]]  # the features of each object, or a feature by itself
    boosting: dict[str, np.ndarray]  # the losses of a blend's first trees, by round
    interpolation: dict[str, Any] = field(default_factory=dict)  # of a scan, as the metrics hold it

    def ranking(self) -> dict[str, dict[str, Any]]:
        """Return the importance as the metrics hold it, the greatest first."""
        if self.importance is None:
            return {}
        rows = zip(self.shuffled.items(), self.importance.tolist(), strict=True)
        return {
            name: {"rise": rise, "error": error, "features": features}
            for (name, features), (rise, error) in sorted(rows, key=lambda row: -row[1][0])
        }
