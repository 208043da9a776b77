"""Aligned text, HDF5 and Les Houches files give the values that were written."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pytest

import sigsift
from sigsift.errors import InputError
from sigsift.tables.writers import write_table

pytestmark = pytest.mark.usefixtures("here")

A, B = np.array([1.5, -20.25, 300.0]), np.array([4.0, 5.5, -6.0])


def assert_holds_a_and_b(spec, features=("a", "b")):
    events = sigsift.read(spec, features=list(features))
    np.testing.assert_array_equal(events.iloc[:, :2].to_numpy().T, [A, B])


@pytest.mark.parametrize("title", ["", "Events of one run\n\n"])
@pytest.mark.parametrize("style", ["{:12.4E}", "{:10.2f}", "{:<10.2f}", "{:9.2f}\t"])
def test_columns_may_be_aligned_by_blanks(title, style):
    rows = ["".join(map(style.format, row)) for row in zip(A, B, strict=True)]
    Path("events.txt").write_text(title + "\n".join(["         a         b", *rows]) + "\n")
    assert_holds_a_and_b("events.txt")


def test_fortran_exponents_are_numbers():
    rows = [f"{a:12.4E}{b:12.4E}".replace("E", "D") for a, b in zip(A, B, strict=True)]
    Path("events.dat").write_text("\n".join(["    a    b", *rows]) + "\n")
    assert_holds_a_and_b("events.dat")


def test_an_aligned_table_with_an_empty_cell_is_refused():
    Path("events.txt").write_text("    a    b    c\n  1.0  2.0  3.0\n  4.0       6.0\n")
    with pytest.raises(InputError):
        sigsift.read("events.txt", features=["a", "b"])


def test_hdf5_datasets_compounds_and_matrices():
    with h5py.File("events.h5", "w") as file:
        file["apart/a"], file["apart/b"] = A, B.astype(">f4")
        file["compound"] = np.rec.fromarrays([A, B], names="a,b")
        file["matrix"] = np.column_stack([A, B])
        file["lists/n"], file["lists/pt"] = np.arange(3), np.column_stack([A, B])
    assert_holds_a_and_b("events.h5:apart")
    assert_holds_a_and_b("events.h5:compound")
    assert_holds_a_and_b("events.h5:matrix", ["c0", "c1"])
    assert_holds_a_and_b("events.h5:lists", ["pt[0]", "pt[1]"])
    with pytest.raises(InputError, match="no group or dataset 'apar'.*apart"):
        sigsift.read("events.h5:apar")


def test_hdf5_in_the_layout_of_pandas():
    with h5py.File("events.hdf5", "w") as file:
        frame = file.create_group("df")
        frame.attrs.update(pandas_type=np.bytes_("frame"), nblocks=1)
        frame["axis0"] = frame["block0_items"] = np.array([b"a", b"b"])
        frame["axis1"], frame["block0_values"] = np.arange(3), np.column_stack([A, B])
    assert_holds_a_and_b("events.hdf5")


def test_hdf5_datasets_of_different_lengths_are_no_table():
    with h5py.File("events.h5", "w") as file:
        file["a"], file["b"] = A, B[:2]
    with pytest.raises(InputError, match=r"isn't one table.*/b \(2 rows\)"):
        sigsift.read("events.h5")


def les_houches():
    events = "".join(
        f"<event>\n3 1 0.5 91 0.0078 0.118\n21 -1 0 0 0 0 0 0 9 9 0 0 9\n"
        f"13 1 1 1 0 0 {a} 0 0 {abs(a)} 0 0 9\n-14 1 1 1 0 0 0 {b} 0 {abs(b)} 0 0 9\n</event>\n"
        for a, b in zip(A, B, strict=True)
    )
    beams = "<init>\n2212 2212 6500 6500 0 0 0 0 3 1\n1 0.01 1 1\n</init>\n"
    return f'<LesHouchesEvents version="3.0">\n{beams}{events}</LesHouchesEvents>\n'.encode()


@pytest.mark.parametrize("name", ["events.lhe", "events.lhe.gz"])
def test_les_houches_events(name):
    Path(name).write_bytes(gzip.compress(les_houches()) if name.endswith("gz") else les_houches())
    assert_holds_a_and_b(name, ["Muon_px[0]", "MET_py"])
    counts = sigsift.read(name, features=["count(Jet_px)", "count(Particle_id)"], weight="weight")
    assert counts.iloc[0, :2].tolist() == [0, 3]


def test_a_les_houches_file_that_is_cut_short_is_refused():
    Path("events.lhe").write_bytes(les_houches()[:-80])
    with pytest.raises(InputError, match="events.lhe"):
        sigsift.read("events.lhe", features=["MET_py"])


def test_no_name_heads_a_csv_output_as_a_formula():
    write_table(Path("out.csv"), [{"=cmd|1": A, "score": B}])
    assert Path("out.csv").read_text().startswith("'=cmd|1,score\n")


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_hdf5_values_that_stand_in_another_file_are_refused(kind):
    with h5py.File("part.h5", "w") as file:
        file["b"] = B
    with h5py.File("events.h5", "w") as file:
        file["a"] = A
        if kind == "link":
            file["b"] = h5py.ExternalLink("part.h5", "/b")
        else:
            layout = h5py.VirtualLayout((3,), "f8")
            layout[:] = h5py.VirtualSource("part.h5", "b", (3,))
            file.create_virtual_dataset("b", layout)
    with pytest.raises(InputError, match="only points to other files"):
        sigsift.read("events.h5")


def test_an_hdf5_enumeration_is_read_by_its_names():
    kinds = h5py.enum_dtype({"signal": 0, "background": 1}, basetype="i1")
    with h5py.File("events.h5", "w") as file:
        file["a"] = A
        file.create_dataset("label", data=[0, 1, 1], dtype=kinds)
    events = sigsift.read("events.h5", label="label")
    assert events["sample"].tolist() == ["signal", "background", "background"]
