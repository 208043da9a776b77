"""Systematics whose events are in other trees or files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from events_in_files import describe, toy, train, warned
from numpy.testing import assert_array_equal
from toy_analysis import assess

import sigsift
from sigsift import InputError
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.runs import contents
from sigsift.runs.tables import load_tables
from sigsift.scoring.tables import NOMINAL, Reading
from sigsift.workflow.checking import check

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

SPLITS = ["event-id", "stratified"]
SIGNAL, TOP, SHOWER = toy(600, 1), toy(900, 0), toy(500, 0, 1, 5000)
SHOWER["a"] = SHOWER["a"] + 0.2
CUT = 'select = "a > -1"\nluminosity = 100'
ID = f'id = "event"\n{CUT}'
REGION = '[regions]\nlow = "a <= -1"\n'
RUNS = 'cross_section = 9\nsum_of_weights = "Runs:sumw"'
FILES = 'samples = "b"\nup = { files = "shower.root" }'
TREE = 'up = { tree = "JES" }'


def shifted(columns):
    """In another order, as a production writes a varied tree."""
    order = np.random.default_rng(0).permutation(len(columns["a"]))
    return {k: v[order] for k, v in (columns | {"a": columns["a"] + 0.1}).items()}


def write(path, total=1.0, **trees):
    with uproot.recreate(path) as file:
        for name, columns in (trees | {"Runs": {"sumw": np.array([total])}}).items():
            file.mktree(name, columns)


def analysis(systematic, top=ID, normalised=RUNS, more="", name="analysis.toml"):
    return describe(
        top, 'files = "sig.root:nominal"', f'files = "top.root:nominal"\n{normalised}',
        more + (f"\n[systematics.x]\n{systematic}" if systematic else ""), name,
    )  # fmt: skip


def variation(run, region=SIGNAL_REGION):
    """The nominal and the varied template, each of shape (samples, bins)."""
    template = contents.assessment(run.folder).regions[region]
    return template.sums, template.variations["x"]["up"]


@pytest.fixture(autouse=True)
def files(here):
    write("sig.root", nominal=SIGNAL, JES=shifted(SIGNAL), same=SIGNAL)
    write("top.root", 1000.0, nominal=TOP, JES=shifted(TOP), same=TOP)
    write("shower.root", 550.0, nominal=SHOWER)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("normalised", [RUNS, 'cross_section = 9\nsum_of_weights = "events"'])
def test_a_varied_tree_equals_the_same_shift_of_a_column(split, normalised):
    write(
        "top.root", 1000.0, nominal=TOP, JES=shifted({k: v[TOP["a"] > -3] for k, v in TOP.items()})
    )
    same = '[systematics.y]\nup = { columns = { a = "a + 0.1" } }\n'
    region = '[regions]\nlow = "a > -2"\n'
    analysis(TREE, normalised=normalised, more=region + same)
    run = train(split=split, repeats=2)
    for template in contents.assessment(run.folder).regions.values():
        assert template.variations["x"]["up"] == pytest.approx(template.variations["y"]["up"])
    assert run.metrics.systematics["x"]["up"] == pytest.approx(run.metrics.systematics["y"]["up"])
    assert run.metrics.systematics["x"]["up"]["signal_change"] and not warned(run, "'x'")


def test_the_id_finds_the_fold_though_the_features_are_another_events():
    def coarse(columns):
        return columns | {name: columns[name].round() for name in "ab"}

    for name, own in (("sig", coarse(SIGNAL)), ("top", coarse(TOP))):
        write(f"{name}.root", nominal=own, JES=own | {"b": own["b"] + 1})
    tables = load_tables(train(data=analysis(TREE), split="stratified").folder)
    assert_array_equal(tables[Reading(variation=("x", "up"))].folds, tables[NOMINAL].folds)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("top", [ID, CUT, f'id = "Entry$"\n{CUT}'])
def test_inputs_that_equal_the_nominal_move_nothing(split, top):
    shutil.copy("top.root", "copy.root")
    copy = '[systematics.y]\nsamples = "b"\nup = { files = "copy.root", tree = "nominal" }\n'
    run = train(
        data=analysis('up = { tree = "same" }\nshape_only = true', top, more=REGION + copy),
        split=split,
    )
    for template in contents.assessment(run.folder).regions.values():
        for sides in template.variations.values():
            assert_array_equal(sides["up"], template.sums)
    assert warned(run, "of 'x' changes no") and warned(run, "of 'y' changes no")


@pytest.mark.parametrize(
    ("normalised", "more", "scale"),
    [
        (RUNS, "", 900 / 550),
        (f"{RUNS}\nscale = 1.2", "", 1.2 * 900 / 550),
        ('cross_section = 9\nsum_of_weights = "events"', "", 900 / 500),
        (
            'cross_section = 9\nsum_of_weights = "events"',
            ', weight = "weight * 1.1"',
            1.1 * 900 / 500,
        ),
        ("cross_section = 9\nsum_of_weights = 1000", ", sum_of_weights = 600", 900 / 600),
        ("scale = 0.5", ", factor = 1.8", 0.9),
    ],
)
def test_other_files_have_their_own_sum_of_weights(normalised, more, scale):
    run = train(data=analysis(FILES.replace(" }", more + " }"), normalised=normalised))
    scored = run.predict("shower.root")
    row = run.metrics.systematics["x"]["up"]
    assert row["background"] == pytest.approx(scale * scored.selected.sum())
    assert row["signal_change"] == 0 and not warned(run, "'x'")
    assert variation(run)[1][1].sum() == pytest.approx(scale * np.sum(SHOWER["a"] > -1))


def test_columns_and_regions_apply_in_the_other_files():
    up = 'up = { files = "shower.root", columns = { a = "a - 0.5" }, factor = "1 + b * b" }'
    run = train(data=analysis(f'samples = "b"\n{up}', more=REGION))
    weights = (1 + SHOWER["b"] ** 2) * 900 / 550
    assert variation(run, "low")[1][1].sum() == pytest.approx(weights[SHOWER["a"] <= -0.5].sum())
    assert warned(run, "takes the yield of 'b' from")


@pytest.mark.parametrize("split", SPLITS)
def test_assess_gives_what_a_fresh_training_does_from_any_folder(split, monkeypatch):
    plain = train("plain", analysis("", more=REGION, name="plain.toml"), split=split)
    both = f"{REGION}[systematics.y]\n{TREE}\nshape_only = true\n"
    fresh = train("fresh", analysis(FILES, more=both), split=split)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    plain, fresh = sigsift.load("../plain"), sigsift.load("../fresh")
    assert assess(plain, "edited", "../analysis.toml").metrics == fresh.metrics
    # These two know the cross-section only from what the run has stored.
    assert assess(fresh, "read", define={"unused": "b"}).metrics == fresh.metrics
    given = {"x": {"samples": "b", "up": {"files": "../shower.root"}}}
    later = assess(plain, "given", systematics=given)
    assert later.metrics.systematics["x"] == fresh.metrics.systematics["x"]
    assert not warned(later, "aren't as the run")


def test_a_varied_file_is_an_input():
    run = train(data=analysis(FILES))
    assert "shower.root" in run.manifest["inputs"]
    with pytest.raises(InputError, match="is an input"):
        run.write_predictions("sig.root:nominal", "shower.root")
    write("shower.root", 1100.0, nominal=SHOWER)
    with pytest.raises(InputError, match="shower.root is new"):
        train(resume=True)
    again = assess(run, "again")
    assert warned(again, "read them: shower.root")
    assert variation(again)[1][1] == pytest.approx(variation(run)[1][1] / 2)


def test_the_workspace_has_the_varied_histogram():
    pyhf = pytest.importorskip("pyhf")
    run = train(data=analysis(FILES), fit={"smooth": False})
    edges = run.export("pyhf", "fit.json", bins=3)["edges"][SIGNAL_REGION]
    model = pyhf.Workspace(json.loads(Path("fit.json").read_text())).model()
    parameters = np.array(model.config.suggested_init())
    parameters[model.config.par_slice("alpha_x")], parameters[model.config.poi_index] = 1, 0
    counts = np.histogram(run.predict("shower.root").score.dropna(), edges)[0]
    assert model.expected_actualdata(parameters) == pytest.approx(counts * 900 / 550)


def test_friends_skip_it_and_say_so(caplog):
    run = train(data=analysis(TREE + "\ndown = { factor = 0.9 }"))
    columns = run.predict("analysis.toml", weights=True, variations=True).columns
    assert "weight_x_down" in columns and not any("_up" in name for name in columns)
    assert "up of 'x' gets no columns" in caplog.text


def test_labelled_files_vary_too():
    frame = pd.concat([pd.DataFrame(SIGNAL).assign(y=1), pd.DataFrame(TOP).assign(y=0)])
    frame.to_parquet("all.parquet")
    frame.assign(weight=frame.weight * 1.1).to_parquet("heavier.parquet")
    options = {"label": "y", "weight": "weight", "id": "event", "yields": (5, 50)}
    given = {"x": {"samples": "signal", "up": {"files": "heavier.parquet"}}}
    row = train(data="all.parquet", systematics=given, **options).metrics.systematics["x"]["up"]
    assert [row["signal_change"], row["background_change"]] == pytest.approx([0.1, 0])
    with pytest.raises(InputError, match="all.parquet isn't a ROOT file"):
        check("all.parquet", systematics={"x": {"up": {"tree": "JES"}}}, **options)


@pytest.mark.parametrize(
    ("systematic", "top", "text"),
    [
        (TREE, CUT, "there is no id"),
        (TREE, f'id = "Entry$"\n{CUT}', "the id is Entry\\$"),
        ('samples = "b"\nup = { tree = "renumbered" }', ID, "under other ids"),
        ('samples = "b"\nup = { files = "recounted.root" }', ID, "under other ids"),
    ],
)
def test_copies_that_cannot_be_matched_are_refused(systematic, top, text):
    smeared = TOP | {"event": TOP["event"] + 10_000, "a": TOP["a"][::-1], "b": TOP["b"] * 1.3}
    write("top.root", 1000.0, nominal=TOP, JES=shifted(TOP), renumbered=smeared)
    write("recounted.root", 1000.0, nominal=shifted(TOP) | {"event": TOP["event"]})
    with pytest.raises(InputError, match=f"up of 'x'.*{text}.*--allow copies"):
        check(analysis(systematic, top))


def test_other_events_without_an_id_draw_a_warning():
    (warning,) = check(analysis(FILES, CUT)).warnings
    assert "no id ties" in warning


def test_a_glob_that_takes_in_the_varied_file_is_refused():
    shutil.copy("shower.root", "top_shower.root")
    systematic = "[systematics.x]\n" + FILES.replace("shower", "top_shower")
    describe(ID, 'files = "sig.root:nominal"', f'files = "top*.root:nominal"\n{RUNS}', systematic)
    with pytest.raises(InputError, match="also counted as nominal"):
        check("analysis.toml")


@pytest.mark.parametrize(
    ("systematic", "normalised", "text"),
    [
        ('up = { files = "shower.root" }', RUNS, "can't stand for each of 's', 'b'"),
        ('up = { tree = "JER" }', RUNS, "up of 'x' can't be read: sig.root has no tree 'JER'"),
        (FILES.replace("shower", "showr"), RUNS, "There is no file showr.root"),
        (FILES, "cross_section = 9\nsum_of_weights = 1000", "whose sum_of_weights is a number"),
        (FILES.replace(" }", ", sum_of_weights = 5 }"), "", "'b' has no cross_section"),
        ('up = { tree = "JES", sum_of_weights = 5 }', RUNS, "no effect without files"),
        (FILES.replace('"shower.root"', '["shower.root", "twin.root"]'), RUNS, "count twice"),
    ],
)
def test_check_refuses(systematic, normalised, text):
    shutil.copy("shower.root", "twin.root")
    with pytest.raises(InputError, match=text):
        check(analysis(systematic, normalised=normalised))


DATA = '[samples.data]\nrole = "data"\nfiles = "data.root:nominal"\n'
COLLISIONS = toy(900, 0, 7, 20_000)


@pytest.mark.parametrize("name", ["data.root:nominal", "copy.root:nominal", "skim.root"])
def test_blind_collisions_are_no_variation(name):
    write("data.root", nominal=COLLISIONS)
    shutil.copy("data.root", "copy.root")
    write("skim.root", nominal={key: values[:700] for key, values in COLLISIONS.items()})
    with pytest.raises(InputError, match="up of 'x' can't be used.*blind"):
        check(analysis(FILES.replace("shower.root", name), more=DATA))


def test_nor_are_those_that_an_earlier_run_kept_blind():
    write("data.root", nominal=COLLISIONS)
    run = train(data=analysis("", more=DATA))
    with pytest.raises(InputError, match="blind"):
        assess(run, "new", analysis(FILES.replace("shower", "data")))


def test_nor_is_another_tree_of_them():
    write("data.root", nominal=COLLISIONS, JES=shifted(COLLISIONS))
    fakes = '[samples.fakes]\nrole = "background"\nfiles = "data.root:nominal"\nselect = "b < 0"\n'
    with pytest.raises(InputError, match="Leave 'fakes' out"):
        check(analysis(f'samples = "fakes"\n{TREE}', more=f'{DATA}select = "b > 0"\n{fakes}'))
    assert check(analysis(TREE, more=f'{DATA}select = "b > 0"\n{fakes}')).regions
