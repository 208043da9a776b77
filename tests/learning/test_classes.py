"""`classes = "groups"`: one output for each group of samples, and the score that they give."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from events_in_files import train
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from toy_analysis import assess

from sigsift import InputError
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.learning.classes import Classes
from sigsift.runs import contents
from sigsift.runs.tables import load_tables
from sigsift.scoring.classes import confusion, output_columns, plain_discriminant
from sigsift.stats.scored import Scored
from sigsift.workflow.checking import check
from sigsift.workflow.comparison import compare

# Each sample's role, events, means of a and b, and weight.
SAMPLES = {
    "higgs": ("signal", 700, (1.5, 1.5), 0.02),
    "ttbar": ("background", 500, (0, 1.5), 3.0),
    "tw": ("background", 300, (0, 1.5), 1.0),
    "wjets": ("background", 600, (1.5, 0), 0.5),
}
TOP = {"ttbar": 'group = "top"', "tw": 'group = "top"'}
CLASSES = ["top", "wjets", "higgs"]
COLUMNS = [f"output_{name}" for name in CLASSES]
SHARES = np.array([1800, 300]) / 2100  # of top and wjets
SHIFT = '[systematics.shift]\nsamples = "ttbar"\nup = { columns = { a = "a + 1" } }'
SMALL = {"n_estimators": 6, "max_depth": 3}


def drawn(seed=0, factor=1):
    rng, parts = np.random.default_rng(seed), []
    for name, (_, count, means, weight) in SAMPLES.items():
        a, b = rng.normal(means, 1, (count * factor, 2)).T
        # No event of wjets has 0 jets, so that expert lacks a class.
        jets = rng.integers(name == "wjets", 3, len(a))
        parts.append(pd.DataFrame({"a": a, "b": b, "njets": jets, "w": weight, "process": name}))
    return pd.concat(parts, ignore_index=True).rename_axis("event").reset_index()


def describe(keys=TOP, top="", more="", classes="groups", samples=SAMPLES, name="analysis.toml"):
    text = 'label = "process"\nweight = "w"\nid = "event"\n'
    text += "" if "features" in top else 'features = ["a", "b", "njets"]\n'
    text += "" if "files" in top else 'files = "all.parquet"\n'
    text += f'{top}\n[model]\nclasses = "{classes}"\n'
    for sample in samples:
        text += f'[samples.{sample}]\nrole = "{SAMPLES[sample][0]}"\n{keys.get(sample, "")}\n'
    Path(name).write_text(text + more)
    return name


@pytest.fixture(autouse=True)
def events(here):
    frame = drawn()
    frame.to_parquet("all.parquet")
    describe()
    return frame


def by_event(run):
    return run.scores.set_index("event_id").sort_index()


def score_of(frame):
    background = frame[COLUMNS[:2]].to_numpy() @ SHARES
    return frame.output_higgs / (frame.output_higgs + background)


def assert_predicts_its_own_scores(run):
    predicted, own = run.predict("all.parquet", jobs=1), by_event(run)
    names = ["score", *output_columns(run.classes)]
    assert_allclose(predicted[names], own[names], atol=1e-6)
    assert_allclose(predicted[names[1:]].sum(axis=1), 1, atol=1e-5)


def assert_exports(run, events):
    runtime = pytest.importorskip("onnxruntime")
    run.export("onnx", "model.onnx")
    session = runtime.InferenceSession("model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == run.classes
    feed = {"events": events[run.features].to_numpy(np.float32), "event_id": events.event.values}
    scores, outputs = session.run(None, {i.name: feed[i.name] for i in session.get_inputs()})
    predicted = run.predict(events, jobs=1, allow="training_events")[
        ["score", *output_columns(run.classes)]
    ]
    assert (
        np.abs(np.column_stack([scores, outputs]) - predicted).max(axis=1) < 1e-4
    ).mean() > 0.999


def test_the_score_of_true_outputs_is_the_true_binary_score():
    densities = norm.pdf(np.linspace(-4, 4, 50)[:, None], [-1, 0, 1, 2])
    classes = Classes(tuple("abcd"), (False, False, True, True), (0.9, 0.1, 0.25, 0.75), True)
    background, signal = densities[:, :2] @ [0.9, 0.1], densities[:, 2:] @ [0.25, 0.75]
    scores = plain_discriminant(classes)(
        (densities / densities.sum(1, keepdims=True)).astype(np.float32)
    )
    assert scores.dtype == np.float32
    assert_allclose(scores, signal / (signal + background), rtol=1e-6)
    assert plain_discriminant(classes)(np.eye(4, dtype=np.float32)).tolist() == [0, 0, 1, 1]


def test_the_confusion_is_of_signed_yields():
    samples, weights = np.array([0, 0, 1, 2, 3, 4]), np.array([3.0, -1, 2, 5, 1, -1])
    scored = Scored(samples == 2, np.zeros(6), weights, samples)
    groups = {"tt": "top", "tw": "top"}
    names, outputs = ("tt", "tw", "h", "fakes", "cancelled"), np.eye(2)[[0, 1, 1, 1, 0, 0]]
    assert confusion(scored, outputs, names, groups, ("top", "h")) == {
        "top": {"top": 0.75, "h": 0.25},
        "h": {"top": 0, "h": 1},
        "fakes": {"top": 1, "h": 0},
    }


def test_a_run_gives_each_output_beside_the_score(events):
    run = train(drawn=True)
    own = by_event(run)
    assert run.classes == CLASSES == list(load_tables(run.folder).scoring.classes)
    assert list(own) == ["sample", "label", "weight", "score", *COLUMNS]
    assert_allclose(own.score, score_of(own), rtol=1e-6)
    assert_predicts_its_own_scores(run)
    assert_exports(run, events)

    truth = own["sample"].replace({"ttbar": "top", "tw": "top"})
    likeliest = np.array(CLASSES)[own[COLUMNS].to_numpy().argmax(1)]
    table = pd.crosstab(truth, likeliest, own.weight, aggfunc="sum", normalize="index")
    for metrics in (run.metrics, run.evaluate("analysis.toml")):
        assert list(metrics.confusion) == CLASSES
        assert_allclose(pd.DataFrame(metrics.confusion).T, table.loc[CLASSES, CLASSES])
        assert metrics.auc == pytest.approx(run.metrics.auc)
    assert min(run.metrics.confusion[name][name] for name in CLASSES) > 0.5
    assert (run.path / "figures" / "confusion.pdf").exists()

    found = contents.inspection(run.folder)
    assert np.isin(found.own_and_unseen[1].scores, own.score).all()
    assert found.importance[0, 0] > found.importance[2, 0] and found.learning_curves[0]


def test_a_calibrated_model_gives_the_true_probability_of_signal():
    (frame := drawn(factor=10)).to_parquet("all.parquet")
    run = train(data=describe(top='features = ["a", "b"]'), model=LogisticRegression())
    top, wjets, higgs = (
        norm.pdf(frame[["a", "b"]], SAMPLES[name][2]).prod(1) for name in ("tw", "wjets", "higgs")
    )
    truth = higgs / (higgs + SHARES[0] * top + SHARES[1] * wjets)
    assert np.abs(by_event(run).score - truth).mean() < 0.01


def test_two_groups_score_as_a_binary_run_which_has_no_outputs():
    one = dict.fromkeys(("ttbar", "tw", "wjets"), 'group = "rest"')
    grouped, binary = train(data=describe(one)), train("binary", describe(classes="binary"))
    assert_array_equal(grouped.scores.score, binary.scores.score)
    assert (grouped.classes, binary.classes) == (["rest", "higgs"], ["background", "signal"])
    assert list(binary.predict("all.parquet")) == ["event", "score", "selected"]
    assert list(binary.scores)[-1] == "score" and binary.metrics.confusion == {}
    assert "higgs" not in str(binary.metrics)
    first, second = compare([grouped.path, binary.path], "analysis.toml", 100).values
    assert first == second


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("per-category", SMALL),
        ("per-category", SMALL | {"variant": "corrected"}),
        slow("per-category", SMALL | {"variant": "averaged", "resample": "reweight"}),
        slow("xgboost", SMALL | {"resample": "rwo+cnn-tomek"}),
        slow("xgboost", SMALL | {"patience": 2, "stop_metric": "auc-pr"}),
        slow("federation", SMALL),
        slow("mlp", {"epochs": 40, "batch_size": 64}),
        slow("melis", {"epochs": 15, "hidden": (30, 30), "initial_deviation": 0.1}),
        slow("auto", {"effort": "quick", "epochs": 5}),
    ],
)
def test_every_preset_learns_and_exports_them(events, model, parameters):
    run = train(model=model, parameters=parameters, repeats=1)
    assert run.metrics.auc > 0.75
    assert_predicts_its_own_scores(run)
    assert_exports(run, events)


@pytest.mark.slow
def test_melis_drops_his_emphasis_which_needs_two_classes(toy_frame):
    frame = toy_frame.assign(process=np.where(toy_frame.Label == "s", "higgs", "ttbar"))
    frame.loc[(frame.Label == "b") & (frame.PRI_jet_num == 0), "process"] = "wjets"
    frame = frame.assign(w=frame.Weight, event=frame.EventId)
    frame[[*HIGGSML_FEATURES, "process", "w", "event"]].to_parquet("all.parquet")
    top = f"features = {json.dumps(HIGGSML_FEATURES)}\nmissing = -999"
    data = describe({}, top, samples=["higgs", "ttbar", "wjets"])
    run = train(data=data, model="melis", parameters={"epochs": 3, "hidden": 30}, repeats=1)
    assert_predicts_its_own_scores(run)


def test_a_stream_takes_signed_weights_and_candidates(events):
    signs = np.where(np.arange(len(events)) % 8, 1, -1)
    events.assign(w=events.w * signs, event=events.event // 2).to_parquet("all.parquet")
    options = {"model": "per-category", "parameters": SMALL}
    streamed, loaded = train(stream=True, **options), train("loaded", **options)
    assert streamed.metrics.auc == pytest.approx(loaded.metrics.auc, abs=0.02)
    for run in (streamed, loaded):
        assert_allclose(run.scores.score, score_of(run.scores), atol=0.005)
        assert_allclose(run.predict("all.parquet")[COLUMNS], run.scores[COLUMNS], atol=1e-6)


@pytest.mark.parametrize("options", [{"folds": 1}, {"split": "stratified", "repeats": 2}])
def test_validation_events_give_the_confusion(options):
    drawn(1).to_parquet("other.parquet")
    other = describe(top='files = "other.parquet"', name="other.toml")
    run = train(validation=other, **options)
    for name, row in run.evaluate(other).confusion.items():
        assert run.metrics.confusion[name] == pytest.approx(row)


def test_a_stratified_bag_gives_them_too(events):
    run = train(split="stratified", repeats=2)
    predicted = run.predict("all.parquet")
    assert_allclose(predicted.score, score_of(predicted), rtol=1e-6)
    assert predicted.selected.mean() == pytest.approx(run.metrics.selected_fraction, abs=0.02)
    # An export can't recognise training events, so it is compared on others.
    shuffled = {
        name: events[name].sample(frac=1, random_state=n) for n, name in enumerate(run.features)
    }
    assert_exports(run, events.assign(**{name: own.to_numpy() for name, own in shuffled.items()}))


def test_untrained_samples_have_no_output_and_move_no_score():
    keys = {"tw": "train = false", "ttbar": 'group = "top"'}
    run = train(data=describe(keys))
    assert run.classes == CLASSES and list(run.metrics.confusion) == [*CLASSES, "tw"]
    without = train("without", describe(keys, samples=["higgs", "ttbar", "wjets"]))
    assert by_event(run).query("sample != 'tw'").equals(by_event(without))
    joined = assess(run, "joined", describe(keys | {"tw": 'train = false\ngroup = "top"'}))
    assert list(joined.metrics.confusion) == CLASSES and joined.scores.equals(run.scores)


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("select = \"process == 'tw' && a > 99\"", "'tw' has a yield of 0 from 0 events"),
        ('weight = "-w"', "'tw' has a yield of -300 from 300 events"),
        ("select = \"process == 'tw' && event == 1300\"", "'tw' has 1 events, too few for 5 folds"),
    ],
)
def test_a_group_that_cant_be_learned_is_refused(keys, text):
    with pytest.raises(InputError, match=f"{text}.*train = false"):
        check(describe({"tw": keys}))


def test_friends_vary_each_output(events):
    run = train(data=describe(top='select = "b > -1"', more=SHIFT))
    run.write_predictions("analysis.toml", "friend.root", weights=True, variations=True)
    with uproot.open("friend.root") as file:
        friend = pd.DataFrame(file["sigsift"].arrays(library="np"))
    varied = events.assign(a=events.a + (events.process == "ttbar"))
    for ending, frame in (("", events), ("_shift_up", varied)):
        assert_array_equal(friend[[name + ending for name in COLUMNS]], run.predict(frame)[COLUMNS])
    assert_array_equal(friend.output_top.isna(), events.b <= -1)
    assert_array_equal(friend.output_top_tw, friend.output_top.where(events.process == "tw"))


def test_any_name_of_a_group_gives_a_column_of_its_own():
    names = {"higgs": "<b>$H_{", "ttbar": "t t", "tw": "t_t", "wjets": "t_t_shift_up"}
    keys = {sample: f'group = "{name}"' for sample, name in names.items()}
    run = train(data=describe(keys, more=SHIFT), drawn=True)
    columns = ["output_t_t_2", "output_t_t", "output_t_t_shift_up", "output__b_H__"]
    assert list(run.scores)[-4:] == columns
    friend = run.predict("analysis.toml", variations=True)
    assert sum(name.startswith("output") for name in friend) == 4 * (1 + len(SAMPLES)) * 2
    assert_array_equal(friend[columns], by_event(run)[columns])
    assert_array_equal(friend.output_t_t_shift_up_2[:700], friend.output_t_t[:700])
    assert "<b>$H" not in (run.path / "report.html").read_text()


def test_assess_keeps_the_classes_and_every_score():
    run = train()
    assert assess(run, "same").metrics == run.metrics
    keys = TOP | {"wjets": 'scale = 5\nfloating = true\ngroup = "wjets"'}
    reordered = describe(keys, 'select = "a > 0"', samples=list(SAMPLES)[::-1])
    new = assess(run, "new", reordered)
    assert new.classes == CLASSES
    names = ["score", *COLUMNS]
    assert by_event(new)[names].equals(by_event(run)[names].loc[by_event(new).index])
    assert_predicts_its_own_scores(assess(run, "fewer", describe(), cut=0.5))
    fewer = assess(run, "none", describe(samples=["higgs", "ttbar", "tw"]))
    assert fewer.classes == CLASSES and list(fewer.metrics.confusion) == ["top", "higgs"]


def test_unblinding_keeps_the_discriminant():
    drawn(2).to_parquet("data.parquet")
    run = train(data=describe(more='[samples.data]\nrole = "data"\nfiles = "data.parquet"'))
    opened = assess(run, "opened", unblind=True)
    assert opened.scores.equals(run.scores) and opened.metrics.confusion == run.metrics.confusion


def test_other_classes_need_a_new_training():
    train(shard="1/2")
    for changed, text in [
        ({"classes": "binary"}, "classes was 'groups' and is now 'binary'"),
        ({"keys": {"ttbar": 'group = "top"'}}, "samples.tw.group was 'top' and is now 'tw'"),
    ]:
        with pytest.raises(InputError, match=f"started differently: .*{text}"):
            train(data=describe(**changed), resume=True)
        shutil.copytree("run", "copy", dirs_exist_ok=True)
        run = train("copy", describe(TOP | {"wjets": "floating = true"}), resume=True)
        with pytest.raises(InputError, match=f"new training: {text}"):
            assess(run, "new", describe(**changed))
        shutil.rmtree("copy")
    assert train(data=describe(), resume=True).scores.equals(train("whole").scores)


def test_a_binary_run_may_change_its_groups():
    train(data=describe({}, classes="binary"), shard="1/2")
    run = train(data=describe(TOP | {"wjets": "floating = true"}, classes="binary"), resume=True)
    assert run.analysis.groups["tw"] == "top"
    with pytest.raises(InputError, match="judged differently: samples.ttbar.group"):
        train(data=describe({}, classes="binary"), resume=True)
    assert assess(run, "new", "analysis.toml").scores.equals(run.scores)


def test_the_confusion_has_a_row_for_each_separate_signal():
    path = Path(describe(more='[fit]\nsignals = "separate"\nbins = 2'))
    second = '[samples.wjets]\nrole = "{}"'
    path.write_text(path.read_text().replace(second.format("background"), second.format("signal")))
    metrics = train(data=path).metrics
    assert len(metrics.fit) == 2 and set(metrics.confusion) == set(CLASSES)
