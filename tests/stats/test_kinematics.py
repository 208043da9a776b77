import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigsift import kinematics as kin
from sigsift.higgsml.derived import derived_columns

particles = st.builds(kin.Particle, st.floats(1, 500), st.floats(-4, 4), st.floats(-np.pi, np.pi))


@given(particles, particles)
def test_masses_match_cartesian_four_vectors(a, b):
    p, q = (np.array([x.px, x.py, x.pz]) for x in (a, b))
    for mass, u, v in ((kin.invariant_mass, p, q), (kin.transverse_mass, p[:2], q[:2])):
        squared = (np.linalg.norm(u) + np.linalg.norm(v)) ** 2 - (u + v) @ (u + v)
        assert mass(a, b) ** 2 == pytest.approx(squared, abs=1e-5)
    assert kin.summed_momentum(a, b) == pytest.approx(np.linalg.norm(p + q))


def test_angles_wrap():
    a, b = kin.Particle(1, 0, 3.0), kin.Particle(1, 1, -3.0)
    assert kin.delta_r(a, b) == pytest.approx(np.hypot(1, 2 * np.pi - 6))


def test_an_absent_particle_has_no_mass_and_adds_nothing():
    present, absent = kin.Particle(30, 1, 2), kin.Particle(np.nan, np.nan, np.nan)
    assert np.isnan(kin.invariant_mass(present, absent))
    assert kin.summed_pt(present, absent) == pytest.approx(30)


def test_derived_columns_match_the_real_events(real_events):
    real = pd.read_csv(real_events).replace(-999.0, np.nan)
    derived = derived_columns({name: real[name].to_numpy() for name in kin.HIGGSML_FEATURES})
    assert len(derived) == 12
    # The real jets have masses, which the file leaves out, so the pair is a little heavier.
    ratio = (real.DER_mass_jet_jet / derived.pop("DER_mass_jet_jet")).dropna()
    assert len(ratio) == (real.PRI_jet_num >= 2).sum()
    assert 0.998 < ratio.min() < ratio.median() < 1.01
    for name, values in derived.items():
        np.testing.assert_array_equal(np.isnan(values), real[name].isna(), name)
        # The file rounds angles to 0.001, which moves a sum of momenta by about 0.05 GeV.
        tolerance = 0.2 if "_mass_" in name or name in ("DER_pt_h", "DER_pt_tot") else 0.01
        close = np.isclose(values, real[name], rtol=2e-3, atol=tolerance, equal_nan=True)
        assert close.mean() > 0.99, name
