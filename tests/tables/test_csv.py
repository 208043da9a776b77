"""CSV as people save it gives the clean file's events, or an error; never other events."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

from sigsift.analysis.plan import Plan
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.reading.blocks import BlockReader
from sigsift.reading.completion import completed
from sigsift.reading.opening import open_source
from sigsift.reading.source import Input
from sigsift.scoring.labelled import read_events
from sigsift.tables import csv_table
from sigsift.tables.csv_table import CsvTable

CLEAN = """id,mass,pt,w,label
11,125.5,30.25,0.5,s
12,91.125,,1.5,b
13,80.75,-4e-05,2.5,b
14,110.0,7.0,0.25,s
"""
FEATURES = np.float32([[125.5, 30.25], [91.125, np.nan], [80.75, -4e-5], [110, 7]])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()


def indexed(header, form, first=0):
    rows = [f"{form.format(number)},{row}" for number, row in enumerate(ROWS, first)]
    return "\n".join([header, *rows])


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "events.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        analysis = Analysis(**{"label": "label", "weight": "w", "id": ["id"]} | settings)
        return read_events(completed(open_source(path, analysis)))

    return read


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "padded cells": CLEAN.replace(",", "  ,  "),
    "typographic minus": GERMAN.replace("-", "\u2212"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr and empty rows": CLEAN.replace("\n", "\r,,,,\r"),
    "no last line end": CLEAN.strip(),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "pandas index": indexed("," + HEADER, "{}"),
    "pandas index saved again": indexed("Unnamed: 0," + HEADER, "{}"),
    "R write.csv": indexed('"",' + HEADER, '"{}"', 1),
    "R write.table": indexed(HEADER, '"{}"', 1),
    "upper case": CLEAN.upper(),
    "title": "Run 2 selection\n\n" + CLEAN,
    "padded title": "Run 2 selection,,,,\n,,,,\n" + CLEAN,
    "title with commas": "Higgs, taus, run two, final, checked\n" + CLEAN,
    "title with numbers": "Luminosity,139.0,energy,13.6\n" + CLEAN,
    "title with one quote": 'The 5" sample\n' + CLEAN,
    "excel hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "notes": CLEAN.replace("\n", ',"a, b\nc"\n').replace('"a, b\nc"', "note", 1),
    "a note that ends a line": CLEAN.replace("\n", ',"a\n"\n').replace('"a\n"', "note", 1),
    "inches": CLEAN.replace("\n", ',a 5" pipe\n'),
    "all at once": "\ufeff" + ("Auswahl;;;;\n" + GERMAN.upper() + ";;;;\n").replace("\n", "\r\n"),
    **{text: CLEAN.replace(",,", f",{text},") for text in ("NA", "NaN", "#N/A", '""', " NA ")},
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_events(name, read):
    events = read(SAVED[name])
    np.testing.assert_array_equal(events.features, FEATURES)
    assert events.ids.tolist() == [11, 12, 13, 14]
    assert events.weights.tolist() == [0.5, 1.5, 2.5, 0.25]
    assert events.labels.tolist() == [True, False, False, True]


BROKEN = {
    "text": (CLEAN.replace("80.75", "heavy"), "line 4.*'mass' is 'heavy'"),
    "text below a title": ("Title\n\n" + CLEAN.replace("80.75", "x"), "line 6.*'mass'"),
    "a unit on every cell": (re.sub(r"(?m)^(\d+,[\d.]+)", r"\1%", CLEAN), "line 2.*'mass'"),
    "infinite": (CLEAN.replace("80.75", "inf"), "line 4.*'mass'.*finite"),
    "mixed marks": (GERMAN.replace("80,75", "80.75"), "line 4.*'mass'"),
    "thousands or decimals": (CLEAN.replace("80.75", '"1,080"'), "line 4.*'mass'"),
    "odd groups": (CLEAN.replace("80.75", '"1,08.75"'), "line 4.*'mass'"),
    "latin-1 label": (CLEAN.replace("2.5,b", "2.5,µ").encode("latin-1"), "line 4.*UTF-8"),
    "ambiguous": ("id;mass;w;label\n1;1.250;1;s\n2;2.500;1;b\n", "line 2.*'mass'.*thousands"),
    "short row": (CLEAN.replace("80.75,", ""), "line 4.*4 cells"),
    "long row": (CLEAN.replace("80.75", "80,75"), "line 4.*6 cells"),
    "long first row": (CLEAN.replace("125.5", "125,5"), "line 2.*6 cells"),
    "decimal commas between commas": (CLEAN.replace(".", ","), "line 2.*8 cells"),
    "a row of units": (CLEAN.replace("\n", "\n-,GeV,GeV,pb,-\n", 1), "line 2.*'mass' is 'GeV'"),
    "open quote": (CLEAN.replace("80.75", '"80.75'), "line 4.*quote"),
    "no weight": (CLEAN.replace(",2.5", ","), "line 4.*'w'"),
    "no label": (CLEAN.replace("2.5,b", "2.5,"), "line 4.*'label' is empty"),
    "rounded id": (CLEAN.replace("13,", "1.23457E+11,"), "line 4.*'id'"),
    "second header": (CLEAN + CLEAN, "line 6"),
    "no header": ("\n".join(ROWS), "no header"),
    "repeated name": (CLEAN.replace("pt", "mass"), "2 columns named 'mass'"),
    "only a header": (HEADER, "no events"),
    "blank": ("\n\n", "is empty"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-8"),
    "latin-1 header": (CLEAN.replace("pt", "µ").encode("latin-1"), "line 1.*UTF-8"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_place(name, read):
    content, message = BROKEN[name]
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("opened", [[350], [350, 360]], ids=str)
def test_an_open_quote_in_an_unused_column_swallows_no_events(opened, read):
    rows = [f"{i},{i}.5,1,{'sb'[i % 2]},fine" for i in range(400)]
    for row in opened:
        rows[row] = rows[row].replace("fine", '"oops')
    with pytest.raises(InputError, match="line 352.*quote"):
        read("\n".join(["id,mass,w,label,note", *rows]))


@pytest.mark.parametrize("cell", ['"1,080.75"', "1 080.75", "1.080,75", "1\xa0080,75", "1'080.75"])
def test_thousands_separators_that_have_one_reading(cell, read):
    text = CLEAN.replace("80.75", cell) if ".75" in cell else GERMAN.replace("80,75", cell)
    assert read(text).features[:, 0].tolist() == [125.5, 91.125, 1080.75, 110]


def test_a_file_that_may_be_cut_inside_its_last_cell_is_named(read, caplog):
    read(CLEAN)
    assert "cut short" not in caplog.text
    read(CLEAN.strip())
    assert "events.csv has no final line end" in caplog.text


def test_long_ids_stay_exact(read):
    assert read(CLEAN.replace("13,", f"{2**62 + 1},")).ids[2] == 2**62 + 1


def test_a_file_of_several_blocks(read, rng):
    size = 9000
    frame = pd.DataFrame({"id": range(size), "mass": rng.normal(size=size), "w": 1})
    frame = frame.assign(label=frame.id % 2, note="x" * 990 + "\nend")
    text = frame.to_csv(quoting=csv.QUOTE_NONNUMERIC)
    np.testing.assert_array_equal(read(text).features, frame[["mass"]].to_numpy(np.float32))
    with pytest.raises(InputError, match=f"line {2 * size + 2}.*'mass'"):
        read(text + "0,0,heavy,1,1,x\n")


def table_of(text, tmp_path):
    (path := tmp_path / "events.csv").write_bytes(text.encode())
    return CsvTable(path)


def scored_features(table):
    """What `predict` would score."""
    analysis = Analysis(features=table.columns)
    reader = BlockReader(Input(table), Plan(analysis, keyed=False), labelled=False)
    return np.concatenate([block.features for block in reader])


@pytest.mark.parametrize("block_bytes", [4, 1 << 20])
@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c"]], ids=len)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"na_rep": "NA"},
        {"sep": "\t"},
        {"sep": ";", "decimal": ","},
        {"lineterminator": "\r\n"},
        {"lineterminator": "\r\r\n"},
        {"quoting": csv.QUOTE_ALL},
    ],
    ids=str,
)
def test_undefined_rows_keep_their_places(options, columns, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "_BLOCK_BYTES", block_bytes)
    values = np.float32([np.nan, 1.5, np.nan, np.nan, 2.5, 3.5, np.nan])
    frame = pd.DataFrame(dict.fromkeys(columns, values))
    table = table_of(frame.to_csv(index=False, **options), tmp_path)
    np.testing.assert_array_equal(scored_features(table), frame.to_numpy())


@pytest.mark.parametrize(
    ("text", "first", "warning"),
    [
        ("a\n1.5\n\n2.5\n", [1.5, np.nan, 2.5], "row 2 (line 3) is empty."),
        ("a,b\n1.5,2\n\n,\n,\n", [1.5, np.nan, np.nan], "row 2 (line 4) is empty, like 1 more."),
        ("a,b\n1.5,2\nNA,NA\n", [1.5, np.nan], ""),
        ("a,b,c\n1.5,2,3\n\n  \n,\n2.5,4,5\n\n", [1.5, 2.5], ""),
    ],
)
def test_only_a_row_with_two_meanings_draws_a_warning(text, first, warning, tmp_path, caplog):
    np.testing.assert_array_equal(scored_features(table_of(text, tmp_path))[:, 0], first)
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_skipped_rows_are_counted_and_the_others_keep_their_numbers(tmp_path, caplog):
    caplog.set_level("INFO")
    table = table_of("a,w\n,\n1.5,1\n2.5,1\n,\n3.5,1\n,\n,\n", tmp_path)
    chunks = table.filled_chunks({"a": "number"})
    assert [(c.start, c.columns["a"].tolist()) for c in chunks] == [(1, [1.5, 2.5]), (4, [3.5])]
    assert "skipped 4 empty rows" in caplog.text
    assert table.place(4).endswith("row 5 (line 6)")


def test_a_bad_cell_below_an_empty_row_has_its_own_line(read):
    with pytest.raises(InputError, match="line 5.*'mass' is 'heavy'"):
        read(CLEAN.replace("13,80.75", ",,,,\n13,heavy"))


def test_a_formatted_number_adds_no_row_to_a_file_of_one_column(tmp_path):
    table = table_of("a\n1.5\n1 234.5\n2.5\n", tmp_path)
    assert scored_features(table)[:, 0].tolist() == [1.5, 1234.5, 2.5]


def test_padded_booleans_are_read_and_a_stray_word_among_them_is_named(tmp_path):
    table = table_of("a, b\n1.5, True\n2.5, false\n", tmp_path)
    assert table.read({"b": "number"})["b"].tolist() == [1, 0]
    table = table_of("a,b\n" + "1.5,True\n" * 400 + "2.5,maybe\n", tmp_path)
    with pytest.raises(InputError, match="line 402.*'b' is 'maybe'"):
        table.read({"b": "number"})


def test_a_column_that_is_not_used_need_not_be_utf_8(read):
    text = CLEAN.replace("\n", ",µ\n").replace("µ", "note", 1)
    np.testing.assert_array_equal(read(text.encode("latin-1")).features, FEATURES)
