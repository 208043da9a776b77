"""Toy H→ττ events and their backgrounds, in the HiggsML layout.

A heavy particle recoils against jets and decays in two. The shapes are plausible and no
more: use these events for tests and timing, never for a claim about accuracy. Transverse
momenta are complex numbers here, px + i py.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sigsift import kinematics as kin
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.derived import derived_columns

MAX_EVENTS = 100_000_000
_CHUNK = 100_000
_TAU_PT, _LEPTON_PT, _JET_PT, _TRACKER_ETA = 20.0, 26.0, 30.0, 2.5
_SET_SHARES = {"t": 250 / 800, "b": 100 / 800, "v": 450 / 800}

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Process:
    is_signal: bool
    events: float  # its share of the rows
    expected: float  # its share of its class's yield
    mass: float
    jets: tuple[float, float, float, float]  # the chances of 0, 1, 2 and 3
    jet_pt: float  # the mean above the threshold
    forward_jets: bool = False  # vector boson fusion
    fake_tau: bool = False  # the decay is to a lepton and a neutrino


_PROCESSES = (
    _Process(True, 0.20, 0.88, 125.0, (0.50, 0.33, 0.12, 0.05), 45),
    _Process(True, 0.14, 0.12, 125.0, (0.04, 0.26, 0.55, 0.15), 60, forward_jets=True),
    _Process(False, 0.34, 0.45, 91.2, (0.62, 0.25, 0.09, 0.04), 35),
    _Process(False, 0.22, 0.51, 80.4, (0.70, 0.21, 0.07, 0.02), 30, fake_tau=True),
    _Process(False, 0.10, 0.04, 80.4, (0.02, 0.16, 0.36, 0.46), 65, fake_tau=True),
)


def simulate(events: int, seed: int = 0, sets: bool = False) -> Iterator[Columns]:
    """Yield chunks of toy events. With `sets`, in the open data's layout, with Kaggle sets."""
    if not 0 < events <= MAX_EVENTS or seed < 0:
        raise InputError(
            f"Simulate 1 to {MAX_EVENTS:,} events with a seed of at least 0, "
            f"not {events:,} with {seed}."
        )
    sizes = [min(_CHUNK, events - start) for start in range(0, events, _CHUNK)]
    counts = np.random.default_rng([seed, 0]).multinomial(sizes, [p.events for p in _PROCESSES])
    totals = [
        process.expected * (higgsml.SIGNAL_YIELD if process.is_signal else higgsml.BACKGROUND_YIELD)
        for process in _PROCESSES
    ]
    weights = np.array(totals) / np.maximum(counts.sum(0), 1)
    first_id = higgsml.TOY_IDS.start + seed % 1000 * MAX_EVENTS
    return (
        _chunk(
            by_process,
            weights,
            first_id + number * _CHUNK,
            sets,
            np.random.default_rng([seed, 1, number]),
        )
        for number, by_process in enumerate(counts)
    )


def _chunk(
    counts: np.ndarray, weights: np.ndarray, first_id: int, sets: bool, rng: np.random.Generator
) -> Columns:
    parts = [
        _accepted(process, count, rng) for process, count in zip(_PROCESSES, counts, strict=True)
    ]
    order = rng.permutation(counts.sum())
    columns = {
        name: np.concatenate([part[name] for part in parts])[order].round(3) for name in parts[0]
    }
    columns |= {name: values.round(3) for name, values in derived_columns(columns).items()}
    # The real mass fit tends to fail where the missing energy doesn't look like a tau's.
    fails = rng.random(len(order)) < 0.02 + 0.6 / (
        1 + np.exp((80 - columns["DER_mass_transverse_met_lep"]) / 12)
    )
    columns["DER_mass_MMC"][fails] = np.nan

    process = np.repeat(np.arange(len(counts)), counts)[order]
    result = {"EventId": first_id + np.arange(len(order))}
    result |= {
        n: np.nan_to_num(columns[n], nan=kin.HIGGSML_UNDEFINED) for n in kin.HIGGSML_FEATURES
    }
    result["Weight"] = weights[process]
    result["Label"] = np.array(["s" if p.is_signal else "b" for p in _PROCESSES])[process]
    if sets:
        shares = np.array(list(_SET_SHARES.values()))
        chosen = rng.choice(len(shares), len(order), p=shares)
        result["KaggleSet"] = np.array(list(_SET_SHARES))[chosen]
        result["KaggleWeight"] = result["Weight"] / shares[chosen]
    return result


def _accepted(process: _Process, count: int, rng: np.random.Generator) -> Columns:
    """`count` events whose tau and lepton the detector would see."""
    parts: list[Columns] = []
    while (lacking := count - sum(len(part["PRI_met"]) for part in parts)) > 0 or not parts:
        drawn = _draw(process, min(2 * lacking + 50, 8192), rng)
        central = (
            np.maximum(np.abs(drawn["PRI_tau_eta"]), np.abs(drawn["PRI_lep_eta"])) < _TRACKER_ETA
        )
        rows = np.flatnonzero(
            central & (drawn["PRI_tau_pt"] > _TAU_PT) & (drawn["PRI_lep_pt"] > _LEPTON_PT)
        )
        parts.append({name: values[rows[:lacking]] for name, values in drawn.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _draw(process: _Process, size: int, rng: np.random.Generator) -> Columns:
    def blur(deviation: float | np.ndarray) -> np.ndarray:
        return deviation * (rng.normal(size=size) + 1j * rng.normal(size=size))

    count, jets, jet_eta = _jets(process, size, rng)
    recoil = jets.sum(0) + blur(9)
    mass = process.mass * rng.lognormal(0, 0.03, size)
    if process.fake_tau:
        tau = (_TAU_PT + rng.exponential(process.jet_pt / 2.5, size)) * _directions(rng, size)
        tau_eta = rng.normal(0, 1.4, size)
        (lep, lep_eta), (unseen, _) = _decay(mass, -recoil - tau, rng)
    else:
        (first, tau_eta), (second, lep_eta) = _decay(mass, -recoil, rng)
        tau = first * _visible_share(np.abs(first), _TAU_PT, rng.beta(1.3, 1.2, size))
        lep = second * _visible_share(np.abs(second), _LEPTON_PT, rng.beta(1, 2.6, size))
        unseen = first + second - tau - lep
    tau = tau * rng.lognormal(0, 0.08, size)
    jet_sum = np.abs(jets).sum(0)
    activity = np.abs(tau) + np.abs(lep) + jet_sum + rng.gamma(3, 22, size)
    met = unseen + blur(1.1 * np.sqrt(activity))

    columns = {"PRI_met_sumet": activity, "PRI_jet_num": count, "PRI_jet_all_pt": jet_sum}
    present = [np.where(count > i, 1, np.nan) for i in range(2)]
    momenta = (tau, lep, met, jets[0] * present[0], jets[1] * present[1])
    etas = (tau_eta, lep_eta, None, jet_eta[0] * present[0], jet_eta[1] * present[1])
    for (pt, eta, phi), momentum, own_eta in zip(
        kin.HIGGSML_OBJECTS.values(), momenta, etas, strict=True
    ):
        columns |= {pt: np.abs(momentum), phi: np.angle(momentum)}
        if eta is not None and own_eta is not None:
            columns[eta] = own_eta
    seen = kin.particles(columns, kin.HIGGSML_OBJECTS)
    visible = kin.invariant_mass(seen["tau"], seen["lep"])
    guess = 1.45 * visible if process.fake_tau else np.sqrt(1.35 * visible * mass)
    columns["DER_mass_MMC"] = np.maximum(guess * rng.lognormal(0, 0.16, size), visible)
    return columns


def _directions(rng: np.random.Generator, shape: int | tuple[int, int]) -> np.ndarray:
    return np.exp(2j * np.pi * rng.random(shape))


def _jets(
    process: _Process, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, and momenta and pseudorapidities of shape (3, size), the hardest first."""
    count = rng.choice(4, size, p=process.jets)
    pt = (_JET_PT + rng.exponential(process.jet_pt, (3, size))) * (np.arange(3)[:, None] < count)
    eta = rng.normal(0, 1.7, (2, size))
    if process.forward_jets:
        eta = rng.choice([-1, 1], size) * np.array([[1], [-1]]) * rng.normal(2.2, 1.1, (2, size))
    return count, -np.sort(-pt, axis=0) * _directions(rng, (3, size)), 4.5 * np.tanh(eta / 4.5)


def _decay(
    mass: np.ndarray, pt: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(momentum, pseudorapidity) of two massless daughters, isotropic in the parent's frame."""
    rapidity, cosine = rng.normal(0, 1.2, len(mass)), rng.uniform(-1, 1, len(mass))
    across = mass / 2 * np.sqrt(1 - cosine**2) * _directions(rng, len(mass))
    # Boost across the beam; the boost along it then only adds the rapidity.
    push = (across * pt.conjugate()).real / (mass * (np.hypot(mass, np.abs(pt)) + mass))
    daughters = [
        (side * (across + push * pt) + pt / 2, side * mass / 2 * cosine) for side in (1, -1)
    ]
    return [(p, np.arcsinh(z / np.abs(p)) + rapidity) for p, z in daughters]


def _visible_share(pt: np.ndarray, threshold: float, draw: np.ndarray) -> np.ndarray:
    """The share of a tau's momentum that no neutrino takes, given that it passes the threshold."""
    least = np.minimum(threshold / pt, 1)
    return least + (1 - least) * draw
