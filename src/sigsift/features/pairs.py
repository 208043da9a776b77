"""What the pair network reads: every particle in one form, and then the event's own features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from sigsift import kinematics as kin
from sigsift.estimator import Transformer, default_config, in_chunks
from sigsift.features.conditioning import Conditioner
from sigsift.features.objects import located
from sigsift.features.scaling import WeightedScaler, limited
from sigsift.kinematics import Array
from sigsift.storage.objects import storable

_SAMPLED_EVENTS = 50_000
_PT, _ETA, _PHI, _MASS = range(4)
_MOST_MOMENTUM, _MOST_ETA = 1e4, 12.0  # keep an absurd value from overflowing in float32


def kind_of(name: str) -> str:
    """`jets[0]` and `jets[1]` are of one kind, `jets`. Any other object is a kind of its own."""
    return name.partition("[")[0] if name.endswith("]") else name


@storable(
    "SlotFeatures",
    fitted=("n_features_in_", "columns_", "kinds_", "others_", "unit_", "particles_", "event_"),
)
@dataclass(eq=False, repr=False)
class SlotFeatures(Transformer):
    """Rows in the layout of `PairNetwork`. A slot is empty unless its pT is positive.

    All particles share one scaling, so that it can't tell their places apart.

    Attributes: `columns_` (slots, fields) holds each particle's columns, or -1 where it has no
    such field, and `kinds_` (slots, kinds) its kind. `unit_` is a typical pair's mass.
    """

    objects: Any = None

    @default_config
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the columns, and learn their scales."""
        X = self._fit_inputs(X)
        self._arrange(located(self.objects, self))
        X = X[:: -(-len(X) // _SAMPLED_EVENTS)].astype(float)
        table, present = self._table(X)
        self.unit_ = _typical_mass(table.reshape(len(X), len(self.columns_), -1))
        # The row of NaN stands in where there is no particle at all.
        seen = _invariant(table[present[:, 0] > 0] if present.any() else table[:1])
        self.particles_, self.event_ = (
            make_pipeline(Conditioner(), WeightedScaler()).fit(rows)
            for rows in (seen, self._own(X, present))
        )
        return self

    def _arrange(self, objects: dict[str, tuple[Any, ...]]) -> None:
        """Each kind has columns of its own for its fields. There are at least two slots."""
        kinds = [kind_of(name) for name in objects]
        fields = list(
            dict.fromkeys(
                (kind, n)
                for kind, particle in zip(kinds, objects.values(), strict=True)
                for n in range(4, len(particle))
            )
        )
        self.columns_ = np.full((max(len(objects), 2), 4 + len(fields)), -1)
        self.kinds_ = np.zeros((len(self.columns_), max(len(set(kinds)), 1)), np.float32)
        taken = set()
        for slot, (name, columns) in enumerate(objects.items()):
            self.kinds_[slot, sorted(set(kinds)).index(kinds[slot])] = 1
            for n, column in enumerate(columns):
                place = n if n < 4 else 4 + fields.index((kinds[slot], n))
                self.columns_[slot, place] = -1 if column is None else column
            taken |= set(columns[_ETA : _PHI + 1] if name == kinds[slot] else columns)
        self.others_ = [column for column in range(self.n_features_in_) if column not in taken]

    @default_config
    def transform(self, X: ArrayLike) -> np.ndarray:
        """float32 without NaN."""
        return in_chunks(self.arranged, self._inputs(X), 2048)

    def arranged(
        self, X: Array, apply: Callable[[BaseEstimator, Array], Array] = lambda t, x: t.transform(x)
    ) -> Array:
        """Do the arithmetic of `transform`, by operations that an export can trace."""
        X, slots = X.astype(np.float64), len(self.columns_)
        table, present = self._table(X)
        scaled = apply(self.particles_, _invariant(table).astype(np.float32))
        kinds = np.reshape(present, (-1, slots, 1)) * self.kinds_
        parts = [present, *self._kinematics(table), scaled, np.reshape(kinds, (-1, kinds.shape[2]))]
        particles = np.concatenate(parts, axis=1).astype(np.float32)
        of_event = apply(self.event_, self._own(X, present).astype(np.float32))
        return np.concatenate(
            [np.reshape(particles, (-1, slots * particles.shape[1])), of_event], axis=1
        )

    def _table(self, X: Array) -> tuple[Array, Array]:
        """A row for each slot of each event, all NaN where it is empty, and 1 where it isn't."""
        columns = self.columns_.ravel()
        table = np.where(columns < 0, np.nan, X[:, columns.clip(0)])
        table = np.reshape(table, (-1, self.columns_.shape[1]))
        present = table[:, [_PT]] > 0
        return np.where(present, table, np.nan), present.astype(np.float64)

    def _own(self, X: Array, present: Array) -> Array:
        count = np.sum(np.reshape(present, (-1, len(self.columns_))), axis=1, keepdims=True)
        return np.concatenate([X[:, self.others_], count], axis=1) if self.others_ else count

    def _kinematics(self, table: Array) -> list[Array]:
        """As `pair_spec.KINEMATICS`. A particle without φ gets no pT, and so is in no pair."""
        pt, mass = (
            limited(kin.or_zero(table[:, [n]]) / self.unit_, 0.0, _MOST_MOMENTUM)
            for n in (_PT, _MASS)
        )
        eta, phi = table[:, [_ETA]], table[:, [_PHI]]
        pt, has_eta = np.where(np.isnan(phi), 0.0, pt), np.where(np.isnan(eta), 0.0, 1.0)
        eta, transverse = (
            limited(kin.or_zero(eta), -_MOST_ETA, _MOST_ETA),
            np.sqrt(pt * pt + mass * mass),
        )
        rapidity = np.arcsinh(pt * np.sinh(eta) / np.maximum(transverse, 1e-30))
        phi = limited(kin.wrap(kin.or_zero(phi)), -np.pi, np.pi)  # an absurd one doesn't wrap
        return [pt, transverse, mass, rapidity, eta, has_eta, phi]


def _invariant(table: Array) -> Array:
    """Without φ and the sign of η."""
    rest = [_PT, *range(_MASS, table.shape[1])]
    return np.concatenate([np.abs(table[:, [_ETA]]), table[:, rest]], axis=1)


def _typical_mass(table: np.ndarray) -> float:
    """The median over all pairs in a table of shape (events, slots, fields)."""
    table = table[:2000]
    a, b = (
        kin.Particle(
            p[..., _PT], kin.or_zero(p[..., _ETA]).clip(-_MOST_ETA, _MOST_ETA), p[..., _PHI]
        )
        for p in (table[:, picks] for picks in np.triu_indices(table.shape[1], 1))
    )
    masses = kin.invariant_mass(a, b)
    return float(np.median(masses[masses > 0])) if (masses > 0).any() else 1.0
