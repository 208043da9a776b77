"""Particles whose components can't belong together."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigsift.checks.faults import Fault
from sigsift.errors import InputError
from sigsift.expressions import operations as ops
from sigsift.expressions.formula import Formula, apply
from sigsift.expressions.particles import Particles
from sigsift.reading.binder import Binder
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts
from sigsift.reading.pieces import Tally

_EXAMINED_ROWS = 10_000  # of each chunk
_FAULTS = {
    "phi": "have an azimuth beyond 2π, so every angle is wrong. If it is in degrees, multiply it by "
    "pi / 180.",
    "energy": "have an energy below half their momentum, or over 100 times it, so every mass is "
    "wrong. Give all components in one unit.",
}


class _Seen(NamedTuple):
    """A component of some particles, and whether its value is physical."""

    particles: str
    component: str
    is_physical: bool


def particle_components(readers: Sequence[BlockReader]) -> Tally:
    """Count the simulated particles with a physical azimuth and energy, and those without."""
    simulated = [number for number, reader in enumerate(readers) if not reader.is_collisions]
    tests = dict(_tests(readers[0].binder)) if simulated else {}

    def tally(blocks: Sequence[Block]) -> Counts:
        counts = Counter[Hashable]()
        for (name, component), formula in tests.items():
            block = blocks[simulated[0]]
            with np.errstate(all="ignore"):
                verdicts = formula.run(block.scope)
            if verdicts.ndim:
                verdicts = verdicts[:_EXAMINED_ROWS][~block.is_blind[:_EXAMINED_ROWS]]
                verdicts = (
                    ops.flat(ops.awkward().ravel(verdicts)) if verdicts.ndim > 1 else verdicts
                )
                for state in (False, True):
                    counts[_Seen(name, component, state)] += int(np.sum(verdicts == state))
        return counts

    return tally


def particle_faults(counts: Counter[Any]) -> Iterator[Fault]:
    """Yield a fault for each component that is unphysical in most of its particles."""
    for seen, count in counts.items():
        if not seen.is_physical and count > counts[seen._replace(is_physical=True)]:
            text = f"Most particles of {seen.particles!r} {_FAULTS[seen.component]}"
            yield Fault("unphysical_particles", text)


def _tests(binder: Binder) -> Iterator[tuple[tuple[str, str], Formula]]:
    """Yield a test of each stated component whose columns are read. It gives 1, 0, or NaN if it can't tell."""
    for name in (*binder.analysis.collections, *binder.analysis.objects):
        for component in _FAULTS:
            try:
                particles = binder.language.names[name]
                if not (isinstance(particles, Particles) and component in particles.stated):
                    continue
                if component == "phi":
                    test = apply(_is_azimuth, particles["phi"])
                else:
                    test = apply(_fits_momentum, *(particles[n] for n in ("energy", "pt", "pz")))
            except InputError:  # this table lacks a column of particles that nothing uses
                continue
            if test.columns <= binder.wanted.keys():
                yield (name, component), test


def _is_azimuth(phi: Any) -> Any:
    """A value beyond 360 stands for undefined, and says nothing of the unit."""
    return ops.where(np.abs(phi) <= 360, (np.abs(phi) < 6.3) * 1.0, np.float64("nan"))


def _fits_momentum(energy: Any, pt: Any, pz: Any) -> Any:
    ratio = energy / np.hypot(pt, pz)
    return ops.where(
        (pt > 0) & (energy > 0), ((ratio > 0.5) & (ratio < 100)) * 1.0, np.float64("nan")
    )
