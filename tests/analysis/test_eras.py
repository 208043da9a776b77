"""Eras, and systematics that span them, equal the analysis that is written out by hand."""

import numpy as np
import pandas as pd
import pytest
import toy_analysis
from fits_alone import (
    ERAS,
    FIT,
    SELECTIONS,
    YIELDS,
    analysis,
    assert_same_results,
    events,
    fitted,
    parameters,
    samples,
    write_samples,
)

import sigsift
from sigsift import InputError

WITH_ERAS = SELECTIONS + "[eras]\n2016 = { luminosity = 1 }\n2018 = { luminosity = 2 }\n"
NORMALISED = {
    name: f'cross_section = {total}\nsum_of_weights = "events"' for name, total in YIELDS.items()
}
SHORT = WITH_ERAS + samples("{era}", **NORMALISED)


@pytest.fixture(autouse=True)
def files(here):
    for seed, (era, luminosity) in enumerate(ERAS.items(), 1):
        write_samples(era, seed, luminosity, count=3000 * seed)
        other = events("top", 3000, 50 + seed, 7.0)
        other.assign(m=other.m * 1.1).to_parquet(f"{era}/herwig.parquet")


def by_hand():
    """The files' weights already add up to each era's yield."""
    text = SELECTIONS
    for era in ERAS:
        own = samples(era, **{name: f'group = "{name}"' for name in YIELDS})
        text += own.replace("]\nrole", f"_{era}]\nrole")
    return text


def of_era(era):
    return str([f"{name}_{era}" for name in YIELDS]).replace("'", '"')


def test_each_era_has_its_luminosity_and_its_own_sum_of_weights():
    assert_same_results(fitted(SHORT, FIT, unblind=True), fitted(by_hand(), FIT, unblind=True))


@pytest.mark.parametrize("correlation", [0, 0.4, 1])
def test_a_correlation_is_a_shared_parameter_and_one_for_each_era(correlation):
    sizes = {"2016": 0.1, "2018": 0.25}
    stated = (
        f"[systematics.lumi]\nsize = {{ 2016 = 0.1, 2018 = 0.25 }}\ncorrelation = {correlation}"
    )
    own = "".join(
        f"[systematics.lumi_{era}]\nsamples = {of_era(era)}\nup.factor = {1 + (1 - correlation) ** 0.5 * size}\n"
        for era, size in sizes.items()
    )
    first, second = (1 + correlation**0.5 * size for size in sizes.values())
    shared = f'[systematics.lumi]\nup.factor = "event < 2e6 ? {first} : {second}"\n'
    written = own * (correlation < 1) + shared * (correlation > 0)
    short, long = fitted(SHORT, stated, FIT), fitted(by_hand(), written, FIT)
    assert parameters(short) == parameters(long)
    assert_same_results(short, long)


def test_other_files_span_the_eras():
    stated = (
        '[systematics.shower]\nsamples = "top"\nup.files = "{era}/herwig.parquet"\nsplit = "era"'
    )
    written = "".join(
        f'[systematics.shower_{era}]\nsamples = "top_{era}"\n'
        f'up = {{ files = "{era}/herwig.parquet", factor = {900 * luminosity / 7} }}\n'
        for era, luminosity in ERAS.items()
    )
    assert_same_results(fitted(SHORT, stated, FIT), fitted(by_hand(), written, FIT), rel=1e-3)
    table = stated.replace('files = "{era}/', 'files.2018 = "2018/')
    assert parameters(fitted(SHORT, table, FIT)) == ["alpha_shower_2018"]


def test_the_era_is_a_column_and_splits_every_region():
    results = fitted(SHORT, FIT, 'split = ["era", "flavour"]')
    assert len(results["edges"]) == 8
    top = pd.read_parquet("2018/top.parquet").query("met <= 1 and flavour == 13 and m <= 10")
    found = results["yields"]["control, era=2018, flavour=13"]["top"]["prefit"]
    assert found == pytest.approx(top.w.sum())
    for cut in ("era == 2018", "era > 2017", "era != '2016'"):
        only = SHORT.replace("met > 1", f"met > 1 && {cut}")
        yields = sigsift.check(analysis(only, FIT)).regions["signal region"]
        assert yields["top_2016"].events == 0 < yields["top_2018"].events


def test_a_run_sums_its_eras_and_gives_a_signal_one_cross_section():
    text = SHORT.replace("[eras]", 'features = ["m", "met", "era"]\n[eras]')
    text = text.replace('role = "signal"', 'role = "signal"\nparameters.mass = 5')
    run = toy_analysis.train(analysis(text, FIT, 'split = "era"'), "run", drawn=True)
    top = run.metrics.samples["top"]
    assert top["yield"] == pytest.approx(sum(era["yield"] for era in top["eras"].values()))
    assert run.metrics.scan["hypotheses"]["signal"]["cross_section"] == YIELDS["higgs"]
    figures = {path.stem for path in run.path.glob("figures/*.png")}
    assert {"data-in-control", "data-in-control-2016", "postfit-control-all-eras"} <= figures
    scores = run.predict("2018/top.parquet").score.dropna()
    np.testing.assert_array_equal(scores, run.scores.query("sample == 'top_2018'").score)
    again = toy_analysis.assess(run, "again", "analysis.toml", unblind=True)
    assert again.metrics.changed_since_blind == []
    assert again.metrics.fit["signal"]["limit"] == pytest.approx(run.metrics.fit["signal"]["limit"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{era}/top", "2016/top", "'top' has the same events in the eras 2016, 2018"),
        ('files = "{era}/top', 'files.2061 = "2016/top', "unknown era '2061'. Did you mean '2016'"),
        ('role = "signal"', 'role = "signal"\nluminosity = 3', "a sample has no luminosity.*eras"),
        ("{ luminosity = 2 }", "{}", "needs a `luminosity` in eras.2018"),
        ("{ luminosity = 2 }", "2", "eras.2018: must be a table, but is 2"),
        ("[eras]", "luminosity = 3\n[eras]", "each era has its own luminosity"),
        ("met > 1", "era == '2017'", "unknown era '2017'"),
        ("met > 1", "era == 2017", "unknown era '2017'"),
        (
            'files = "{era}/data',
            'files.2018 = "2018/data',
            "era '2016', which has no collision data",
        ),
        ("[fit]", "[systematics.x]\nsize.2017 = 0.1\n[fit]", "'x' names the unknown era '2017'"),
        ("[fit]", '[systematics.x]\nsize = "big"\n[fit]', "x.size: must be a number or a table"),
        ("[fit]", '[systematics.x]\nsize = 0.1\nsamples = "tpo"\n[fit]', "Did you mean 'top'"),
        ("[fit]", '[systematics.x]\nsplit = "year"\nsize = 1\n[fit]', "must be 'group', 'era' or"),
        ("[fit]", "[systematics.x]\ncorrelation = 0.5\n[fit]", "give one of up, size, envelope"),
        ('role = "data"', "", "samples.data.role: is required"),
    ],
)
def test_a_mistake_is_named_in_the_users_terms(old, new, message):
    with pytest.raises(InputError, match=message):
        sigsift.check(analysis((SHORT + FIT).replace(old, new, 1)))
