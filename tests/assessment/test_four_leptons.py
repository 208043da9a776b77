"""CMS's real four-lepton data, from the files as they are."""

import pytest
from fit_four_leptons import three_channels

import sigsift


def test_the_higgs_boson_is_found_in_three_channels_of_real_data(real_data, tmp_path):
    analysis = three_channels(real_data / "cms-2012", tmp_path)
    assert len(analysis.read_text().splitlines()) < 30
    found = sigsift.fit(analysis, unblind=True, jobs=1, progress=False).metrics.fit["signal"]
    assert len(found["edges"]) == 3
    figures = found["significance"], found["observed"]["significance"], found["observed"]["mu"]
    assert figures == pytest.approx((2.77, 2.86, 1.05), abs=0.03)
