"""What the grid leaves: odd names, folders of trees, jobs without events, and large files."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_analysis
import uproot
from events_in_files import describe, toy, train, warned, write, write_trees

import sigsift
from sigsift.analysis.paths import split_suffix
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_source
from sigsift.storage.atomic import checksum
from sigsift.tables import identity
from sigsift.tables.writers import write_table

RUNS = {"genEventSumw": np.array([1000.0])}
SUMMED = 'files = "bkg*.root"\ncross_section = 1\nsum_of_weights = "Runs:genEventSumw"'


def events(spec):
    inputs = open_source(spec, Analysis()).inputs
    return [n for item in inputs for n in item.table.read({"event": "integer"})["event"].tolist()]


ODD = [
    "user.me:user.me.1_out.root",
    "mc16:a.b",
    "a[1]",
    "a b (2)",
    "a#b?c=d",
    "50%25",
    "a::b",
    "{x}",
]


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize("ending", [".root", ".parquet", ".csv"])
def test_any_character_may_stand_in_a_path(odd, ending, here):
    Path(odd).mkdir()
    write_table(path := Path(odd, odd + ending), [toy(3, 0)])
    specs = [str(path), f"{odd}/*{ending}", f"{odd}/*", f"*/{odd}{ending}", str(here / path)]
    specs += [f"{spec}:sigsift" for spec in specs if ending == ".root"]
    for spec in [*specs, path.absolute().as_uri()]:
        assert events(spec) == [0, 1, 2], spec
    for name in (path.name, "*" + ending):
        Path(odd, "a.toml").write_text(f"files = '{name}'\nfeatures = 'event'")
        assert sigsift.read(f"{odd}/a.toml").event.tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.pool.root.1", "a.root.1.2", "a.root?svc=t0", "a.root__DQ2-1"])
def test_a_root_file_is_known_under_any_ending(name, here):
    write_trees(name, T=toy(2, 0), U=toy(3, 0))
    assert events(f"{name}:U") == events("a.*:U") == [0, 1, 2]


def test_brackets_with_two_meanings_are_refused(here):
    write_trees("d1/a.root", T=toy(2, 0))
    assert events("d[1]/*.root") == [0, 1]
    write_trees("d[1]/a.root", T=toy(3, 0))
    assert events("d[1]/a.root") == events("d[[]1]/*.root") == [0, 1, 2]
    with pytest.raises(InputError, match="could be a glob's"):
        events("d[1]/*.root")


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("root://host:1094//store/a.root", "DF_*/O2cand"),
        ("https://host:8443/mc16:a.b/a.root.1", "Events;2"),
        ("https://host:8443/a.root?token=x", "Events"),
        ("https://host:8443/download", "Events"),
        ("gone/a.b:c.d/*.root", "ns::tree"),
    ],
)
def test_a_suffix_is_told_from_other_colons(name, suffix):
    assert split_suffix(name) == (name, None)
    assert split_suffix(f"{name}:{suffix}") == (name, suffix)


def test_folders_of_one_table(here):
    for name, shift in (("sig", 1), ("bkg", 0)):
        trees = {f"DF_{20 + i}/O2cand": toy(60, shift, i, 60 * i) for i in (2, 0, 1)}
        write_trees(f"{name}.root", **trees)
    assert events("sig.root") == events("sig.root:DF_*/O2cand") == list(range(180))
    assert events("sig.root:DF_21/O2cand") == list(range(60, 120))
    run = train(data=describe(background='files = "bkg.root:DF_*/O2cand"\nscale = 2'))
    assert run.predict("bkg.root:DF_21/O2cand", weights=True).weight.sum() == 120
    assert run.predict("sig.root", weights=True).event.tolist() == list(range(180))
    with pytest.raises(InputError, match="listed 2 times"):
        events(["sig.root", "sig.root:DF_21/O2cand"])


def test_other_folders_are_joined_only_on_request(here):
    write_trees("a.root", **{"nominal/T": toy(1, 0), "jes/T": toy(2, 0), "DF_1/x/T": toy(3, 0)})
    assert events("a.root:*/T") == [0, 1, 0]
    write_trees("a.root", **{"nominal/T": toy(1, 0), "jes/T": toy(2, 0)})
    with pytest.raises(InputError, match=r"several trees: nominal/T, jes/T.*'a.root:\*/T'"):
        events("a.root")
    write_trees("a.root", **{f"DF_{i}/{name}": toy(1, 0) for i in (1, 2) for name in "TU"})
    with pytest.raises(InputError, match=r"several trees: DF_\*/T, DF_\*/U\."):
        events("a.root")


@pytest.mark.parametrize("trees", [{}, {"Events": {"run": np.zeros(0, int)}}], ids=len)
@pytest.mark.parametrize("suffix", ["", ":Events"])
def test_a_job_without_events_counts_in_the_sum_of_weights(trees, suffix, here, caplog):
    write(sig=toy(100, 1))
    write_trees("bkg1.root", Runs=RUNS, **trees)
    write_trees("bkg2.root", Runs=RUNS, Events=toy(100, 0))
    top = 'id = "event"\nluminosity = 1000'
    run = train(data=describe(top, background=SUMMED.replace(".root", ".root" + suffix)))
    assert run.metrics.samples["b"]["yield"] == 50
    assert ("bkg1.root has no tree of events" in caplog.text) == (not trees)
    run.write_predictions("analysis.toml", "f_{stem}.root", weights=True)
    run.write_predictions("bkg1.root", "f_alone.root", weights=True)
    for name, entries in (("bkg1", 0), ("alone", 0), ("bkg2", 100)):
        with uproot.open(f"f_{name}.root:sigsift") as tree:
            assert (tree.num_entries, tree.keys()) == (
                entries,
                ["event", "score", "selected", "weight"],
            )


def test_a_file_that_may_hold_events_is_not_taken_for_empty(here):
    write(sig=toy(100, 1))
    write_trees("bkg1.root", Runs=RUNS, Events=toy(100, 0))
    describe("luminosity = 1", background=SUMMED.replace(".root", ".root:Events"))
    for trees, message in (
        ({"Runs": RUNS, "events": toy(5, 0)}, "no tree 'Events'"),
        ({"LuminosityBlocks": RUNS}, "no tree 'Runs'"),
        ({}, "It holds nothing"),
    ):
        write_trees("bkg2.root", **trees)
        with pytest.raises(InputError, match=message):
            sigsift.read("analysis.toml")
    with uproot.recreate("bkg2.root") as file:
        file["cutflow"] = np.ones(2), np.arange(3.0)
    assert len(sigsift.read("bkg*.root", features="a")) == 100
    with pytest.raises(InputError, match="no TTree or RNTuple. It holds cutflow"):
        events("bkg2.root")


@pytest.fixture
def all_large(monkeypatch):
    """Call it, and every file counts as large, with most of its bytes outside the pieces."""

    def shrink():
        for name in ("LARGE_BYTES", "_END_BYTES", "_PIECE_BYTES"):
            monkeypatch.setattr(identity, name, 200 if name == "_END_BYTES" else 8)

    return shrink


def flip_unsampled_byte(path):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 16 + 50] ^= 1
    Path(path).write_bytes(content)


def test_the_checksum_of_a_large_file_is_fixed(here):
    Path("a.root").write_bytes(content := bytes(range(251)) * 70_000)
    pieces = [content[17_570_000 * number // 16 :][:32_768] for number in range(1, 16)]
    sampled = b"".join([b"17570000\n", content[:262_144], *pieces, content[-262_144:]])
    assert identity.identify(Path("a.root")) == "sampled:" + hashlib.sha256(sampled).hexdigest()
    Path("a.root").rename("a.csv")
    assert identity.identify(Path("a.csv")) == checksum(Path("a.csv"))


def test_a_change_between_the_pieces_is_caught(all_large, here):
    all_large()
    for name, shift in (("sig", 1), ("bkg", 0)):
        columns = {"spare": np.random.default_rng(0).random(900)} | toy(900, shift)
        pd.DataFrame(columns).to_parquet(f"{name}.parquet")
    run = train(data=describe(signal='files = "sig.parquet"', background='files = "bkg.parquet"'))
    files = InputFiles.of(open_source("bkg.parquet", Analysis()).inputs)
    flip_unsampled_byte("bkg.parquet")
    assert identity.identify(Path("bkg.parquet")) == run.manifest["inputs"]["bkg.parquet"]
    with pytest.raises(InputError, match="An input changed"):
        files.check_unchanged()
    Path("sig.parquet").unlink()
    with pytest.raises(InputError, match="needs the run's inputs"):
        toy_analysis.assess(run, "again", cut=0.5)


@pytest.mark.parametrize("was_hashed_whole", [True, False])
def test_large_inputs_are_recognised(was_hashed_whole, all_large, here):
    if not was_hashed_whole:
        all_large()
    write(sig=toy(100, 1), bkg=toy(100, 0), data=toy(100, 0, seed=1))
    data = '[samples.data]\nrole = "data"\nfiles = "data.root:Ev*"'
    run = train(data=describe('id = "event"\nselect = "a > 0"', more=data))
    assert (run.manifest["inputs"]["bkg.root"] == checksum(Path("bkg.root"))) == was_hashed_whole
    all_large()
    Path("copy.root").write_bytes(Path("bkg.root").read_bytes())
    assert run.predict("copy.root", weights=True).weight.sum() == 100
    with pytest.raises(InputError, match="is an input"):
        run.write_predictions("sig.root", "copy.root")
    assert train(resume=True).cut == run.cut
    second = toy_analysis.assess(run, "second", select="a > 0.1")
    assert not warned(second, "aren't as the run")
    assert json.loads(Path("second/run.json").read_text())["inputs"]["bkg.root"].startswith("sampl")
    describe('id = "event"\nselect = "a > 0"', background='files = "data.root"')
    with pytest.raises(InputError, match="holds collision data"):
        toy_analysis.assess(run, "third", "analysis.toml")
