"""Each input is read once, and how it is cut into tasks changes no result."""

from collections import Counter
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from toy_analysis import assess, train

import sigsift
from sigsift import InputError
from sigsift.analysis.plan import Plan, Side
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Variation
from sigsift.expressions import names
from sigsift.reading.blocks import BlockReader
from sigsift.reading.opening import open_source
from sigsift.runs.tables import load_tables
from sigsift.scoring import scorer
from sigsift.storage.packed import Packed
from sigsift.tables import arrow_tables, root_table
from sigsift.workflow.checking import check

ANALYSIS = """
id = "event"
weight = "w"
luminosity = 1
select = "count(jets) >= 1 && iso < 0.5"
features = ["ht", "met", "jets[0].pt", "max(jets.tag)", "n / 2"]
define.ht = "sum(jets.pt)"
collections.jets = { pt = "Jet_pt", eta = "Jet_eta", phi = "Jet_eta", fields.tag = "Jet_tag", select = "pt > 25" }
regions = { loose = "iso < 0.75", anti = "iso >= 0.7" }
sculpt = "met * 2"
sideband = 0.1

[samples]
s = { files = "s.root", role = "signal", cross_section = 30, sum_of_weights = "events" }
top = { files = "b.root", role = "background", select = "n < 2", scale = 0.5 }
other = { files = "b.root", role = "background", select = "n >= 2", scale = 0.5 }
data = { files = "data.root", role = "data" }

[systematics]
rate = { up.factor = "sf", down.factor = "1 / sf" }
generator = { samples = "top", up.weight = "w * sf" }
jes = { up.columns.Jet_pt = "Jet_pt * 1.1", down.columns.Jet_pt = "Jet_pt * 0.9" }
isolation = { samples = "other", up.columns.iso = "iso + 0.05" }
shower = { samples = "s", up.files = "shower.root" }

[fit]
variable = "ht"
bins = 3
categories = { low = "score < 0.5 || met < 20", high = "score >= 0.5" }
method = "asymptotic"
"""


def branches(count, shift, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.poisson(3, count)
    jets = {
        "pt": 20 + rng.exponential(40 + 20 * shift, sizes.sum()),
        "eta": rng.normal(size=sizes.sum()),
        "tag": rng.random(sizes.sum()),
    }
    return {
        "event": np.arange(count) + seed * 10**6,
        "Jet": ak.unflatten(ak.zip(jets), sizes),
        "met": rng.exponential(50 + 30 * shift, count),
        "iso": rng.random(count),
        "n": rng.integers(4, size=count, dtype=np.int32),
        "w": rng.normal(1, 0.1, count),
        "sf": rng.normal(1.05, 0.02, count),
    }


def write(folder):
    files = {"s": (1200, 1), "b": (3000, 0), "data": (1500, 0), "shower": (900, 1.1)}
    for seed, (name, (count, shift)) in enumerate(files.items()):
        with uproot.recreate(folder / f"{name}.root") as file:
            file.mktree("Events", branches(count, shift, seed))
    (path := folder / "analysis.toml").write_text(ANALYSIS)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_pass")
    return train(write(folder), folder / "run")


@pytest.fixture
def passes(monkeypatch):
    """How often the rows of each file are iterated over."""
    counts, chunks = Counter(), root_table.RootTable.chunks

    def counted(table, wanted):
        counts[table.path.name] += 1
        return chunks(table, wanted)

    monkeypatch.setattr(root_table.RootTable, "chunks", counted)
    return counts


def test_every_command_reads_each_input_once(run, passes, tmp_path):
    path, once = run.path.parent / "analysis.toml", ["s.root", "b.root", "data.root"]
    commands = {
        "check": lambda: check(path, jobs=1),
        "train": lambda: train(path, tmp_path / "trained"),
        "assess": lambda: assess(run, tmp_path / "assessed", path, unblind=True),
        "predict": lambda: run.predict(path, weights=True, variations=True, jobs=1),
        "evaluate": lambda: run.evaluate(path),
    }
    # A friend's weights are written as they are read, so their sum must be known before.
    expected = {"predict": [*once, "s.root"], "evaluate": once[:2]}
    for name, command in commands.items():
        passes.clear()
        command()
        assert passes == Counter(expected.get(name, [*once, "shower.root"])), name


def test_the_tables_hold_what_the_files_give_by_hand(run):
    events = ak.Array(branches(3000, 0, 1))
    tables, is_top = load_tables(run.folder), events.n.to_numpy() < 2

    def expected(region, scale=1.0, iso=0.0):
        pt = events.Jet.pt * scale
        is_signal = (ak.any(pt > 25, axis=1) & (events.iso + iso < 0.5)).to_numpy()
        others = {"loose": events.iso + iso < 0.75, "anti": events.iso + iso >= 0.7}
        rows = others[region].to_numpy() & ~is_signal if region in others else is_signal
        return rows, ak.sum(pt[pt > 25], axis=1).to_numpy()

    weights, factors = events.w.to_numpy() / 2, events.sf.to_numpy()
    cases = {
        None: ({}, weights),
        ("rate", "down"): ({}, weights / factors),
        ("generator", "up"): ({}, np.where(is_top, weights * factors, np.nan)),
        ("jes", "up"): ({"scale": 1.1}, weights),
        ("isolation", "up"): ({"iso": 0.05}, np.where(is_top, np.nan, weights)),
    }
    readings = [r for r in tables if r.events == "simulation" and r.variation in cases]
    assert len(readings) == 3 * len(cases)
    for reading in readings:
        shifts, varied = cases[reading.variation]
        rows, ht = expected(reading.region, **shifts)
        rows &= ~np.isnan(varied)
        table = tables[reading]
        table = table[~table.labels]
        order = np.argsort(table.ids)
        assert_array_equal(table.ids[order], events.event[rows])
        assert_allclose(table.weights[order], varied[rows], rtol=1e-14)
        assert_allclose(table.fit_variables["ht"][order], ht[rows], rtol=1e-6)


def test_pieces_and_parts_change_no_result(run, tmp_path, monkeypatch):
    monkeypatch.setattr(root_table, "CHUNK_EVENTS", 250)
    monkeypatch.setattr(root_table, "PIECE_EVENTS", 1000)
    monkeypatch.setattr("sigsift.reading.pieces.CHUNK_EVENTS", 500)
    cut_up = train(run.path.parent / "analysis.toml", tmp_path / "run", jobs=2)
    pd.testing.assert_frame_equal(cut_up.scores, run.scores, rtol=1e-12)
    for key in ("significance", "limit"):
        assert cut_up.metrics.fit["signal"][key] == pytest.approx(run.metrics.fit["signal"][key])
    assert cut_up.metrics.warnings == run.metrics.warnings


def test_pieces_of_a_parquet_file_number_its_rows_as_the_whole_does(tmp_path, monkeypatch):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(900), "label": np.arange(900) % 2})
    frame.to_parquet(path := tmp_path / "events.parquet", row_group_size=70)
    whole = train(path, tmp_path / "whole", label="label", select="x > 0.2").scores
    monkeypatch.setattr(arrow_tables, "PIECE_EVENTS", 200)
    assert len(arrow_tables.ParquetTable(path).pieces()) == 5
    assert train(path, tmp_path / "pieces", label="label", select="x > 0.2").scores.equals(whole)
    assert_array_equal(whole.event_id, np.flatnonzero(frame.x > 0.2))


def test_assess_scores_only_the_rows_of_a_new_variation(run, tmp_path):
    path = write(tmp_path)
    more = '[systematics]\nnew = { up.factor = "sf * sf" }\n'
    path.write_text(ANALYSIS.replace("[systematics]\n", more).replace("sideband = 0.1", ""))
    with mock.patch.object(scorer, "bag_outputs", side_effect=AssertionError):
        assess(run, tmp_path / "weights", path)
    path.write_text(
        path.read_text().replace(
            'up.factor = "sf * sf"', 'samples = "s", up.columns.met = "met + 1"'
        )
    )
    with mock.patch.object(scorer, "bag_outputs", wraps=scorer.bag_outputs) as scored:
        assess(run, tmp_path / "shift", path)
    assert sum(len(call.args[2]) for call in scored.call_args_list) == 1200


def varied_block(columns, shifts):
    analysis = Analysis.checked(
        {
            "features": ["ht", "met", "jets[0].pt", "max(jets.tag)", "Sum$(Jet_pt * Jet_tag)", "v.px"],
            "select": "count(jets) >= 1 && iso < 0.5",
            "weight": "w * (1 + ht / 1000)",
            "define": {"ht": "sum(jets.pt) + met"},
            "objects": {"v": {"pt": "met", "phi": "iso"}},
            "collections": {
                "jets": {
                    "pt": "Jet_pt", "eta": "Jet_eta", "phi": "Jet_eta", "fields": {"tag": "Jet_tag"},
                    "select": "pt > 25 && abs(eta) < 2",
                }
            },
        },
        "The test",
    )  # fmt: skip
    sides = (Side("tried", "up", Variation(columns=shifts)),) if shifts else ()
    item = open_source(columns, analysis).inputs[0]
    reader = BlockReader(item, Plan(analysis, sides=sides), labelled=False)
    (nominal,) = reader
    return nominal, reader.varied(nominal, ("tried", "up")) if shifts else nominal


def flat_branches():
    columns = branches(200, 0, 0)
    jets = columns.pop("Jet")
    return columns | {f"Jet_{field}": jets[field] for field in jets.fields}


@given(st.sets(st.sampled_from(["Jet_pt", "Jet_eta", "Jet_tag", "met", "iso", "w"]), min_size=1))
def test_a_variation_equals_reading_files_that_were_shifted(shifted):
    columns = flat_branches()
    varied = varied_block(columns, {name: f"{name} * 1.25" for name in shifted})[1]
    direct = varied_block(columns | {name: columns[name] * 1.25 for name in shifted}, {})[0]
    for name in ("features", "regions", "weights"):
        assert_array_equal(getattr(varied, name), getattr(direct, name))


def test_a_variation_recomputes_only_what_depends_on_it():
    with mock.patch.object(names, "_chosen", wraps=names._chosen) as selecting:
        nominal, varied = varied_block(flat_branches(), {"Jet_tag": "Jet_tag * 0.9"})
    assert selecting.call_count == 1
    pairs = zip(nominal.feature_columns, varied.feature_columns, strict=True)
    assert [before is after for before, after in pairs] == [True, True, True, False, False, True]
    assert varied.regions is nominal.regions and varied.weights is nominal.weights


@given(
    st.sampled_from([bool, np.int16, np.uint64, np.float32, float]),
    st.sampled_from([(0,), (0, 3), (1,), (70_000,), (66_000, 2), (5, 1)]),
)
def test_packing_loses_nothing(kind, shape):
    values = (np.random.default_rng(0).random(shape) * 200).astype(kind)
    loaded = Packed.of(values).load()
    assert loaded.dtype == values.dtype
    assert_array_equal(loaded, values)


@pytest.mark.slow
def test_two_dask_workers_read_score_and_fill_the_same(run, tmp_path, monkeypatch, passes, caplog):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        monkeypatch.chdir(run.path.parent)  # which the workers don't follow
        with mock.patch.object(scorer, "bag_outputs", side_effect=AssertionError):
            path = Path("without_sideband.toml")
            path.write_text(ANALYSIS.replace("sideband = 0.1", ""))
            spread = train(path, tmp_path / "spread", scheduler=client)
        assert not passes
        with mock.patch("sigsift.tasks.workers.gather", return_value=[Path("elsewhere")]):
            apart = train(path, tmp_path / "apart", scheduler=client)
        assert passes
    local = train(path, tmp_path / "local")
    for other in (spread, apart):
        assert other.metrics.as_dict() == local.metrics.as_dict()
        for table in local.path.glob("tables/*"):
            assert table.read_bytes() == (other.path / "tables" / table.name).read_bytes()
    assert not list(tmp_path.glob("sigsift-*"))


@pytest.mark.parametrize(
    "line",
    [
        "systematics.w{0}.up.factor = 1.1",
        'regions.r{0} = "met < {0}"',
        'samples.b{0} = {{ files = "absent.root", role = "background" }}',
        'fit.categories.c{0} = "met < {0}"',
    ],
)
def test_too_many_of_anything_are_refused_before_a_file_is_opened(line, tmp_path):
    lines = ['select = "met > 0"', 'samples.s = { files = "absent.root", role = "signal" }']
    (path := tmp_path / "a.toml").write_text("\n".join([*lines, *map(line.format, range(2001))]))
    with pytest.raises(InputError, match=r"has 2,00\d \w+, past the limit of"):
        sigsift.read(path)
