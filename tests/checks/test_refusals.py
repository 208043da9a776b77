"""Inputs that would give a wrong result are read rightly or refused, and `allow` overrules a heuristic."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import toy_analysis
from events_in_files import describe, toy, train, warned, write, write_trees

import sigsift
from sigsift.analysis.paths import split_suffix
from sigsift.errors import InputError
from sigsift.secrets_in_urls import without_secrets
from sigsift.workflow.checking import check

pytestmark = pytest.mark.usefixtures("here")

DATA = '[samples.data]\nrole = "data"\nfiles = "data_*.root"\n'


def yields(analysis="analysis.toml", region="signal region"):
    return {name: own.total for name, own in check(analysis).regions[region].items()}


def rows(columns, chosen):
    return {name: column[chosen] for name, column in columns.items()}


def wide(count, shift, rng, **more):
    return toy(count, shift, **{name: rng.normal(size=count) for name in "cde"}) | more


@pytest.mark.parametrize("count", [2, 8, 300])
@pytest.mark.parametrize("identity", ['id = "event"', 'id = "Entry$"', ""])
def test_events_in_two_streams_are_refused_or_count_once(count, identity, rng):
    data = wide(count, 0, rng)
    if "event" not in identity:
        del data["event"]
    write(sig=wide(500, 1, rng), bkg=wide(500, 0, rng))
    write(data_mu=data, data_el=rows(data, slice(count // 2, None)))
    top = f'{identity}\nfeatures = ["a", "b"]\nselect = "a > 2"'
    everything = '[regions]\nrest = "true"\n'
    describe(top, more=everything + DATA)
    with pytest.raises(InputError, match='Duplicate event: .*duplicates = "drop"'):
        check("analysis.toml")
    describe(top, more=everything + DATA + 'duplicates = "drop"')
    assert yields(region="rest")["data"] == np.sum(data["a"] <= 2)


def test_dropped_duplicates_leave_the_fit_of_the_distinct_events(rng):
    data = wide(60, 0, rng)
    write(sig=wide(800, 1, rng), bkg=wide(800, 0, rng, weight=np.full(800, 0.07)))
    fit = '[fit]\nbins = 2\nmethod = "asymptotic"\n'
    results = []
    for name, second in (("apart", slice(30, None)), ("overlapping", slice(10, None))):
        write(data_mu=rows(data, slice(30)), data_el=rows(data, second))
        describe(more=fit + DATA + 'duplicates = "drop"')
        results.append(train(name, unblind=True).metrics.fit["signal"]["observed"])
    assert results[1]["mu"] == pytest.approx(results[0]["mu"])


def test_draws_that_differ_in_a_column_of_their_own_file_are_no_duplicates(rng):
    pool, drawn = toy(300, 0, first=10**6), rng.integers(0, 300, 300)
    write(sig=toy(500, 1), bkg=toy(500, 0), data_1=rows(pool, drawn) | {"draw": np.arange(300)})
    describe('id = "event"\nselect = "a > 0"', more='[regions]\nrest = "true"\n' + DATA)
    assert "data" in yields(region="rest")


def test_dropping_needs_a_sum_of_weights_that_counts_no_duplicate():
    normalised = 'cross_section = 1\nsum_of_weights = "events"\nduplicates = "drop"'
    with pytest.raises(InputError, match="give sum_of_weights as a number"):
        check(describe("luminosity = 1", signal=normalised))


def test_a_heuristic_names_its_key_and_then_only_warns():
    write(sig=toy(500, 1, isSignal=np.ones(500)), bkg=toy(500, 0, isSignal=np.zeros(500)))
    top = 'id = "event"\nselect = "isSignal >= 0"'
    with pytest.raises(InputError, match=r'allow = \["truth_in_select"\], or --allow'):
        check(describe(top))
    assert warned(train(allow="truth_in_select"), "generator truth")
    (warning,) = check(describe(f'{top}\nallow = "truth_in_select"')).warnings
    assert "generator truth" in warning
    with pytest.raises(InputError, match="truth_in_select"):
        check(describe(f'{top}\nallow = "copies"'))
    with pytest.raises(InputError, match="copies"):
        train("other", allow="copy")


def test_a_sample_without_a_weight_is_refused_beside_weighted_ones(here):
    write(sig=toy(500, 1), bkg=toy(500, 0))
    text = (here / describe(signal='weight = "weight"')).read_text().partition("\n")[2]
    (here / "analysis.toml").write_text(text)
    with pytest.raises(InputError, match="'b' has no weight.*weight = 1"):
        check("analysis.toml")
    (here / "analysis.toml").write_text(text + "weight = 1")
    assert yields() == pytest.approx({"s": 50, "b": 500})


def test_a_ratio_of_zero_weights_weighs_nothing():
    pileup = np.where(np.arange(500) % 50, 1.0, 0.0)
    more = {"weight": pileup, "pileup": pileup, "pileup_up": np.full(500, 1.05)}
    write(sig=toy(500, 1, **more), bkg=toy(500, 0, **more))
    describe(more='[systematics.pileup]\nup = { factor = "pileup_up / pileup" }')
    varied = train().metrics.systematics["pileup"]["up"]
    assert varied["signal_change"] == pytest.approx(0.05)
    assert varied["background_change"] == pytest.approx(0.05)


def test_a_total_that_each_event_repeats_is_not_added_up():
    write(sig=toy(500, 1, SumWeights=np.full(500, 1e4)), bkg=toy(500, 0))
    normalised = 'cross_section = 1\nsum_of_weights = "Events:SumWeights"'
    with pytest.raises(InputError, match="write sum_of_weights = 10000;"):
        check(describe('id = "event"\nluminosity = 1', signal=normalised))


@pytest.mark.parametrize("generated", [500, 900])
def test_a_sum_over_the_events_of_a_skim_is_refused(generated):
    write(bkg=toy(500, 0))
    runs = {"genEventCount": np.array([generated]), "genEventSumw": np.array([generated / 10])}
    write_trees("sig.root", Events=toy(500, 1), Runs=runs)
    describe('id = "event"\nluminosity = 7', signal='cross_section = 1\nsum_of_weights = "events"')
    if generated == 500:
        assert yields()["s"] == pytest.approx(7)
    else:
        with pytest.raises(InputError, match='is a skim.*"Runs:genEventSumw"'):
            check("analysis.toml")


def jets(rng, count=400):
    def lists(values):
        return ak.unflatten(values, np.full(count, 3))

    pt, eta = 25 + rng.exponential(50, 3 * count), rng.normal(size=3 * count)
    phi = rng.uniform(-np.pi, np.pi, 3 * count)
    energy = 1.01 * pt * np.cosh(eta)
    return {"pt": lists(pt), "eta": lists(eta), "phi": lists(phi), "e": lists(energy)}


@pytest.mark.parametrize(
    ("pt", "phi", "cause"),
    [("1000 * pt", "phi", "one unit"), ("pt", "phi * 180 / pi", "degrees"), ("pt", "phi", None)],
)
def test_unphysical_particles_are_refused(pt, phi, cause, rng):
    write(sig=toy(400, 1, **jets(rng)), bkg=toy(400, 0, **jets(rng)))
    collection = f'[collections.jets]\npt = "{pt}"\neta = "eta"\nphi = "{phi}"\nenergy = "e"'
    describe('id = "event"\nfeatures = ["mass(jets[0], jets[1])"]', more=collection)
    if cause:
        with pytest.raises(InputError, match=f"{cause}.*unphysical_particles"):
            check("analysis.toml")
    else:
        assert check("analysis.toml").warnings == []


def test_zero_padding_adds_no_particle(rng):
    real = rng.integers(1, 4, 400)
    momenta = rng.normal(0, 50, (3, 400, 4)) * (np.arange(4) < real[:, None])
    padded = {name: ak.from_regular(p) for name, p in zip(("px", "py", "pz"), momenta, strict=True)}
    write(sig=toy(400, 1, **padded), bkg=toy(400, 0, **padded))
    collection = '[collections.jets]\npx = "px"\npy = "py"\npz = "pz"'
    describe('id = "event"\nfeatures = ["a", "count(jets)"]', more=collection)
    np.testing.assert_array_equal(sigsift.read("analysis.toml")["count(jets)"], np.tile(real, 2))


def test_a_varied_tree_without_an_id_is_refused_only_where_the_score_is_used(rng):
    for name, shift in ("sig", 1), ("bkg", 0):
        nominal = wide(1500, shift, rng)
        write_trees(f"{name}.root", nominal=nominal, up=nominal | {"a": nominal["a"] * 1.001})
    files = {"signal": 'files = "sig.root:nominal"', "background": 'files = "bkg.root:nominal"'}
    features = 'features = ["a", "b", "c", "d", "e"]'
    varied = '[systematics.jes]\nup = { tree = "up" }\n'
    with pytest.raises(InputError, match="copies of training events and there is no id"):
        check(describe(features, more=varied, **files))
    other_fit = describe(features, more=varied + '[fit]\nvariable = "b"', **files)
    assert any("copies of training events" in text for text in check(other_fit).warnings)
    assert check(describe(f'{features}\nid = "event"', more=varied, **files)).warnings == []


@pytest.mark.parametrize("split", ["stratified", "event-id"])
@pytest.mark.parametrize("first_id", [0, 10**6])
def test_training_events_get_their_out_of_fold_scores_under_any_id(split, first_id, rng):
    labels = np.arange(2000) % 2
    frame = pd.DataFrame({name: rng.normal(labels) for name in "abcd"})
    frame = frame.assign(y=labels, event=np.arange(2000))
    run = toy_analysis.train(frame, "run", label="y", id="event", split=split)
    predicted = run.predict(frame.assign(event=frame.event + first_id))
    np.testing.assert_allclose(predicted.score, run.scores.score, atol=1e-6)


def test_shifted_copies_of_training_events_are_refused(rng):
    labels = np.arange(2000) % 2
    frame = pd.DataFrame({name: rng.normal(labels) for name in "abcd"})
    frame = frame.assign(y=labels, event=np.arange(2000))
    run = toy_analysis.train(frame, "run", label="y", id="event")
    shifted = frame.assign(a=frame.a * 1.001, event=frame.event + 10**6)
    with pytest.raises(InputError, match="shifted copies.*training_events"):
        run.evaluate(shifted)
    assert len(run.predict(shifted, allow="training_events")) == 2000
    assert len(run.predict(shifted.assign(event=frame.event))) == 2000


def test_an_equal_run_and_event_number_is_one_collision_whatever_its_features(rng):
    data = wide(40, 0, rng, run=np.ones(40, int))
    write(
        sig=wide(500, 1, rng, run=np.ones(500, int)), bkg=wide(500, 0, rng, run=np.ones(500, int))
    )
    write(data_mu=data, data_el=rows(data | {"b": data["b"] * 1.01}, slice(30, None)))
    top, more = 'id = ["run", "event"]\nselect = "a > 2"', '[regions]\nrest = "true"\n' + DATA
    with pytest.raises(InputError, match="Duplicate event"):
        check(describe(top, more=more))
    describe(top, more=more + 'duplicates = "drop"')
    assert yields(region="rest")["data"] == np.sum(data["a"] <= 2)


def test_backgrounds_whose_selections_overlap_are_refused():
    write(sig=toy(500, 1), bkg=toy(500, 0))
    other = '[samples.c]\nrole = "background"\nfiles = "bkg.root"\nselect = "a > -0.02"'
    with pytest.raises(InputError, match="'b' and 'c' both take"):
        check(describe(background='files = "bkg.root"\nselect = "a < 0.02"', more=other))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Events:sw", "a value for each event"),
        ("Meta:sw", "a value for each event"),
        ("events", "sumWeights:totalEventsWeighted"),
    ],
)
def test_a_sum_of_weights_that_would_be_wrong_is_refused(source, message):
    totals = {"sw": np.repeat([900.0, 1100.0], 250)}  # of two merged files
    kept = {"totalEvents": np.array([2000]), "totalEventsWeighted": np.array([2000.0])}
    write(sig=toy(500, 1))
    write_trees("bkg.root", Events=toy(500, 0) | totals, Meta=totals, sumWeights=kept)
    sample = f'files = "bkg.root:Events"\ncross_section = 1\nsum_of_weights = "{source}"'
    with pytest.raises(InputError, match=message):
        check(describe('id = "event"\nluminosity = 1', background=sample))


@pytest.mark.parametrize("tree", ["", ":Events"])
def test_a_token_with_a_colon_is_hidden_whole_and_names_no_tree(tree):
    url = "root://host//a.root?authz=zteos64:abcdef"
    assert without_secrets(url + tree) == f"root://host//a.root?authz=***{tree}"
    assert split_suffix(url + tree) == (url, tree[1:] or None)
