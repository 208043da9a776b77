"""From histograms to a workspace: where the simulation's noise goes, and the field's conventions."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toy_worlds import WORLDS
from workspaces import Oracle, quietly

from sigsift.analysis.fit import Fit
from sigsift.assessment.binned import Binned
from sigsift.histograms.edges import _OneFold
from sigsift.histograms.filling import fill
from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet, Processes, Varied
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.weight_noise import expected_squares
from sigsift.histograms.workspace import WorkspaceBuilder, with_bounds
from sigsift.inference.fitter import Fitter
from sigsift.inference.model import Model

SAMPLES = ["signal", "light", "heavy"]


def built(sums, squares, unseen=(0, 0, 0), variations=None, groups=SAMPLES, floating=None):
    channel = ChannelHistograms(
        *(np.array(a, float) for a in (sums, squares, squares, unseen)), variations=variations or {}
    )
    histograms = HistogramSet(
        Processes(SAMPLES, groups, np.array([True, False, False])), {"c": channel}
    )
    by_sample = dict(zip(SAMPLES, groups, strict=True))
    modelling = Modelling(Fit(), by_sample, {"signal": ["signal"]}, floating or {})
    return WorkspaceBuilder(histograms, modelling).workspace(["c"])


def background_variance(model, values):
    """What the priors give each bin, to first order."""
    widths = np.where(model.has_prior & ~model.is_fixed, model.widths, 0)
    return np.sum((model.jacobian(model.with_strength(0, values)) * widths) ** 2, axis=1)


@pytest.mark.parametrize("groups", [SAMPLES, ["signal", "all", "all"]])
def test_every_bin_holds_each_samples_variance_and_one_unseen_event(groups):
    """The heavy sample is plentiful, scarce, gone and negative in turn."""
    sums = [[1, 2, 3, 4], [9000, 60, 30, 30], [8000, 40, 0, -8]]
    squares = [[0, 0, 0, 0], [90, 0.6, 0.3, 0.3], [64000, 320, 0, 64]]
    document = with_bounds(built(sums, squares, [0, 1e-4, 64], groups=groups), {}, {})
    model = Model(document)
    assert_allclose(background_variance(model, model.nominal), np.sum(squares, axis=0) + 64.0001)
    assert_allclose(model.yields(model.nominal), np.sum(sums, axis=0))
    is_poisson = (model.arrays.auxiliary_rates > 0) & ~model.is_fixed
    assert {name[-2] for name in np.array(model.names)[is_poisson]} == {"1", "2", "3"}
    with quietly():
        oracle = Oracle(document, model.names)
        assert oracle.nll(model.nominal) == pytest.approx(model.nll(model.nominal, model.observed))


def test_a_bin_with_next_to_no_yield_can_still_take_a_few_unseen_events():
    model = Model(built([[1], [0.05], [0]], [[0], [1e-4], [0]], [0, 0, 64]))
    assert model.yields(model.with_strength(0, model.upper))[0] > 10 * 8


def test_the_errors_are_made_for_a_floating_groups_expected_size():
    sums, squares = [[1, 1], [1000, 30], [100, 2]], [[0, 0], [100, 3], [10, 0.2]]
    model = Model(built(sums, squares, floating={"heavy": 12.0}))
    values = np.where(np.array(model.names) == "norm_heavy", 12.0, model.nominal)
    assert_allclose(background_variance(model, values), [100 + 1440, 3 + 28.8])
    assert model.upper[model.names.index("norm_heavy")] == np.inf


def test_a_variation_is_a_log_normal_factor_and_a_shape_that_keeps_the_total():
    sums = np.array([[1.0, 1], [30, 10], [-8, -2]])
    change = np.array([[0, 0], [30, 30], [-8, -2.0]])
    document = built(sums, 0 * sums, variations={("a", "up"): Varied.exact(change)})
    _, light, heavy = (
        {m["type"]: m["data"] for m in sample["modifiers"] if m["name"] == "alpha_a"}
        for sample in document["channels"][0]["samples"]
    )
    assert light["normsys"] == pytest.approx({"hi": 2.5, "lo": 0.4})
    assert light["histosys"]["hi_data"] == pytest.approx([24, 16])
    assert sum(light["histosys"]["lo_data"]) == pytest.approx(40)
    assert heavy == {"normsys": pytest.approx({"hi": 2, "lo": 0.5})}


def test_only_the_events_that_migrate_make_a_variation_noisy():
    def noise_of(name):
        [templates] = Binned.of(WORLDS[name].simulate(0)[0]).builder.templates.values()
        return np.linalg.norm(templates.noise[False], axis=0)[0]

    assert 0 < 3 * noise_of("a smearing") < noise_of("a small second generator")


def test_light_events_stand_for_the_heavy_ones_that_their_sample_mixes_in(rng):
    values = rng.normal(size=20_000)
    mixed = np.where(rng.random(20_000) < 0.01, 100.0, 1.0)
    assert np.median(expected_squares(values, mixed)) > 0.4 * np.mean(mixed**2)
    for weights in (rng.choice([-2.0, 2.0], 20_000), np.exp(-values)):
        assert np.median(expected_squares(values, weights) / weights**2) == pytest.approx(
            1, abs=0.05
        )


def test_the_folds_histograms_add_up_to_the_whole():
    binned = Binned.of(WORLDS["a smearing"].simulate(0)[0])
    [(name, bins)] = binned.bins.items()
    parts = fill(binned.channels, [{name: _OneFold(bins.edges, fold=fold)} for fold in range(5)])
    whole, added = binned.builder.histograms.channels[name], reduce(add, parts).channels[name]
    assert_allclose(added.variances, whole.variances)
    for key in ("change", "migrating", "moments"):
        expected, found = (getattr(own.variations["smearing", "up"], key) for own in (whole, added))
        assert_allclose(found, expected, atol=1e-8)


def test_categories_change_no_total():
    def totals(categories):
        world = replace(WORLDS["a small second generator"], categories=categories)
        channels = world.simulate(0)[0]
        model = Binned.of(channels).expectation(Fitter()).model
        varied = np.where(np.array(model.names) == "alpha_generator", 1.0, model.nominal)
        return [model.yields(values).sum() for values in (model.nominal, varied)]

    assert totals(16) == pytest.approx(totals(1))


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_limit_in_events_ignores_the_signals_nominal_size(factor):
    def limit(world):
        expectation = Binned.of(world.simulate(0)[0]).expectation(Fitter())
        expected = Fitter().expected(expectation.model, expectation.truth, with_impacts=False)
        return expected.limit * world.signal.total

    world = WORLDS["a smearing"]
    scaled = replace(world, signal=replace(world.signal, total=factor * world.signal.total))
    assert limit(scaled) == pytest.approx(limit(world), rel=1e-3)
