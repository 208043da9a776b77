"""Masks, undefined values and wide integers in expressions, today and in saved runs."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from events_in_files import describe, toy, write

import sigsift
from sigsift.analysis.physics import Vocabulary
from sigsift.errors import InputError
from sigsift.expressions.expression import Language
from sigsift.expressions.formula import Scope
from sigsift.tables.arrow_tables import ParquetTable
from sigsift.workflow.checking import check

COLUMNS = {
    "eta": [-999.0, 2.5, 1.0],
    "wide": np.array([2**63 + 1, 5, 2**64 - 1], np.uint64),
    "pt": [[50.0, 20.0], [10.0, 40.0], [35.0, 60.0]],
}


@pytest.fixture
def passes(tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "events.parquet")
    table = ParquetTable(tmp_path / "events.parquet")

    def passes(text, language):
        selection = Language(table, Vocabulary(missing=-999, language=language)).bind_selection(
            text
        )
        chunk = next(table.chunks(dict.fromkeys(COLUMNS, "number")))
        return selection(Scope(chunk.columns, chunk.size)).astype(int).tolist()

    return passes


@pytest.mark.parametrize(
    ("text", "today", "in_a_saved_run"),
    [
        ("abs(eta) > 2", [0, 1, 0], [1, 1, 0]),
        ("eta * eta > 4", [0, 1, 0], [1, 1, 0]),
        ("eta == -999", [1, 0, 0], [1, 0, 0]),
        ("eta < 0", [1, 0, 0], [1, 0, 0]),
        ("abs(eta) > 2 || eta == -999", [1, 1, 0], [1, 1, 0]),
        ("wide > 6", [1, 0, 1], [0, 0, 0]),
        ("(wide & (1 << 63)) > 0", [1, 0, 1], [0, 0, 0]),
        ("wide - 6 > 0", [1, 0, 1], [1, 0, 0]),
        ("wide > -1", [1, 1, 1], [0, 1, 0]),
        ("wide % 2 == 1", [1, 1, 1], [1, 1, 1]),
        ("sum(pt[(pt > 30) * (pt < 55)]) == 50", [1, 0, 0], [0, 1, 0]),
        ("TMath::Prob(eta - 2, 0) == 0", [1, 1, 1], [0, 1, 0]),
    ],
)
def test_a_selection_keeps_its_meaning_in_a_saved_run(text, today, in_a_saved_run, passes):
    assert passes(text, language=3) == today
    assert passes(text, language=2) == in_a_saved_run


def write_jets(rng, last_position=1):
    counts = np.full(400, 3)
    pt = ak.unflatten(rng.exponential(40, 1200), counts)
    good = (ak.flatten(pt) > 30).to_numpy().astype(np.int32)
    good[-1] = last_position
    more = {"pt": pt, "good": ak.unflatten(good, counts), "k": counts.astype(np.int32)}
    write(sig=toy(400, 1, **more), bkg=toy(400, 0, **more))
    return more


def test_a_list_that_could_be_a_mask_or_positions_is_refused_with_both_spellings(here, rng):
    jets = write_jets(rng)
    with pytest.raises(InputError, match=r"pt\[\(good\) != 0\].*pt\[int\(good\)\]"):
        check(describe('id = "event"\nfeatures = ["a", "sum(pt[good])"]'))
    describe('id = "event"\nfeatures = ["sum(pt[(good) != 0])", "sum(pt[int(good)])"]')
    events = sigsift.read("analysis.toml")[:400]
    masked, picked = jets["pt"][jets["good"] != 0], jets["pt"][jets["good"]]
    np.testing.assert_allclose(events.iloc[:, 0], ak.sum(masked, axis=1), rtol=1e-6)
    np.testing.assert_allclose(events.iloc[:, 1], ak.sum(picked, axis=1), rtol=1e-6)


@pytest.mark.parametrize("inside", ["4 * good", "(pt > 30) * (good + 2)"])
def test_a_mask_may_hold_other_numbers_than_1(here, rng, inside):
    write_jets(rng)
    with pytest.raises(InputError, match="could be a mask or positions"):
        check(describe(f'id = "event"\nfeatures = ["a", "sum(pt[{inside}])"]'))


def test_one_event_can_show_that_a_list_holds_positions(here, rng):
    jets = write_jets(rng, last_position=2)
    events = sigsift.read(describe('id = "event"\nfeatures = ["a", "sum(pt[good])"]'))[:400]
    expected = ak.sum(jets["pt"][jets["good"]], axis=1)
    np.testing.assert_allclose(events["sum(pt[good])"], expected, rtol=1e-6)


@pytest.mark.parametrize("text", ["k / 2", "abs(k) / 2", "int(a * 3) / 2", "Sum(pt > 30) / 2"])
def test_a_quotient_that_cpp_truncates_draws_a_warning(text, here, rng):
    write_jets(rng)
    warnings = check(describe(f'id = "event"\nfeatures = ["a", "{text}"]')).warnings
    assert any("RDataFrame" in warning for warning in warnings)


def test_definitions_that_each_use_the_last_twice_are_computed_once(here):
    write(sig=toy(400, 1), bkg=toy(400, 0))
    chain = "".join(f'define.d{n + 1} = "(d{n} + d{n}) / 2"\n' for n in range(23))
    describe(f'id = "event"\nfeatures = ["d23", "b"]\ndefine.d0 = "a"\n{chain}')
    assert check("analysis.toml").features == ["d23", "b"]
    np.testing.assert_allclose(sigsift.read("analysis.toml").d23[:400], toy(400, 1)["a"], rtol=1e-6)
