"""A variation that changes nothing moves nothing, and a workspace counts every event once."""

import json
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from events_in_files import describe, toy, train, warned, write
from hypothesis import given
from hypothesis import strategies as st
from learning_stage import listening_to_training
from stores import read_region
from workspaces import varied

from sigsift import InputError
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Variation
from sigsift.reading.opening import open_source

with warnings.catch_warnings(action="ignore"):
    pyhf = pytest.importorskip("pyhf")

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

CUTS = st.sampled_from([
    "x < 0.5", "x > -500", "x == -99.9", "!(x > 0)", "isnan(x)", "x != x || n > 1", "n < 2",
    "(n & 1) == 0", "flag", "all(jets < 1)", "sum(jets) < 0", "jets[0] < 0", "alt(jets[1], 7) > 0",
])  # fmt: skip
WEIGHTS = st.sampled_from(["w", "w * where(x < 0, 2, 1)", "w * (1 + abs(n))", "sum(jets < 0) + w"])
SAME = ["{}", "{} * 1.0", "{} + 0", "where({0} > 0, {0}, {0})", "-(-{})"]
IDENTITIES = st.dictionaries(
    st.sampled_from(["x", "n", "flag", "jets", "w"]), st.sampled_from(SAME)
)


def columns_with(missing):
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, 300)

    def holed(count):
        draws = rng.random(count)
        return np.float32(
            np.select([draws < 0.3, draws < 0.4], [missing, np.nan], rng.normal(size=count))
        )

    return {
        "x": holed(300),
        "n": np.int32(rng.choice([0, 1, 2, int(missing)], 300)),
        "flag": rng.random(300) < 0.5,
        "jets": ak.to_list(ak.unflatten(holed(counts.sum()), counts)),
        "w": rng.normal(1, 1, 300),
        "label": np.arange(300) % 2,
    }


@given(CUTS, st.none() | CUTS, WEIGHTS, IDENTITIES, st.sampled_from([-999.0, -99.9]), st.booleans())
def test_a_variation_that_changes_nothing_moves_nothing(
    select, region, weight, same, missing, stated
):
    analysis = Analysis(
        label="label", features=["x", "n", "flag", "jets[0]", "max(jets)"], select=select,
        weight=weight, missing=missing if stated else None,
    )  # fmt: skip
    source = open_source(columns_with(missing), analysis)
    shifts = {name: form.format(name) for name, form in same.items()}
    identity = Variation(columns=shifts, weight=weight, factor="1")
    nominal, varied = (read_region(source, one, region) for one in (None, identity))
    for name in ("rows", "features", "weights", "keys"):
        np.testing.assert_array_equal(getattr(varied, name), getattr(nominal, name))


def workspace(run, **options):
    result = run.export("pyhf", "workspace.json", **options)
    return result, json.loads(Path("workspace.json").read_text())


def test_a_variation_that_touches_nothing_is_named(here):
    write(sig=toy(400, 1, c=np.ones(400)), bkg=toy(400, 0, c=np.ones(400)))
    describe(more='[systematics.jes]\nup = { columns = { c = "2 * c" } }\ndown = { factor = 0.9 }')
    run = train()
    assert warned(run, "variation up of 'jes' changes no")
    assert not warned(run, "variation down")
    assert run.metrics.systematics["jes"]["up"]["background_change"] == 0


@pytest.mark.parametrize("more", ['weight = "-weight"', '[systematics.k]\nup = { factor = "v" }'])
def test_a_negligible_negative_sample_costs_no_bins(more, here):
    plus = np.arange(30) < 16
    write(sig=toy(2000, 1, v=np.ones(2000)), bkg=toy(4000, 0, v=np.ones(4000)))
    write(rare=toy(30, 0.5, weight=np.where(plus, 0.1, -0.1), v=np.where(plus, 0.7, 1.0)))
    describe()
    plain = workspace(train("plain"))[0]
    describe(more=f'[samples.rare]\nrole = "background"\nfiles = "rare.root"\n{more}')
    result, document = workspace(run := train())
    assert len(result["edges"]["signal region"]) >= len(plain["edges"]["signal region"]) - 1 > 5
    assert result["expected_significance"] == pytest.approx(plain["expected_significance"], rel=0.1)
    yields = np.array([sample["data"] for sample in document["channels"][0]["samples"]])
    assert (yields[1:].sum(axis=0) > 0).all()
    assert yields.sum() == pytest.approx(run.scores.weight.sum())


def test_overlapping_regions_count_an_event_once_and_names_may_hold_a_slash(here):
    write(sig=toy(1000, 1), bkg=(b := toy(2000, 0)), data=(data := toy(2000, 0, 3)))
    describe(
        'id = "event"\nselect = "a > 0"',
        more='[samples.data]\nrole = "data"\nfiles = "data.root"\n'
        '[regions]\n"Z/gamma" = "a < -0.5"\nwide = "a < 1"\n[systematics."W/Z"]\nup = { factor = 1.1 }',
    )
    assert warned(run := train(), "'wide' overlaps 'Z/gamma'")
    document = workspace(run)[1]
    pyhf.Workspace(document).model()
    assert [channel["name"] for channel in document["channels"]][1:] == ["Z/gamma", "wide"]
    backgrounds = [channel["samples"][1] for channel in document["channels"]]
    assert sum(sum(sample["data"]) for sample in backgrounds) == pytest.approx(len(b["a"]))
    assert sum(varied(s, "alpha_W%2FZ")[0].sum() for s in backgrounds) == pytest.approx(2200)
    assert sum(sum(seen["data"]) for seen in document["observations"][1:]) == np.sum(data["a"] <= 0)


def test_a_weak_signals_limit_lies_within_the_bound(here):
    write(sig=toy(1000, 1, weight=np.full(1000, 1e-5)), bkg=toy(2000, 0))
    describe()
    document = workspace(train(background_uncertainty=0.1), bins=3)[1]
    model = pyhf.Workspace(document).model()
    bound = model.config.suggested_bounds()[model.config.poi_index][1]
    background = model.config.suggested_init()
    background[model.config.poi_index] = 0
    with warnings.catch_warnings(action="ignore"):
        asimov = model.expected_data(background)
        low, high = (
            pyhf.infer.hypotest(mu, asimov, model, return_expected_set=True)[1][-1]
            for mu in (100.0, bound / 2)
        )
    assert high < 0.05 < low


@pytest.mark.parametrize("more", ["", "[systematics.k]\nup = { factor = 1.1 }"])
def test_an_input_that_changes_during_training_is_refused_and_the_members_kept(more, here):
    write(sig=toy(400, 1), bkg=toy(400, 0))
    describe(more=more)
    with (
        pytest.raises(InputError, match="changed during the training.*bkg.root"),
        listening_to_training(lambda done: write(bkg=toy(400, 0, 5))),
    ):
        train()
    assert len(list(Path("run/members").iterdir())) == 2
    write(bkg=toy(400, 0))
    assert train(resume=True).metrics.events == 800
