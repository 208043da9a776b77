"""The 35 inputs of Melis's networks (his sections 3.1 and 3.2, as his program has them)."""

from typing import Any, Self

import numpy as np

from sigsift import kinematics as kin
from sigsift.errors import InputError, listed
from sigsift.features.base import Derivation
from sigsift.storage.objects import storable

AZIMUTHS = tuple(phi for _, _, phi in kin.HIGGSML_OBJECTS.values())
LONG_TAILED = (
    "DER_mass_MMC", "DER_mass_transverse_met_lep", "DER_mass_vis", "DER_pt_h",
    "DER_mass_jet_jet", "DER_pt_tot", "DER_sum_pt", "PRI_tau_pt", "PRI_lep_pt", "PRI_met",
    "PRI_met_sumet", "PRI_jet_leading_pt", "PRI_jet_subleading_pt", "PRI_jet_all_pt",
)  # fmt: skip


def logged(columns: dict[str, Any]) -> dict[str, Any]:
    """The columns, with ln(1 + x) of the long-tailed ones."""
    return {name: np.log1p(x) if name in LONG_TAILED else x for name, x in columns.items()}


def extra_features(columns: dict[str, Any]) -> dict[str, Any]:
    """Four angles, five masses and the modulus."""
    tau, lep, met, jet1, jet2 = kin.particles(columns, kin.HIGGSML_OBJECTS).values()
    tau_lep, tau_met = kin.delta_phi(tau, lep), kin.delta_phi(tau, met)
    lep_met = kin.delta_phi(lep, met)
    return {
        "radian_1": np.minimum(tau_lep, np.minimum(tau_met, lep_met)),
        "radian_2": np.minimum(tau_met, lep_met),
        "radian_3": np.minimum(tau_lep, tau_met),
        "radian_4": lep_met,
        "mass_1": np.log1p(kin.invariant_mass(tau, jet1)),
        "mass_2": np.log1p(kin.invariant_mass(tau, jet2)),
        "mass_3": np.log1p(kin.transverse_mass(tau, lep)),
        "mass_4": np.log1p(kin.transverse_mass(tau, jet1)),
        "mass_5": np.log1p(kin.transverse_mass(tau, jet2)),
        "modulus": np.log(kin.summed_momentum(tau, lep, jet1, jet2)),
    }


@storable
class MelisFeatures(Derivation):
    """From the 30 HiggsML columns to Melis's 35, before scaling.

    A data frame's columns are found by name, and others are left out. An array must have
    the 30 columns in the challenge's order. -999 and NaN both mean undefined, and give NaN.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns; nothing is learned."""
        self._fit_inputs(self._own_columns(X))
        if self.n_features_in_ != len(kin.HIGGSML_FEATURES):
            raise InputError(
                f"Melis's features need the 30 HiggsML columns, but X has {self.n_features_in_}."
            )
        return self

    def transform(self, X: Any) -> np.ndarray:
        """float32 of shape (events, 35)."""
        return super().transform(self._own_columns(X))

    def derive(self, columns: list[Any]) -> dict[str, Any]:
        named = higgsml_columns(columns)
        kept = {name: x for name, x in named.items() if name not in AZIMUTHS}
        return logged(kept) | extra_features(named)

    @staticmethod
    def _own_columns(X: Any) -> Any:
        if not hasattr(X, "columns"):
            return X
        if missing := [name for name in kin.HIGGSML_FEATURES if name not in X.columns]:
            raise InputError(
                f"Melis's features need the HiggsML columns; X lacks {listed(missing)}."
            )
        return X[list(kin.HIGGSML_FEATURES)].to_numpy(np.float32)


def higgsml_columns(columns: list[Any]) -> dict[str, Any]:
    """The 30 columns by name, with NaN for -999."""
    return {
        name: np.where(x == kin.HIGGSML_UNDEFINED, np.nan, x)
        for name, x in zip(kin.HIGGSML_FEATURES, columns, strict=True)
    }
