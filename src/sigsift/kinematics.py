"""Momenta of massless particles, and the quantities that analysts build from them.

Everything is element by element in float64, and an undefined input (NaN) gives an
undefined result. Only NumPy functions with an ONNX counterpart appear here, so an export
can trace this very code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# What a formula takes that runs on NumPy arrays, and also as JAX or an export traces it.
Array = Any
Objects = Mapping[str, Sequence[Any]]  # each one's (pT, η, φ) columns, by name or by position


@dataclass(frozen=True)
class Particle:
    """Transverse momentum, pseudorapidity and azimuth. Missing energy has `eta` None."""

    pt: Array
    eta: Array | None
    phi: Array

    @property
    def px(self) -> Array:
        return self.pt * np.cos(self.phi)

    @property
    def py(self) -> Array:
        return self.pt * np.sin(self.phi)

    @property
    def pz(self) -> Array:
        return self.pt * (0.0 if self.eta is None else np.sinh(self.eta))


def or_zero(values: Array) -> Array:
    """Zero where `values` is undefined."""
    return np.where(np.isnan(values), 0.0, values)


def wrap(angle: Array) -> Array:
    """Return the same direction, in [-π, π)."""
    return angle - 2 * np.pi * np.floor((angle + np.pi) / (2 * np.pi))


def delta_phi(a: Particle, b: Particle) -> Array:
    """Return the opening angle in the transverse plane, in [0, π]."""
    return np.abs(wrap(a.phi - b.phi))


def delta_eta(a: Particle, b: Particle) -> Array:
    """Return the gap in pseudorapidity."""
    return np.abs(np.subtract(a.eta, b.eta))  # type: ignore[arg-type]


def delta_r(a: Particle, b: Particle) -> Array:
    """Return the distance in pseudorapidity and azimuth."""
    return np.sqrt(np.square(delta_eta(a, b)) + np.square(delta_phi(a, b)))


def invariant_mass(a: Particle, b: Particle) -> Array:
    """m² = 2 pT₁ pT₂ (cosh Δη − cos Δφ), in half angles so that nothing cancels."""
    spread = np.square(np.sinh(delta_eta(a, b) / 2)) + np.square(np.sin((a.phi - b.phi) / 2))
    return 2 * np.sqrt(np.abs(a.pt * b.pt) * spread)


def transverse_mass(a: Particle, b: Particle) -> Array:
    """m² = 2 pT₁ pT₂ (1 − cos Δφ)."""
    return 2 * np.sqrt(np.abs(a.pt * b.pt)) * np.abs(np.sin((a.phi - b.phi) / 2))


def summed_pt(*parts: Particle) -> Array:
    """Return the transverse momentum of the particles together; absent ones add nothing."""
    x, y = (sum(or_zero(getattr(p, axis)) for p in parts) for axis in ("px", "py"))
    return np.sqrt(np.square(x) + np.square(y))


def summed_momentum(*parts: Particle) -> Array:
    """Return the length of the summed momentum, which is its pT cosh η."""
    z = sum(or_zero(particle.pz) for particle in parts)
    return np.sqrt(np.square(summed_pt(*parts)) + np.square(z))


def phi_centrality(middle: Particle, a: Particle, b: Particle) -> Array:
    """√2 where `middle` bisects `a` and `b`, 1 along either, and less outside them."""
    side = np.where(np.sin(b.phi - a.phi) < 0, -1.0, 1.0)
    u, v = side * np.sin(middle.phi - a.phi), side * np.sin(b.phi - middle.phi)
    return (u + v) / np.sqrt(np.maximum(np.square(u) + np.square(v), 1e-30))


def eta_centrality(middle: Particle, a: Particle, b: Particle) -> Array:
    """1 where `middle` is halfway between `a` and `b`, and 1/e at either."""
    offset = middle.eta - np.add(a.eta, b.eta) / 2  # type: ignore[arg-type]
    return np.exp(-4 * np.square(offset) / np.maximum(np.square(delta_eta(a, b)), 1e-30))


# The HiggsML layout. It stands here because both the readers and the transformers need it.
HIGGSML_UNDEFINED = -999.0
HIGGSML_FEATURES = (
    "DER_mass_MMC", "DER_mass_transverse_met_lep", "DER_mass_vis", "DER_pt_h",
    "DER_deltaeta_jet_jet", "DER_mass_jet_jet", "DER_prodeta_jet_jet", "DER_deltar_tau_lep",
    "DER_pt_tot", "DER_sum_pt", "DER_pt_ratio_lep_tau", "DER_met_phi_centrality",
    "DER_lep_eta_centrality", "PRI_tau_pt", "PRI_tau_eta", "PRI_tau_phi", "PRI_lep_pt",
    "PRI_lep_eta", "PRI_lep_phi", "PRI_met", "PRI_met_phi", "PRI_met_sumet", "PRI_jet_num",
    "PRI_jet_leading_pt", "PRI_jet_leading_eta", "PRI_jet_leading_phi", "PRI_jet_subleading_pt",
    "PRI_jet_subleading_eta", "PRI_jet_subleading_phi", "PRI_jet_all_pt",
)  # fmt: skip
HIGGSML_OBJECTS: dict[str, tuple[str, str | None, str]] = {
    "tau": ("PRI_tau_pt", "PRI_tau_eta", "PRI_tau_phi"),
    "lep": ("PRI_lep_pt", "PRI_lep_eta", "PRI_lep_phi"),
    "met": ("PRI_met", None, "PRI_met_phi"),
    "jet1": ("PRI_jet_leading_pt", "PRI_jet_leading_eta", "PRI_jet_leading_phi"),
    "jet2": ("PRI_jet_subleading_pt", "PRI_jet_subleading_eta", "PRI_jet_subleading_phi"),
}


def particles(
    columns: Mapping[str, Array] | Sequence[Array], objects: Objects
) -> dict[str, Particle]:
    """Look up each object's (pT, η, φ) in `columns`."""
    return {
        name: Particle(columns[pt], None if eta is None else columns[eta], columns[phi])
        for name, (pt, eta, phi) in objects.items()
    }
