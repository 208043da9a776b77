"""Features from declared objects: momenta, pairwise masses and angles."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sigsift import kinematics as kin
from sigsift.errors import InputError, suggest
from sigsift.estimator import Derivation
from sigsift.kinematics import Array
from sigsift.storage.objects import if_fitted, storable

MAX_PAIRED = 8  # later objects have their momenta, but no pairs: 8 already make 28


@storable(
    "ObjectFeatures",
    fitted=("n_features_in_", "objects_", "max_paired_"),
    upgrades=[if_fitted(lambda state: state | {"max_paired_": 8})],
)
@dataclass(eq=False, repr=False)
class ObjectFeatures(Derivation):
    """Replaces the objects' azimuths by features that respect the detector's symmetries.

    Parameters
    ----------
    objects : a name for each object, with its (pT, η, φ) columns by position or, in a data
        frame, by name. Missing energy has None for η. List the most important first. Any
        further columns of an object pass through.
    cartesian : put each object's momentum first, for a network that rotates and reflects
        it in training; `symmetry` names those columns. Without it, no output changes under
        a rotation about the beam or a reflection, which suits trees.
    pairs : add each pair's mass, Δφ and, where both have η, Δη and ΔR.

    All other columns pass through.
    """

    objects: Any = None
    cartesian: bool = False
    pairs: bool = True

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the objects' columns; nothing is learned."""
        self._fit_inputs(X)
        self.objects_ = {name: columns[:3] for name, columns in located(self.objects, self).items()}
        self.max_paired_ = MAX_PAIRED
        return self

    @property
    def symmetry(self) -> tuple[int, int]:
        """How many (x, y) pairs the outputs start with, and how many columns odd in z follow."""
        declared = list((self.objects or {}).values()) if self.cartesian else []
        return len(declared), 2 * sum(eta is not None for _, eta, *_ in declared)

    def derive(self, columns: list[Array]) -> dict[str, Array]:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
        angles = {position for _, eta, phi in self.objects_.values() for position in (eta, phi)}
        particles = kin.particles(columns, self.objects_)
        result = _momenta(particles) if self.cartesian else _folded(particles)
        result |= {
            name: x
            for i, (name, x) in enumerate(zip(names, columns, strict=True))
            if i not in angles
        }
        return result | (_pairs(particles, self.max_paired_) if self.pairs else {})


def located(objects: kin.Objects | None, fitted: BaseEstimator) -> dict[str, tuple[Any, ...]]:
    """Return the objects with their columns by position, among those that an estimator was given."""
    names, places = list(getattr(fitted, "feature_names_in_", ())), range(fitted.n_features_in_)

    def position(column: int | str | None) -> int | None:
        if column is None or column in places:
            return column  # type: ignore[return-value]
        if column not in names:
            hint = suggest(str(column), names or places)
            raise InputError(f"There is no column {column!r}. {hint}")
        return names.index(column)

    for name, columns in (objects or {}).items():
        if len(columns) < 3 or columns[0] is None or columns[2] is None:
            raise InputError(f"The object {name!r} needs (pT, η or None, φ), but has {columns!r}.")
    return {name: tuple(map(position, columns)) for name, columns in (objects or {}).items()}


def _momenta(particles: dict[str, kin.Particle]) -> dict[str, Array]:
    """Momenta with the root of their length, which tames the tail and still rotates."""
    across: dict[str, Array] = {}
    along: dict[str, Array] = {}
    for name, p in particles.items():
        root = kin.Particle(np.sqrt(np.abs(p.pt)), p.eta, p.phi)
        across |= {f"x({name})": root.px, f"y({name})": root.py}
        if p.eta is not None:
            along |= {f"z({name})": root.pz / np.sqrt(np.cosh(p.eta)), f"eta({name})": p.eta}
    return across | along


def _folded(particles: dict[str, kin.Particle]) -> dict[str, Array]:
    return {f"abs_eta({name})": np.abs(p.eta) for name, p in particles.items() if p.eta is not None}


def _pairs(particles: dict[str, kin.Particle], most: int) -> dict[str, Array]:
    result = {}
    for (first, a), (second, b) in combinations(list(particles.items())[:most], 2):
        pair = f"({first},{second})"
        result[f"delta_phi{pair}"] = kin.delta_phi(a, b)
        if a.eta is None or b.eta is None:
            result[f"transverse_mass{pair}"] = kin.transverse_mass(a, b)
        else:
            result[f"mass{pair}"] = kin.invariant_mass(a, b)
            result[f"delta_eta{pair}"], result[f"delta_r{pair}"] = (
                kin.delta_eta(a, b),
                kin.delta_r(a, b),
            )
    return result
