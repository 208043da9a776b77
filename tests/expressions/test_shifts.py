"""A shift that reads an undefined value leaves its column nominal, unless it has a guard."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stores import read_region

from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Variation
from sigsift.reading.opening import open_source

NAN = np.nan


def read(shifts, features, missing=-999.0, select=None):
    blank = NAN if missing is None else missing
    columns = {
        "met": np.float32([10, 20, 30, blank]),
        "lead": np.float32([50, blank, NAN, 70]),
        "jets": [[40.0, 30.0], [60.0, 10.0], [], [80.0, blank]],
        "muons": [[5.0], [], [], [7.0]],
        "label": [0, 1, 0, 1],
    }
    analysis = Analysis(label="label", features=features, missing=missing, select=select)
    variation = Variation(columns=shifts) if shifts else None
    return read_region(open_source(columns, analysis), variation)


@pytest.mark.parametrize("missing", [-999.0, -99.9, None])
@pytest.mark.parametrize("select", ["met > 5", "jets[0] > 5", "lead < 0 || met < 0", "isnan(lead)"])
@pytest.mark.parametrize(
    "shifts",
    [
        {"met": "met + 0*lead"},
        {"met": "met + 0*sum(jets) + 0*muons[0]"},
        {"met": "nan"},
        {"jets": "jets * (1 + 0*muons[0])"},
        {"jets": "jets + 0*lead", "lead": "lead + 0*met"},
        {"lead": "where(lead == {0}, {0}, lead)"},
    ],
)
def test_an_identity_that_reads_undefined_values_moves_nothing(shifts, select, missing):
    shifts = {name: text.format(missing or -999) for name, text in shifts.items()}
    features = ["met", "lead", "jets[0]", "jets[1]"]
    nominal, varied = (read(one, features, missing, select) for one in (None, shifts))
    assert_array_equal(varied.rows, nominal.rows)
    assert_array_equal(varied.features, nominal.features)


@pytest.mark.parametrize("missing", [-999.0, None])
def test_only_defined_results_move(missing):
    shifts = {"met": "met + 0.1*lead", "jets": "jets + muons[0]"}
    events = read(shifts, ["met", "jets[0]", "jets[1]"], missing)
    assert_allclose(events.features.T, [[15, 20, 30, NAN], [45, 60, NAN, 87], [35, 10, NAN, NAN]])


@pytest.mark.parametrize(
    "text",
    [
        "where(lead == -999, 2*met, met + lead)",
        "where(-999.0 == lead, 2*met, met + lead)",
        "where(lead != -999, met + lead, 2*met)",
        "where(lead <= -999, 2*met, met + lead)",
        "where(lead < -900, 2*met, met + lead)",
        "where(lead > -900, met + lead, 2*met)",
        "where(isnan(lead), 2*met, met + lead)",
        "met * where(lead == -999, 2, 6)",
        "met * where(abs(lead) < 60, 6, 2)",
    ],
)
def test_a_guard_takes_the_branch_that_it_names(text):
    assert_allclose(read({"met": text}, ["met"]).features[:, 0], [60, 40, 60, NAN])


def test_a_guard_works_in_lists_and_leaves_features_alone():
    shifts = {"jets": "where(jets == -999, 1, 2*jets)"}
    events = read(shifts, ["jets[1]", "lead == -999"])
    assert_allclose(events.features.T, [[60, 20, NAN, 1], [0, 0, 0, 0]])


def test_a_shift_makes_a_value_undefined_by_giving_the_missing_value():
    events = read({"met": "where(met < 15, -999, met)"}, ["met"])
    assert_allclose(events.features[:, 0], [NAN, 20, 30, NAN])


@pytest.mark.parametrize("missing", [-999.0, None])
def test_a_shift_may_change_the_length_of_a_list(missing):
    events = read({"jets": "jets[:1] + muons[0]"}, ["jets[0]", "len(jets)"], missing)
    assert_allclose(events.features.T, [[45, 60, NAN, 87], [1, 2, 0, 1]])


def test_a_shortened_list_keeps_its_undefined_items_as_stored():
    events = read({"jets": "jets[1:]"}, ["len(jets)"], select="jets[0] == -999")
    assert (events.rows.tolist(), events.features.tolist()) == ([3], [[1]])
