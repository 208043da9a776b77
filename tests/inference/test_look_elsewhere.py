"""The global significance of a scan, and the goodness of fit where counts are low."""

import numpy as np
import pandas as pd
import pytest
from fits_alone import analysis, events
from scipy import special, stats
from workspaces import counting, normsys

import sigsift
from sigsift.inference.ensembles import Toys
from sigsift.inference.look_elsewhere import global_probability
from sigsift.inference.model import Data, Model
from sigsift.inference.profile import Profile

CELLS = np.arange(48)
BACKGROUND = 30 * np.exp(-CELLS / 14)


@pytest.mark.slow
def test_on_the_background_alone_the_global_p_value_is_uniform(rng):
    """Eight overlapping peaks, each with bins of its own. The trials draw the events themselves."""
    merges, models = [], []
    for centre in range(6, 46, 5):
        bins = np.digitize(CELLS, centre + np.array([-7, -3, 0, 3, 7]))
        merges.append(merge := (bins == np.unique(bins)[:, None]).astype(float))
        signal, background = merge @ stats.norm.pdf(CELLS, centre, 3), merge @ BACKGROUND
        models.append(Model(counting(10 * signal, background, background, normsys("n", 1.1, 0.9))))
    shared = np.vstack(merges) * BACKGROUND @ np.vstack(merges).T

    p_values = []
    for trial in range(200):
        counts, measured = rng.poisson(BACKGROUND), rng.normal()
        profiles = [
            Profile.of_data(model, Data(merge @ counts, measured * model.has_prior))
            for merge, model in zip(merges, models, strict=True)
        ]
        largest = max(profile.q_0() for profile in profiles)
        backgrounds, local = [own.background() for own in profiles], special.ndtr(-(largest**0.5))
        found = global_probability(models, backgrounds, shared, largest, local, Toys(400, trial))
        p_values.append(found.p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert 0.015 < np.mean(np.array(p_values) < 0.05) < 0.09


def scanned(peaks, **options):
    """Fit narrow peaks at these values of `m`, over a flat background with an excess at 1."""
    events("zjets", 40_000, 1, 2000.0).to_parquet("flat.parquet")
    counts = [230] + [200] * 9
    data = pd.DataFrame({"m": np.repeat(np.arange(10), counts) + 0.5})
    data.assign(m=data.m + np.linspace(0, 0.1, len(data))).to_parquet("data.parquet")
    text = 'weight = "w"\n[fit]\nvariable = "m"\nmethod = "asymptotic"\n'
    text += f"edges = {list(range(11))}\n[samples]\n"
    text += 'flat = { role = "background", files = "flat.parquet" }\n'
    text += 'data = { role = "data", files = "data.parquet" }\n'
    for number, peak in enumerate(peaks):
        signal = events("higgs", 2000, 2 + number, 30.0)
        signal.assign(m=peak + signal.m / 100).to_parquet(f"s{number}.parquet")
        text += f's{number} = {{ role = "signal", files = "s{number}.parquet", parameters.x = {number} }}\n'
    return sigsift.fit(analysis(text), jobs=1, progress=False, **options).metrics.scan


@pytest.mark.parametrize(("peaks", "trials"), [([0.2, 0.4, 0.6], 1), ([0.5, 3.5, 6.5, 8.5], 4)])
def test_only_independent_hypotheses_count_as_trials(here, peaks, trials):
    found = scanned(peaks, unblind=True)["global"]
    local = special.ndtr(-found["local_significance"])
    assert 0.01 < local < 0.05 and not found["is_bound"]
    assert found["p_value"] == pytest.approx(1 - (1 - local) ** trials, rel=0.3)


def test_a_blind_scan_has_no_global_significance(here):
    assert scanned([0.5, 3.5]).get("global") is None


def test_with_few_events_the_goodness_of_fit_is_that_of_toys():
    """Wilks's theorem expects one unit of deviance from each nearly empty bin, which has far less."""
    background, counts = np.full(30, 0.05), np.array([3.0, 2.0] + [0.0] * 28)
    document = counting(np.r_[np.zeros(29), 1.0], background, counts)

    def goodness(method):
        result = sigsift.fit(document, method=method, toys=400, jobs=1, progress=False)
        return result.metrics.fit["signal"]["observed"]["goodness"]

    assert goodness("auto") < 0.01 and goodness("asymptotic") > 0.2
