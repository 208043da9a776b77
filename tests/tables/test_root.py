"""TTrees and RNTuples, whole and broken."""

import awkward as ak
import ntuples
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from sigsift.analysis.plan import Plan
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.reading.blocks import BlockReader
from sigsift.reading.opening import open_source
from sigsift.tables import root_table

KINDS = pytest.mark.parametrize("kind", ["TTree", "RNTuple"])
COLUMNS = ntuples.branches(1200)


def blocks(spec, *features):
    analysis = Analysis(features=features or ["met", "Jet_pt[0]"], id=["event"])
    inputs = open_source(str(spec), analysis).inputs
    return [
        b for item in inputs for b in BlockReader(item, Plan(analysis, keyed=True), labelled=False)
    ]


def features(*arguments):
    return np.concatenate([block.features for block in blocks(*arguments)])


@KINDS
def test_chunks_hold_every_entry_in_order(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(root_table, "CHUNK_EVENTS", 333)
    path = ntuples.write(tmp_path / "a.root", COLUMNS, kind)
    leading = [jets[0] if jets else np.nan for jets in COLUMNS["Jet_pt"].tolist()]
    np.testing.assert_array_equal(features(path), np.float32([COLUMNS["met"], leading]).T)
    parts = blocks(path)
    assert max(len(part) for part in parts) == 333
    assert np.concatenate([part.keys for part in parts]).tolist() == COLUMNS["event"].tolist()


@KINDS
def test_a_tree_without_entries_adds_none(kind, tmp_path):
    ntuples.write(tmp_path / "a.root", {k: v[:0] for k, v in COLUMNS.items()}, kind)
    ntuples.write(tmp_path / "b.root", COLUMNS, kind)
    assert len(features(tmp_path / "*.root")) == 1200


@KINDS
def test_a_collection_of_records(kind, tmp_path):
    jets = ak.zip({"pt": COLUMNS["Jet_pt"], "eta": -COLUMNS["Jet_pt"]})
    path = ntuples.write(tmp_path / "a.root", {"event": COLUMNS["event"], "Jet": jets}, kind)
    name = "Jet_eta" if kind == "TTree" else "Jet.eta"
    expected = ak.to_numpy(ak.sum(jets.eta, axis=1))
    np.testing.assert_allclose(features(path, f"sum({name})")[:, 0], expected, rtol=1e-6)
    assert open_source(path, Analysis()).inputs[0].table.is_jagged(name)


def test_a_glob_reads_sorted_files_with_the_named_tree(tmp_path):
    for number, name in ((2, "b.root.1"), (1, "a.root")):
        ntuples.write(tmp_path / name, {"event": np.array([number])}, name="dir/nominal")
    assert features(f"{tmp_path}/*.root*:dir/nominal", "event").tolist() == [[1], [2]]


def test_one_of_several_trees_must_be_named(tmp_path):
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        for number, name in enumerate(("nominal", "shifted")):
            file.mktree(name, {"event": int}).extend({"event": np.array([number])})
    assert features(f"{path}:shifted", "event").tolist() == [[1]]
    with pytest.raises(InputError, match="several trees: nominal, shifted"):
        blocks(path)
    with pytest.raises(InputError, match="Did you mean 'nominal'"):
        blocks(f"{path}:nomnal")


def damage(path, at):
    content = bytearray(path.read_bytes())
    content[at : at + 8] = bytes(byte ^ 0x10 for byte in content[at : at + 8])
    path.write_bytes(content)


def test_a_corrupt_basket_matters_only_if_its_branch_is_in_use(tmp_path):
    path = ntuples.write(tmp_path / "a.root", COLUMNS)
    with uproot.open(path) as file:
        at = file["Events/genWeight"].member("fBasketSeek")[1]
    damage(path, at + 120)
    assert len(features(path)) == 1200
    with pytest.raises(InputError, match="a.root is truncated, corrupt"):
        blocks(path, "genWeight")


def test_a_corrupt_page_matters_only_if_its_field_is_in_use(tmp_path):
    columns = {"event": COLUMNS["event"], "met": COLUMNS["met"], "w": COLUMNS["genWeight"]}
    path = ntuples.write(tmp_path / "a.root", columns, "RNTuple")
    with uproot.open(path) as file:
        page = file["Events"].page_link_list[1][2].pages[0].locator
    damage(path, page.offset + 30)
    assert len(features(path, "met")) == 1200
    with pytest.raises(InputError, match="a.root is truncated, corrupt"):
        blocks(path, "w")


@pytest.mark.parametrize("kind", ["TTree", "RNTuple", "parquet"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_truncated_file_is_named_before_any_is_read(kind, share, tmp_path):
    if kind == "parquet":
        pq.write_table(pa.table({"met": COLUMNS["met"]}), path := tmp_path / "a.parquet")
    else:
        path = ntuples.write(tmp_path / "a.root", COLUMNS, kind)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        open_source(path, Analysis())


@KINDS
def test_a_char_has_a_sign(kind, tmp_path, monkeypatch):
    if kind == "RNTuple":  # uproot has no other way to write that type
        writer = uproot.writing._cascadentuple
        monkeypatch.setitem(writer._ak_primitive_to_typename_dict, "int8", "char")
        monkeypatch.setitem(writer._ak_primitive_to_num_dict, "int8", 0x02)
    charges = np.int8([-1, 1, -128])
    columns = {"event": np.arange(3), "q": charges, "qs": ak.unflatten(charges, [2, 0, 1])}
    path = ntuples.write(tmp_path / "a.root", columns | {"byte": np.uint8([255, 1, 128])}, kind)
    assert features(path, "q", "sum(qs)", "byte").T.tolist() == [
        [-1, 1, -128], [0, 0, -128], [255, 1, 128]
    ]  # fmt: skip
    table = root_table.root_table(path, None)
    assert table.type_of("q") == ("char" if kind == "RNTuple" else "int8_t")
    assert table.is_numeric("q") and table.is_jagged("qs")


@pytest.mark.parametrize("kind", ["RNTuple", "parquet"])
def test_a_column_of_objects_is_named_and_its_file_is_not_blamed(kind, tmp_path):
    columns = {"event": COLUMNS["event"], "MET": ak.zip({"x": COLUMNS["met"], "y": COLUMNS["met"]})}
    if kind == "parquet":
        pq.write_table(
            pa.table({k: v.tolist() for k, v in columns.items()} | {"event": COLUMNS["event"]}),
            path := tmp_path / "a.parquet",
        )
    else:
        path = ntuples.write(tmp_path / "a.root", columns, kind)
    with pytest.raises(InputError, match="'MET' has the type .* can't read"):
        blocks(path, "MET")


@pytest.mark.parametrize(
    ("file", "branch", "kind"),
    [
        ("uproot-HZZ-objects.root", "MET", "TVector2"),
        ("uproot-HZZ-objects.root", "jetp4", "vector<TLorentzVector>"),
        ("uproot-leaflist.root", "leaflist", "struct"),
        ("PHYSLITE_example.root:CollectionTree", "EventInfo", "xAOD::EventInfo_v1"),
        ("PHYSLITE_example.root:CollectionTree", "xTrigDecisionAux.", "xAOD::TrigDecision"),
    ],
)
def test_a_real_branch_of_objects_is_named(file, branch, kind, real_data):
    table = open_source(f"{real_data}/layouts/{file}", Analysis()).inputs[0].table
    with pytest.raises(InputError, match=f"'{branch}' has the type {kind}.* can't read"):
        table.read({branch: "number"})
