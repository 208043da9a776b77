"""Four-vectors, one or a list of them for each event, as a formula for each of their fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from sigsift.errors import suggest
from sigsift.expressions import operations as ops
from sigsift.expressions.formula import SIZE, Formula, apply
from sigsift.expressions.functions import delta_r
from sigsift.expressions.operations import Function, awkward, is_jagged
from sigsift.expressions.syntax import ExpressionError
from sigsift.kinematics import wrap

POLAR, CARTESIAN = ("pt", "eta", "phi", "mass"), ("px", "py", "pz", "energy")


def _root(square: Any) -> Any:
    """Rounding can take a massless particle's square below zero."""
    return np.sqrt(np.maximum(square, 0.0))


def _pseudorapidity(pz: Any, pt: Any) -> Any:
    """It is undefined along the beam."""
    return np.arcsinh(pz / ops.where(pt == 0, np.float64("nan"), pt))


# The first way whose first field is stated, or else the last one.
_DERIVED: dict[str, list[tuple[tuple[str, ...], Function]]] = {
    "pt": [(("px", "py"), np.hypot)],
    "eta": [(("pz", "pt"), _pseudorapidity)],
    "phi": [(("py", "px"), np.arctan2)],
    "mass": [
        (("energy", "pt", "pz"), lambda e, pt, pz: _root(e * e - pt * pt - pz * pz)),
        (("pt",), lambda pt: pt * 0.0),
    ],
    "px": [(("pt", "phi"), lambda pt, phi: pt * np.cos(phi))],
    "py": [(("pt", "phi"), lambda pt, phi: pt * np.sin(phi))],
    "pz": [(("eta", "pt"), lambda eta, pt: pt * np.sinh(eta)), (("pt",), lambda pt: pt * 0.0)],
    "energy": [(("pt", "pz", "mass"), lambda pt, pz, m: np.sqrt(pt * pt + pz * pz + m * m))],
}


class Particles:
    """`make` binds a `stated` field when it is first used, so a file needs only those columns."""

    def __init__(self, stated: Sequence[str], make: Callable[[str], Formula]) -> None:
        self.stated, self._make, self._fields = stated, make, dict[str, Formula]()

    @property
    def names(self) -> list[str]:
        """Of all fields, stated or derived."""
        return list(dict.fromkeys([*self.stated, *_DERIVED]))

    def __getitem__(self, name: str) -> Formula:
        if name not in self._fields:
            formula = self._make(name) if name in self.stated else self._derived(name)
            self._fields[name] = replace(formula.once(), owner=self)
        return self._fields[name]

    def _derived(self, name: str) -> Formula:
        if name not in _DERIVED:
            raise ExpressionError(f"asks for the field {name!r}. {suggest(name, self.names)}")
        if name == "eta" and "pz" not in self.stated:
            raise ExpressionError("needs the eta of an object that has none")
        ways = _DERIVED[name]
        fields, function = next((way for way in ways if way[0][0] in self.stated), ways[-1])
        return apply(function, *(self[field] for field in fields))

    def mapped(self, function: Function, *arguments: Formula) -> "Particles":
        """Return the particles with `function(field, *arguments)` in place of each field."""
        shared = [argument.once() for argument in arguments]
        return Particles(self.stated, lambda name: apply(function, self[name], *shared))


def added(parts: Sequence[Particles]) -> Particles:
    """`a + b`, item by item."""
    add = partial(reduce, np.add)
    return Particles(CARTESIAN, lambda name: apply(lambda *v: add(v), *(p[name] for p in parts)))


def system(parts: Sequence[Particles]) -> Particles:
    """Return the sum of all particles, and of each list's items; undefined where there is no particle."""

    def total(*values: Any) -> Any:
        count = sum(ops.reduced("num", v) if is_jagged(v) else 1 for v in values)
        sums = sum(ops.reduced("sum", v) if is_jagged(v) else v for v in values)
        return np.where(count > 0, sums, np.nan)

    return Particles(CARTESIAN, lambda name: apply(total, *(part[name] for part in parts)))


def _of_system(name: str, parts: Sequence[Particles]) -> Formula:
    """A lone particle keeps its own value, which a sum would round."""
    whole, of_lone_part = system(parts)[name], parts[0][name] if len(parts) == 1 else None
    if of_lone_part is None:
        return whole
    run = lambda scope: whole.run(scope) if is_jagged(value := of_lone_part.run(scope)) else value  # noqa: E731
    return Formula(run, whole.uses | of_lone_part.uses)


def _transverse_mass(parts: Sequence[Particles]) -> Formula:
    """m² = (Σ E_T)² − |Σ p_T|², where each argument has E_T² = m² + p_T²."""
    if len(parts) < 2:
        raise ExpressionError("needs two arguments for transverse_mass, as in (leptons[0], met)")
    energies = (apply(np.hypot, _of_system("mass", [p]), _of_system("pt", [p])) for p in parts)
    return apply(
        lambda pt, *energies: _root(sum(energies) ** 2 - pt**2), system(parts)["pt"], *energies
    )


def _paired(first: Any, second: Any = None) -> Sequence[Any]:
    """Two lists give each pair of an item from either, and a lone list each pair of its items."""
    ak = awkward()
    if second is None:
        return list(ak.unzip(ak.combinations(ops.as_list(first), 2)))
    if is_jagged(first) and is_jagged(second):
        return list(ak.unzip(ak.cartesian([first, second])))
    return first, second


def _pairs(name: str, parts: Sequence[Particles]) -> Formula:
    if len(parts) > 2:
        raise ExpressionError("gives more than two arguments for an angle between two particles")
    return apply(_paired, *(part[name] for part in dict.fromkeys(parts)))


def _delta_r(parts: Sequence[Particles]) -> Formula:
    return apply(lambda eta, phi: delta_r(*eta, *phi), _pairs("eta", parts), _pairs("phi", parts))


def _delta_phi(parts: Sequence[Particles]) -> Formula:
    return apply(lambda phi: wrap(phi[0] - phi[1]), _pairs("phi", parts))


def _concatenate(parts: Sequence[Particles]) -> Particles:
    """With the fields that all have. An absent particle adds no item."""
    common = [n for n in parts[0].stated if n not in _DERIVED and all(n in p.stated for p in parts)]
    joined = Particles(
        [*POLAR, *common], lambda name: apply(ops.concatenate, SIZE, *(p[name] for p in parts))
    )
    return joined.mapped(ops.pick, apply(lambda pt: pt == pt, joined["pt"]))


def nearest_pair(particles: Particles, target: Formula, charge: Formula | None = None) -> Particles:
    """Return the two particles whose mass is nearest to `target`, of those whose `charge` adds up to zero."""

    def places(pt: Any, target: Any, mass: Any, charge: Any = None) -> Any:
        ak, gap = awkward(), np.abs(mass - target)
        allowed = gap == gap
        if charge is not None:
            if not is_jagged(charge) or ak.any(ak.num(charge) != ak.num(pt)):
                raise ValueError("nearest_pair needs a charge for each particle of the list")
            allowed = allowed & (np.add(*_paired(charge)) == 0)
        best = ops.argsort(gap[allowed])[:, :1]
        return ak.concatenate([p[allowed][best] for p in _paired(ak.local_index(pt))], axis=1)

    sums = Particles(CARTESIAN, lambda n: apply(lambda v: np.add(*_paired(v)), particles[n]))
    arguments = [particles["pt"], target, sums["mass"], *filter(None, [charge])]
    return particles.mapped(lambda values, chosen: values[chosen], apply(places, *arguments))


def is_clear_of(particles: Particles, others: Particles, distance: float) -> Formula:
    """Return for each item of a list, whether none of the others is nearer in ΔR."""

    def clear(size: int, eta: Any, phi: Any, other_eta: Any, other_phi: Any) -> Any:
        ak, counts = awkward(), ops.reduced("num", eta)
        other_eta, other_phi = (ops.concatenate(size, angles) for angles in (other_eta, other_phi))
        others, events = ops.reduced("num", other_eta), np.arange(size).repeat(counts)
        flat = [ak.to_numpy(ak.flatten(angles)) for angles in (eta, other_eta, phi, other_phi)]
        starts, is_clear = (np.cumsum(others) - others)[events], np.ones(len(events), bool)
        for place in range(others.max(initial=0)):  # against each event's first other, and so on
            longer = np.flatnonzero(others[events] > place)
            other = starts[longer] + place
            gaps = delta_r(flat[0][longer], flat[1][other], flat[2][longer], flat[3][other])
            is_clear[longer[gaps < distance]] = False
        return ak.unflatten(is_clear, counts)

    return apply(clear, SIZE, particles["eta"], particles["phi"], others["eta"], others["phi"])


def invariant_mass(components: Sequence[Formula]) -> Formula:
    """RDataFrame's, of lists of pT, η, φ and mass."""
    if len(components) != len(POLAR):
        raise ExpressionError("must give InvariantMass four lists: pt, eta, phi and mass")
    lists = Particles(POLAR, lambda name: apply(ops.as_list, components[POLAR.index(name)]))
    mass = system([lists])["mass"]
    return apply(lambda pt, m: np.where(ops.reduced("num", pt), m, 0), lists["pt"], mass)


FUNCTIONS: dict[str, Callable[[Sequence[Particles]], Formula | Particles]] = {
    **{name: partial(_of_system, name) for name in POLAR},
    "transverse_mass": _transverse_mass,
    "delta_r": _delta_r,
    "delta_phi": _delta_phi,
    "concatenate": _concatenate,
    "sum": system,
}
