"""Columns that some files lack, infinite values, and a column that names the samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from test_collections import describe, files, toy_events, write  # noqa: F401
from toy_analysis import draw, train

import sigsift
from sigsift import InputError
from sigsift.workflow.checking import check


@pytest.mark.parametrize("form", ["alt", "Alt$"])
def test_a_trigger_that_some_files_lack_takes_its_default(form, files):  # noqa: F811
    write("signal.root", toy_events(0) | {"HLT": np.arange(600) % 3 == 0})
    path = describe(f'select = "MET_pt > 60 || {form}(HLT, 0)"')
    counts = sigsift.read(path)["sample"].value_counts()
    assert counts["signal"] == np.sum((toy_events(0)["MET_pt"] > 60) | (np.arange(600) % 3 == 0))
    assert counts["background"] == np.sum(toy_events(1)["MET_pt"] > 60)
    said = " ".join(check(describe(f'features = ["{form}(HLT, 0)"]')).warnings)
    assert "default for 'HLT' throughout background.root" in said
    with pytest.raises(InputError, match="background.root.* has no column 'HLT'"):
        check(describe('select = "HLT"'))


def test_predict_scores_an_infinite_value_as_undefined(files, caplog):  # noqa: F811
    run, events = train(describe(), "run"), toy_events(2)
    for name, value in (("infinite", np.inf), ("undefined", np.nan)):
        events["MET_pt"][3] = value
        write(f"{name}.root", events)
    assert_array_equal(run.predict("infinite.root").score, run.predict("undefined.root").score)
    assert caplog.text.count("'MET_pt' is infinite in 1 of the rows") == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_process_column_names_the_samples(suffix, here):
    names = ["ttH", "TTbar", "W+jets", "data", "diboson"]
    parts = [draw(300 + n, n == 0, n).assign(process=name, w=2.0) for n, name in enumerate(names)]
    getattr(pd.concat(parts), f"to_{suffix}")(f"all.{suffix}", index=False)
    roles = {"ttH": "signal", "ttbar": "background", "W+jets": "background", "data": "data"}
    tables = "".join(f'[samples."{name}"]\nrole = "{role}"\n' for name, role in roles.items())
    (path := Path("analysis.toml")).write_text(
        f'files = "all.{suffix}"\nlabel = "process"\nweight = "w"\n{tables}'
    )
    run = train(path, "run")
    assert run.features == ["x", "y", "m", "iso"]
    yields = {name: row["yield"] for name, row in run.metrics.samples.items()}
    assert yields == {"ttH": 600, "ttbar": 602, "W+jets": 604}
    assert "'process' is 'diboson', which no sample names" in " ".join(run.metrics.warnings)


def test_a_process_is_normalised_by_its_own_rows(here):
    names = ["ttH", "tt", "wjets"]
    parts = [draw(300 + n, n == 0, n).assign(process=name, w=n + 1) for n, name in enumerate(names)]
    pd.concat(parts).to_parquet("all.parquet", index=False)

    def analysis(total):
        (path := Path("analysis.toml")).write_text(f"""
            files = "all.parquet"
            label = "process"
            weight = "w"
            luminosity = 10
            samples.ttH = {{ role = "signal", cross_section = 3, sum_of_weights = "events" }}
            [samples.rest]
            role = "background"
            select = "process != 'ttH'"
            cross_section = 7
            sum_of_weights = {total}
        """)
        return path

    path = analysis("""{ events = true, select = "process != 'ttH'" }""")
    yields = sigsift.read(path).groupby("sample", observed=True)["weight"].sum()
    assert yields.to_dict() == pytest.approx({"ttH": 30, "rest": 70})
    assert "no sample names" not in " ".join(check(path).warnings)
    with pytest.raises(InputError, match="say which rows its sum of weights is over"):
        check(analysis('"events"'))


def test_a_column_that_divides_a_file_is_no_feature_and_data_are_scored_without_it(here):
    frame = pd.concat([draw(300, n, n).assign(isSignal=[0, 1, np.nan][n]) for n in range(3)])
    frame.to_parquet("mc.parquet", index=False)
    (path := Path("analysis.toml")).write_text(
        'files = "mc.parquet"\n[samples.s]\nrole = "signal"\nselect = "isSignal == 1"\n'
        '[samples.b]\nrole = "background"\nselect = "isSignal == 0"\n'
    )
    run = train(path, "run")
    assert run.features == ["x", "y", "m", "iso"] and run.metrics.events == 600
    assert run.predict(draw(50, 0, 9)).score.notna().all()
