"""The 35 inputs of Melis's networks (his sections 3.1 and 3.2, as his program has them)."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sigsift import kinematics as kin
from sigsift.errors import InputError, listed
from sigsift.estimator import Derivation
from sigsift.features.scaling import add_limits, limited, seen_limits
from sigsift.kinematics import Array
from sigsift.storage.objects import State, if_fitted, storable

AZIMUTHS = tuple(phi for _, _, phi in kin.HIGGSML_OBJECTS.values())
LONG_TAILED = (
    "DER_mass_MMC", "DER_mass_transverse_met_lep", "DER_mass_vis", "DER_pt_h",
    "DER_mass_jet_jet", "DER_pt_tot", "DER_sum_pt", "PRI_tau_pt", "PRI_lep_pt", "PRI_met",
    "PRI_met_sumet", "PRI_jet_leading_pt", "PRI_jet_subleading_pt", "PRI_jet_all_pt",
)  # fmt: skip


def logged(columns: dict[str, Array], long_tailed: Sequence[str] = LONG_TAILED) -> dict[str, Array]:
    """Return the columns, with ln(1 + x) of the long-tailed ones."""
    return {name: np.log1p(x) if name in long_tailed else x for name, x in columns.items()}


def extra_features(
    columns: dict[str, Array], objects: kin.Objects = kin.HIGGSML_OBJECTS
) -> dict[str, Array]:
    """Four angles, five masses and the modulus."""
    tau, lep, met, jet1, jet2 = kin.particles(columns, objects).values()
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


@if_fitted
def _add_layout(state: State) -> State:
    """The columns as version 1 took them, whatever the constants come to be."""
    columns = (
        "DER_mass_MMC", "DER_mass_transverse_met_lep", "DER_mass_vis", "DER_pt_h",
        "DER_deltaeta_jet_jet", "DER_mass_jet_jet", "DER_prodeta_jet_jet", "DER_deltar_tau_lep",
        "DER_pt_tot", "DER_sum_pt", "DER_pt_ratio_lep_tau", "DER_met_phi_centrality",
        "DER_lep_eta_centrality", "PRI_tau_pt", "PRI_tau_eta", "PRI_tau_phi", "PRI_lep_pt",
        "PRI_lep_eta", "PRI_lep_phi", "PRI_met", "PRI_met_phi", "PRI_met_sumet", "PRI_jet_num",
        "PRI_jet_leading_pt", "PRI_jet_leading_eta", "PRI_jet_leading_phi",
        "PRI_jet_subleading_pt", "PRI_jet_subleading_eta", "PRI_jet_subleading_phi",
        "PRI_jet_all_pt",
    )  # fmt: skip
    objects = {
        "tau": columns[13:16],
        "lep": columns[16:19],
        "met": (columns[19], None, columns[20]),
        "jet1": columns[23:26],
        "jet2": columns[26:29],
    }
    return state | {
        "columns_": columns,
        "objects_": objects,
        "azimuths_": tuple(phi for _, _, phi in objects.values()),
        "long_tailed_": tuple(
            columns[i] for i in (0, 1, 2, 3, 5, 8, 9, 13, 16, 19, 21, 23, 26, 29)
        ),
        "undefined_": -999.0,
    }


@storable(
    "MelisFeatures",
    fitted=(
        "n_features_in_",
        "columns_",
        "objects_",
        "azimuths_",
        "long_tailed_",
        "undefined_",
        "low_",
        "high_",
    ),
    upgrades=[_add_layout, add_limits],
)
class MelisFeatures(Derivation):
    """From the 30 HiggsML columns to Melis's 35, before scaling.

    A data frame's columns are found by name, and others are left out. An array must have
    the 30 columns in the challenge's order. -999 and NaN both mean undefined, and give NaN.
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Note the columns, and limit any that has an absurd value. Nothing else is learned."""
        X = self._fit_inputs(_by_name(X, kin.HIGGSML_FEATURES))
        if self.n_features_in_ != len(kin.HIGGSML_FEATURES):
            raise InputError(
                f"Melis's features need the 30 HiggsML columns, but X has {self.n_features_in_}."
            )
        self.columns_, self.objects_ = kin.HIGGSML_FEATURES, dict(kin.HIGGSML_OBJECTS)
        self.azimuths_, self.long_tailed_ = AZIMUTHS, LONG_TAILED
        self.undefined_ = kin.HIGGSML_UNDEFINED
        self.low_, self.high_ = seen_limits(x[x != self.undefined_] for x in X.T)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """float32 of shape (events, 35)."""
        check_is_fitted(self)
        return super().transform(_by_name(X, self.columns_))

    def derive(self, columns: list[Array]) -> dict[str, Array]:
        named = {
            name: np.where(x == self.undefined_, np.nan, limited(x, low, high))
            for name, x, low, high in zip(
                self.columns_, columns, self.low_, self.high_, strict=True
            )
        }
        kept = {name: x for name, x in named.items() if name not in self.azimuths_}
        return logged(kept, self.long_tailed_) | extra_features(named, self.objects_)


def _by_name(X: ArrayLike, names: Sequence[str]) -> ArrayLike:
    if not hasattr(X, "columns"):
        return X
    frame = cast(pd.DataFrame, X)
    if missing := [name for name in names if name not in frame.columns]:
        raise InputError(f"Melis's features need the HiggsML columns; X lacks {listed(missing)}.")
    return frame[list(names)].to_numpy(np.float32)
