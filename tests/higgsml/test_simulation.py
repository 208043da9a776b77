import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.toys import simulate
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.stats.weights import balanced


def frame(*arguments):
    return pd.concat(map(pd.DataFrame, simulate(*arguments)), ignore_index=True)


def test_layout_ids_and_yields_hold_across_chunks():
    events = frame(100_001)
    assert list(events) == ["EventId", *HIGGSML_FEATURES, "Weight", "Label"]
    assert events.EventId.nunique() == 100_001
    assert higgsml.are_toys(events.EventId.to_numpy(), ["EventId"])
    assert np.isfinite(events.drop(columns="Label")).all(axis=None)
    yields = events.groupby("Label").Weight.sum().to_dict()
    assert yields == pytest.approx({"s": higgsml.SIGNAL_YIELD, "b": higgsml.BACKGROUND_YIELD})


def test_undefined_values_follow_the_jet_count(toy_frame):
    assert set(toy_frame.PRI_jet_num) == {0, 1, 2, 3}
    assert 0.05 < (toy_frame.DER_mass_MMC == -999).mean() < 0.3
    for name in HIGGSML_FEATURES[1:]:
        two = any(part in name for part in ("jet_jet", "subleading", "eta_centrality"))
        needed = 2 if two else "leading" in name
        np.testing.assert_array_equal(toy_frame[name] == -999, toy_frame.PRI_jet_num < needed, name)


def test_the_seed_decides_the_events():
    assert frame(50, 1).equals(frame(50, 1))
    assert (frame(50, 1).PRI_met != frame(50, 2).PRI_met).all()


def test_plain_xgboost_finds_it_about_as_hard_as_the_real_events():
    train, test = frame(20_000, 1), frame(20_000, 2)
    weights, names = balanced(train.Weight.to_numpy(), train.Label.to_numpy()), [*HIGGSML_FEATURES]
    model = xgboost.XGBClassifier(n_estimators=120, learning_rate=0.1, n_jobs=1)
    model.fit(train[names], train.Label == "s", sample_weight=weights)
    scores = model.predict_proba(test[names])[:, 1]
    assert 0.88 < roc_auc_score(test.Label == "s", scores, sample_weight=test.Weight) < 0.95


@pytest.mark.parametrize("arguments", [(0,), (10**9,), (10, -1)])
def test_impossible_requests_are_refused(arguments):
    with pytest.raises(InputError, match="Simulate 1 to"):
        simulate(*arguments)
