from math import cos, cosh, log, log1p, pi, sin, sinh, sqrt

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigsift.errors import InputError
from sigsift.features.melis import MelisFeatures
from sigsift.features.scaling import WeightedScaler
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_OBJECTS

OBJECTS = {
    "tau": (40, 1, 3),
    "lep": (30, -0.5, -2.5),
    "met": (20, 0, 1),
    "jet1": (60, 2, 0),
    "jet2": (35, -1, 0.5),
}


def features_of(objects):
    event = dict.fromkeys(HIGGSML_FEATURES, 7.0)
    for name, values in objects.items():
        event |= dict(zip(HIGGSML_OBJECTS[name], values, strict=True))
    row, melis = [[event[name] for name in HIGGSML_FEATURES]], MelisFeatures()
    return pd.Series(melis.fit_transform(row)[0], melis.get_feature_names_out())


def test_melis_features_by_hand():
    plain = "deltaeta_jet_jet prodeta_jet_jet deltar_tau_lep pt_ratio_lep_tau met_phi_centrality"
    logged = "mass_MMC mass_transverse_met_lep mass_vis pt_h mass_jet_jet pt_tot sum_pt"
    seen = [OBJECTS[name] for name in ("tau", "lep", "jet1", "jet2")]
    total = np.sum([(pt * cos(f), pt * sin(f), pt * sinh(eta)) for pt, eta, f in seen], axis=0)
    expected = {
        **{f"DER_{name}": 7 for name in plain.split()},
        **{f"DER_{name}": log(8) for name in logged.split()},
        "DER_lep_eta_centrality": 7, "PRI_jet_num": 7,
        "PRI_met": log(21), "PRI_met_sumet": log(8), "PRI_jet_all_pt": log(8),
        "PRI_tau_pt": log(41), "PRI_tau_eta": 1, "PRI_lep_pt": log(31), "PRI_lep_eta": -0.5,
        "PRI_jet_leading_pt": log(61), "PRI_jet_leading_eta": 2,
        "PRI_jet_subleading_pt": log(36), "PRI_jet_subleading_eta": -1,
        "radian_1": 2 * pi - 5.5, "radian_2": 2, "radian_3": 2 * pi - 5.5, "radian_4": 2 * pi - 3.5,
        "mass_1": log1p(sqrt(2 * 40 * 60 * (cosh(1) - cos(3)))),
        "mass_2": log1p(sqrt(2 * 40 * 35 * (cosh(2) - cos(2.5)))),
        "mass_3": log1p(sqrt(2 * 40 * 30 * (1 - cos(5.5)))),
        "mass_4": log1p(sqrt(2 * 40 * 60 * (1 - cos(3)))),
        "mass_5": log1p(sqrt(2 * 40 * 35 * (1 - cos(2.5)))),
        "modulus": log(np.linalg.norm(total)),
    }  # fmt: skip
    assert len(expected) == 35
    assert features_of(OBJECTS).to_dict() == pytest.approx(expected)


def test_an_absent_jet_undefines_only_its_own_features():
    features = features_of(OBJECTS | {"jet2": (-999, -999, -999)})
    own = {"PRI_jet_subleading_pt", "PRI_jet_subleading_eta", "mass_2", "mass_5"}
    assert set(features.index[features.isna()]) == own


def test_a_frames_columns_are_found_by_name(toy_frame):
    expected = MelisFeatures().fit_transform(toy_frame[list(HIGGSML_FEATURES)].to_numpy())
    np.testing.assert_array_equal(MelisFeatures().fit_transform(toy_frame.iloc[:, ::-1]), expected)
    with pytest.raises(InputError, match="lacks PRI_met"):
        MelisFeatures().fit(toy_frame.drop(columns="PRI_met"))


def test_scaler_uses_weights_and_zeroes_the_undefined():
    X = np.array([[0, 5, np.nan], [4, 5, np.nan], [np.nan, 5, np.nan]])
    scaled = WeightedScaler().fit_transform(X, sample_weight=[3, 1, 9])
    np.testing.assert_allclose(scaled, [[-1 / sqrt(3), 0, 0], [sqrt(3), 0, 0], [0, 0, 0]], 1e-6)


@parametrize_with_checks([WeightedScaler()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


ORDINARY = {
    "normal": lambda rng: rng.normal(5279, 20, 5000),
    "long tail": lambda rng: rng.lognormal(0, 1.5, 5000),
    "rare flag": lambda rng: (np.arange(5000) < 3) * 1.0,
    "mostly zero": lambda rng: (np.arange(5000) < 20) * rng.exponential(100, 5000),
    "common sentinel": lambda rng: np.where(np.arange(5000) < 200, -999, rng.random(5000)),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_the_scaler_limits_only_absurd_values(kind, rng):
    X = ORDINARY[kind](rng).astype(np.float32).astype(float)[:, None]
    scaled = WeightedScaler().fit_transform(X)
    np.testing.assert_allclose(scaled, (X - X.mean()) / X.std(), rtol=1e-6, atol=1e-6)
    for absurd in (1e30, -3e38):
        spoilt = WeightedScaler().fit_transform(np.vstack([X, [absurd]]))
        assert spoilt[:-1].std() > 0.5
        assert abs(WeightedScaler().fit(X).transform([[absurd]])) < 1e4
