"""HiggsML's DER columns from its PRI columns, by the challenge's definitions."""

from collections.abc import Mapping

import numpy as np

from sigsift import kinematics as kin


def derived_columns(primary: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return all derived columns but `DER_mass_MMC`, which comes from a likelihood fit.

    NaN means undefined.
    """
    tau, lep, met, jet1, jet2 = kin.particles(primary, kin.HIGGSML_OBJECTS).values()
    return {
        "DER_mass_transverse_met_lep": kin.transverse_mass(met, lep),
        "DER_mass_vis": kin.invariant_mass(tau, lep),
        "DER_pt_h": kin.summed_pt(tau, lep, met),
        "DER_deltaeta_jet_jet": kin.delta_eta(jet1, jet2),
        "DER_mass_jet_jet": kin.invariant_mass(jet1, jet2),
        "DER_prodeta_jet_jet": primary["PRI_jet_leading_eta"] * primary["PRI_jet_subleading_eta"],
        "DER_deltar_tau_lep": kin.delta_r(tau, lep),
        "DER_pt_tot": kin.summed_pt(tau, lep, met, jet1, jet2),
        "DER_sum_pt": tau.pt + lep.pt + primary["PRI_jet_all_pt"],
        "DER_pt_ratio_lep_tau": lep.pt / tau.pt,
        "DER_met_phi_centrality": kin.phi_centrality(met, lep, tau),
        "DER_lep_eta_centrality": kin.eta_centrality(lep, jet1, jet2),
    }
