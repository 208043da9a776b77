"""analysis.toml: its checks, its limits, its reference page, and `init`."""

import tomllib
from pathlib import Path

import ntuples
import numpy as np
import pandas as pd
import pytest

import sigsift
from sigsift.analysis import limits
from sigsift.errors import InputError
from sigsift.expressions import functions
from sigsift.init.template import write_template

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = "".join(
    (DOCS / f"{name}.md").read_text() for name in ("analysis", "expressions", "objects")
)
CLEAN = ntuples.ANALYSIS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    ntuples.write_samples(folder := tmp_path_factory.mktemp("a [v2]"), 300)
    return folder


def read(folder, text):
    (folder / "changed.toml").write_bytes(text.encode())
    return ntuples.read(folder / "changed.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("role", "Role").replace('"signal"', '"Signal"'),
        CLEAN.replace('"top_*.root"', '["top_1.root:Events", "top_2.root"]'),
        CLEAN.replace("= 1000", '= "1e3"'),
    ],
    ids=["windows", "letter case", "a list of files", "a quoted number"],
)
def test_each_way_of_writing_gives_the_same_events(text, folder):
    assert read(folder, text).digest() == ntuples.read(folder / "analysis.toml").digest()


MISTAKES = [
    ("features", "feautres", "Did you mean 'features'"),
    ("cross_section = 5", "crosssection = 5\nrol = 1", "samples.top.*'cross_section'.*'role'"),
    ('"background"', '"bkg"', "samples.top.role: must be 'signal', 'background' or 'data'"),
    ("Jet_pt[0]", "jet_pt[0]", "higgs.root has no column 'jet_pt'. Did you mean 'Jet_pt'"),
    ("met > 10", "mett > 10", "Did you mean 'met'"),
    ('"genWeight"', '"genweight"', "Did you mean 'genWeight'"),
    ('"event"', '"evnt"', "Did you mean 'event'"),
    ("Runs:genEventSumw", "Runs:genEventSumW", "Did you mean 'genEventSumw'"),
    ("higgs.root", "higs.root", "Did you mean 'higgs.root'"),
    ("luminosity = 1000", "", "needs a `luminosity`"),
    ("cross_section = 5", "cross_section = 5\nluminosity = 1", r"its own in a table \[eras\]"),
    ("cross_section = 5", "cross_section = 5\nmissing = 1", "move it above the first"),
    ('sum_of_weights = "Runs:genEventSumw"', "", "higgs: .*needs sum_of_weights.*top: "),
    ('"Runs:genEventSumw"', "true", "give a number, not true"),
    ('"Runs:genEventSumw"', "-4", "sum_of_weights: must be above 0"),
    ('weight = "genWeight"', "", "its events have no weight"),
    ('role = "data"', 'role = "data"\nscale = 2', "collision data take no"),
    ('"top_*.root"', '["top_*.root", "top_1.root:Events"]', "listed 2 times"),
    ('"top_*.root"', '"[ht]*.root"', "higgs.root is in both the samples 'higgs' and 'top'"),
    ("met > 10", "met < 0", "no events after the selection"),
    ("= 0.1", "= 0,1", "isn't valid TOML.*line 11"),
    ('["met"', '["met" ' + "".join(f', "met+{n}"' for n in range(2000)), "limit is 1 to 2,000"),
    ("weight =", "#" * limits.MAX_ANALYSIS_BYTES + "\nweight =", "limit of 1,000,000 bytes"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named(old, new, message, folder):
    with pytest.raises(InputError, match=message):
        read(folder, CLEAN.replace(old, new))


def test_a_mistyped_key_of_the_model_stops_before_any_work(folder, tmp_path):
    (folder / "model.toml").write_text(CLEAN + "[model]\nfold = 3")
    with pytest.raises(InputError, match=r"\[model\].*Did you mean 'folds'"):
        sigsift.train(folder / "model.toml", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_samples_share_a_file_by_their_own_selections(folder):
    own = {"files": str(folder / "higgs.root")}
    samples = {
        "high": own | {"role": "signal", "select": "met > 50"},
        "low": own | {"role": "background", "select": "met <= 50"},
    }
    events = ntuples.read({"samples": samples, "features": "met"})
    assert len(events) == 300
    np.testing.assert_array_equal(events.labels, events.features[:, 0] > 50)


@pytest.mark.parametrize("select", ["met > 10", ""])
def test_the_limit_on_memory(select, folder, monkeypatch):
    monkeypatch.setenv(limits.MEMORY_VARIABLE, "1e-5")
    with pytest.raises(InputError, match="memory limit of 1e-05 GB"):
        read(folder, CLEAN.replace("met > 10", select))


def test_the_limit_on_columns(tmp_path):
    width = limits.MAX_COLUMNS + 1
    (path := tmp_path / "wide.csv").write_text(
        ",".join(f"x{n}" for n in range(width)) + ("\n" + ",".join(["1.5"] * width)) * 3
    )
    with pytest.raises(InputError, match="limit of 20,000"):
        ntuples.read({"files": str(path), "label": "x0"})


def template(folder, *specs):
    write_template([str(spec) for spec in specs], folder / "new.toml")
    text = (folder / "new.toml").read_text()
    return text, tomllib.loads(text)


def test_init_comments_out_truth_and_finds_the_objects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = ("nGenJet", "MClepton_px", "Jet_partonFlavour", "truth_met", "PSWeight")
    columns = ntuples.branches(100)
    columns |= dict.fromkeys((*truth, "y"), columns["met"]) | {"Jet_phi": columns["Jet_pt"]}
    for name in ("signal/1.root", "ttbar/1.root", "config/unused"):
        Path(name).parent.mkdir()
        ntuples.write(name, columns)
    text, values = template(Path("config"), "ttbar/*.root", "signal/*.root")
    assert values["features"] == ["met", "nJet_pt", "Jet_pt[0]", "y", "nJet_phi", "Jet_phi[0]"]
    assert all(f'# "{name}",  # looks like' in text for name in (*truth, "GenMET"))
    assert values["samples"] == {
        "ttbar": {"files": "../ttbar/*.root", "role": "background"},
        "signal": {"files": "../signal/*.root", "role": "signal"},
    }
    assert '# [objects.jet]\n# pt = "Jet_pt[0]"\n# phi = "Jet_phi[0]"' in text
    assert len(ntuples.read("config/new.toml")) == 200
    with pytest.raises(InputError, match="exists"):
        template(Path("config"), "ttbar/*.root")


def test_init_finds_a_label_and_lists_in_parquet(tmp_path):
    frame = pd.DataFrame({"m (GeV)": [1.0, 2.0], "pt": [[3.0], []], "Label": ["s", "b"]})
    frame.to_parquet(tmp_path / "a.parquet")
    assert template(tmp_path, tmp_path / "a.parquet")[1]["label"] == "Label"
    events = ntuples.read(tmp_path / "new.toml")
    np.testing.assert_array_equal(events.features, [[1, 3], [2, np.nan]])


def test_the_reference_lists_every_function_and_limit():
    page = REFERENCE
    assert [name for name in functions.FUNCTIONS if f"`{name}`" not in page] == []
    numbers = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert [number for number in numbers if f"| {number:,}" not in page] == []
