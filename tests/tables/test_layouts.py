"""Objects, records, optionals and arrays, in each format, as columns of numbers."""

import gzip
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toy_analysis
import uproot
from events_in_files import toy

import sigsift
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.init.template import write_template
from sigsift.reading.opening import open_source
from sigsift.tables import root_table

LAYOUTS = Path(__file__).parents[1] / "layouts"  # written by ROOT, with make.C
ENTRIES = range(6)
JETS = [[10 * i + j for j in range(i % 3)] for i in ENTRIES]
PAIRS = [[[pt, 1] for pt in jets] for jets in JETS]
COV = [(10 * i + np.arange(6).reshape(2, 3)).tolist() for i in ENTRIES]


def table_of(data):
    return open_source(data, Analysis()).inputs[0].table


def check(table, expected):
    """All columns in one pass. NaN is given as None."""
    names = {name: table.need(name) for name in expected}
    chunks = list(table.chunks(dict.fromkeys(names.values(), "number")))
    for name, column in names.items():
        parts = [chunk.columns[column] for chunk in chunks]
        values, depth = ak.concatenate(parts), ak.Array(expected[name]).ndim - 1
        assert ak.nan_to_none(values).tolist() == ak.to_list(expected[name]), name
        assert isinstance(parts[0], ak.Array if depth else np.ndarray)
        assert str(values.type.content).count("var * ") == depth and "?" not in str(values.type)
        assert (table.is_numeric(column), table.is_jagged(column)) == (depth == 0, depth == 1)


def test_a_ttrees_objects(monkeypatch):
    monkeypatch.setattr(root_table, "CHUNK_EVENTS", 4)
    expected = {
        "mu1.fCoordinates.fPt": [10 + i for i in ENTRIES],
        "mu2.fCoordinates.fPt": [20 + i for i in ENTRIES],
        "dotted.fCoordinates.fPt": [30 + i for i in ENTRIES],
        "whole.fP.fX": [50 + i for i in ENTRIES],
        "jets.fCoordinates.fX": JETS,
        "tracks.fX": JETS,
        "tracks": list(map(len, JETS)),
        "leaves.y": [-i for i in ENTRIES],
        "leaves.v": [[i, 2 * i] for i in ENTRIES],
        "nested": PAIRS,
        "hits": PAIRS,
        "cov": COV,
    }
    table = table_of(LAYOUTS / "objects.root")
    check(table, expected)
    for name, values in expected.items():
        check(table, {name: values})
    with pytest.raises(
        InputError, match="2 columns named 'fCoordinates.fPt'.*mu1.fCoordinates.fPt, mu2"
    ):
        table.need("fCoordinates.fPt")


def test_two_indices_pick_from_a_list_of_lists():
    features = ["cov[1][2]", "nested[1][0]", "hits[-1][0]", "sum(hits[0])", "sum(cov[n])"]
    expected = [
        [cov[1][2] for cov in COV],
        [jets[1] if len(jets) > 1 else np.nan for jets in JETS],
        [jets[-1] if jets else np.nan for jets in JETS],
        [jets[0] + 1 if jets else 0 for jets in JETS],
        [sum(cov[len(jets)]) if len(jets) < 2 else 0 for cov, jets in zip(COV, JETS, strict=True)],
    ]
    read = sigsift.read(LAYOUTS / "objects.root", features=features)
    np.testing.assert_array_equal(read[features].T, expected)


def test_an_rntuples_optionals_arrays_and_records():
    table = table_of(LAYOUTS / "ntuple.root")
    expected = {
        "maybe": [i if i % 2 else None for i in ENTRIES],
        "list": [[i] * (i % 2) for i in ENTRIES],
        "gaps": [[i, None] for i in ENTRIES],
        "array": [[i, 2 * i] for i in ENTRIES],
        "cov": COV,
        "pair.1": [i / 2 for i in ENTRIES],
        "mu.fCoordinates.fPt": [10 + i for i in ENTRIES],
        "jets.fCoordinates.fPt": JETS,
    }
    check(table, expected)
    columns = table.read({"id": "integer", "name": "text"})
    assert columns["id"].tolist() == [2**62 + i for i in ENTRIES]
    assert "".join(columns["name"]) == "bsbsbs"
    with pytest.raises(InputError, match="'either' has the type variant"):
        table.read({"either": "number"})


@pytest.mark.parametrize(
    ("file", "record", "member"),
    [
        ("objects.root", "mu2", "mu2.fCoordinates.fPt"),
        ("objects.root", "whole", "whole.fP.fX"),
        ("objects.root", "leaves", "leaves.x"),
        ("ntuple.root", "jets", "jets.fCoordinates.fPt"),
    ],
)
def test_naming_a_record_lists_its_members(file, record, member):
    with pytest.raises(InputError, match=f"'{record}' has the type .* members: {member}, "):
        sigsift.read(LAYOUTS / file, features=[record])


@pytest.mark.parametrize(
    ("file", "branch", "fields"),
    [
        ("uproot-HZZ-objects.root", "jetp4", ("fP", "fX")),
        ("uproot-HZZ-objects.root", "MET", ("fY",)),
        ("uproot-leaflist.root", "leaflist", ("x",)),
        ("PHYSLITE_example.root", "AnalysisJetsAuxDyn.pt", ()),
        ("PHYSLITE_example.root", "AnalysisJetsAuxDyn.NumTrkPt1000", ()),
        ("PHYSLITE_example.root", "AnalysisJetsAuxDyn.GhostTrack", ("m_persIndex",)),
        ("Run2012BC_DoubleMuParked_Muons_1000evts_rntuple_v1-0-0-0.root", "nMuon", ()),
    ],
)
@pytest.mark.slow
def test_real_files_give_uproots_values(file, branch, fields, real_data):
    table = table_of(path := real_data / "layouts" / file)
    with uproot.open(path) as content:
        values = content[table.tree][branch].array()
    check(table, {".".join([branch, *fields]): values[fields] if fields else values})


def test_init_takes_every_layout(real_data, here):
    for number, path in enumerate([*LAYOUTS.glob("*.root"), *real_data.glob("layouts/*.root")]):
        write_template([str(path)], here / f"{number}.toml")


RECORDS = [
    {"Jet": [{"pt": 1.5, "sub": {"n": 1}}, {"pt": None, "sub": {"n": 2}}], "MET": {"ok": True, "pt": 3.5}},
    {"Jet": None, "MET": None},
    {"Jet": [None, {"pt": 2.5, "sub": None}], "MET": {"ok": False, "pt": None}},
]  # fmt: skip


@pytest.mark.parametrize("writer", ["awkward", "pandas", "array", "mapping", "frame"])
def test_records_with_gaps_at_every_level(writer, here):
    array, frame = ak.Array(RECORDS), pd.DataFrame(RECORDS)
    if writer == "awkward":
        ak.to_parquet(array, "a.parquet", row_group_size=2)
    else:
        frame.to_parquet("a.parquet")
    given = {"array": array, "mapping": {"Jet": array.Jet, "MET": array.MET}, "frame": frame}
    table = table_of(given.get(writer, "a.parquet"))
    expected = {
        "Jet.pt": [[1.5, None], [], [None, 2.5]],
        "Jet.sub.n": [[1, 2], [], [None, None]],
        "MET.pt": [3.5, None, None],
        "MET.ok": [1, None, 0],
    }
    check(table, expected)
    check(table, {"Jet.pt": expected["Jet.pt"]})
    with pytest.raises(InputError, match="members: MET.ok, MET.pt"):
        table.read({"MET": "number", "MET.pt": "number"})


def test_matrices_and_sliced_arrays(here):
    cov = np.array(COV)
    ak.to_parquet(ak.Array({"cov": cov}), "a.parquet")
    for data in ("a.parquet", {"cov": cov}, ak.Array({"cov": cov})):
        check(table_of(data), {"cov": COV})
    check(table_of(ak.Array({"x": JETS})[[4, 2, 5]][1:]), {"x": [JETS[2], JETS[5]]})


def test_a_column_with_a_dot_goes_before_a_member(here):
    pq.write_table(pa.table({"MET": [{"pt": 1, "phi": 3}], "MET.pt": [2]}), "a.parquet")
    check(table_of("a.parquet"), {"MET.pt": [2], "MET.phi": [3]})


def labelled(count=100):
    parts = [toy(count, 1, label=1), toy(count, 0, first=count, label=0)]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


@pytest.mark.parametrize("spec", ["set.parquet", "set.parquet/", "set.parquet/**/*.parquet"])
def test_a_partitioned_folder_reads_as_in_pandas(spec, here):
    frame = labelled().assign(era=np.tile(["a/1", "b c"], 100), mass=np.repeat([0.5, 10], 100))
    frame.to_parquet("set.parquet", partition_cols=["label", "era", "mass"])
    Path("set.parquet/_SUCCESS").touch()
    expected = pd.read_parquet("set.parquet")
    read = sigsift.read(spec, label="era", signal="a/1", features=["a", "label", "mass"])
    np.testing.assert_array_equal(read.iloc[:, :3], expected[["a", "label", "mass"]].astype("f4"))
    assert (read["sample"] == "signal").tolist() == (expected.era == "a/1").tolist()
    assert list(sigsift.read(spec, label="label", id="event", weight="weight"))[:-2] == ["a", "b"]


def test_a_folder_of_other_files_is_refused(here):
    labelled().to_parquet("a.parquet")
    labelled().to_csv("b.csv")
    with pytest.raises(InputError, match="is a folder, and not one of Parquet files alone"):
        table_of(".")


@pytest.mark.parametrize("name", ["a.parquet.gzip", "a.parquet.gz", "a.parq", "a.pqt", "000000_0"])
def test_parquet_under_other_names(name, here):
    labelled().to_parquet(name)
    check(table_of(name), {"a": labelled().a.tolist()})


def test_an_empty_parquet_skim_gets_an_empty_output(here):
    frame = labelled().assign(jets=[[1.5]] * 200)
    frame.to_parquet("a.parquet")
    pq.write_table(pq.read_table("a.parquet")[:0], "b.parquet")
    pd.DataFrame().to_parquet("c.parquet")
    options = {"label": "label", "id": "event", "weight": "weight", "features": ["a", "jets[0]"]}
    run = toy_analysis.train("?.parquet", "run", **options)
    run.write_predictions("?.parquet", "out_{stem}.parquet", weights=True)
    outputs = [pd.read_parquet(f"out_{stem}.parquet") for stem in "abc"]
    assert list(map(len, outputs)) == [200, 0, 0]
    assert all(output.dtypes.equals(outputs[0].dtypes) for output in outputs)
    assert list(run.predict("b.parquet")) == ["event", "score", "selected"]


MATRIX = np.c_[[1, 0, 1], [-1.25, 2.5, 1e-7], [10, 123456789, 12]]


@pytest.mark.parametrize("delimiter", [",", " ", "\t", ";"])
@pytest.mark.parametrize("fmt", ["%.18e", "%.12g"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", "c0 c1 c2"),
        ("label|x|event", "label x event"),
        ("Run two\nmade with a long list of words, and a comma\nlabel|x|event", "label x event"),
        ("Nothing but a comment on them", "c0 c1 c2"),
    ],
)
def test_what_savetxt_writes(header, names, fmt, delimiter, here):
    np.savetxt("a.data", MATRIX, fmt, delimiter, header=header.replace("|", delimiter))
    table = table_of("a.data")
    assert table.columns == names.split()
    check(table, dict(zip(table.columns, MATRIX.T, strict=True)))
    assert table.read({table.columns[2]: "integer"})[table.columns[2]][1] == 123456789


@pytest.mark.parametrize(
    "text",
    ["1.5,2,g\n2.5,,h\n", "\ufeff1,5;2;g\r\n2,5;;h\r\n", "\n1.5\t2\tg\n\n2.5\tNA\th\n"],
)
def test_a_table_without_a_header_keeps_its_first_row(text, here):
    Path("a.csv.gz").write_bytes(gzip.compress(text.encode()))
    table = table_of("a.csv.gz")
    check(table, {"c0": [1.5, 2.5], "c1": [2, None]})
    assert table.read({"c2": "text"})["c2"].tolist() == ["g", "h"]
    with pytest.raises(InputError, match="no header, so its columns are c0 to c2"):
        table.need("label")


def test_an_aligned_table_needs_no_header(here):
    Path("a.txt").write_text(" 1.5  12.5\n10.5   2.5\n")
    assert table_of("a.txt").read({"c1": "number"})["c1"].tolist() == [12.5, 2.5]


def test_a_table_with_a_doubtful_first_row_is_refused(here):
    Path("a.txt").write_text("x,0.5\n1,2.5\n3,4.5\n")
    with pytest.raises(InputError, match="no header"):
        table_of("a.txt")


@pytest.mark.parametrize(("header", "name"), [("# x,y", "# x"), ("#,y", "#"), ("#jets,y", "#jets")])
def test_a_name_with_a_hash_still_finds_its_column(header, name, here):
    Path("a.csv").write_text(f"{header}\n1.5,2\n")
    check(table_of("a.csv"), {name: [1.5]})
