"""Control regions, blinding and systematics."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_analysis import REGIONS, SYSTEMATICS, assess, collisions, draw, train, write_analysis

import sigsift
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.errors import InputError
from sigsift.report.stacks import Series, Stack, stack_figure
from sigsift.report.style import styled
from sigsift.runs import contents
from sigsift.stats.histograms import PLOT_EDGES, merged
from sigsift.storage.atomic import checksum
from sigsift.workflow.checking import check

SPLITS = ["event-id", "stratified"]


def regions_of(run):
    return contents.assessment(run.folder).regions


@pytest.fixture(scope="module", params=SPLITS)
def varied(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    analysis = write_analysis(folder, REGIONS + SYSTEMATICS)
    return train(analysis, folder / "run", split=request.param, repeats=2)


def all_that_is_written(data, split, drawn, caplog):
    """Every file, result and log line of the blind commands, but for the data file's checksum."""
    caplog.clear()
    analysis = write_analysis(Path("work"), REGIONS, data)
    said = [check(analysis).as_dict(), sigsift.read(analysis).to_csv()]
    run = train(analysis, "work/runs/first", drawn, split=split)
    # The second region holds events of the first run's signal region, and a variation moves others.
    analysis = write_analysis(Path("work"), REGIONS + SYSTEMATICS, data)
    tighter = assess(run, "work/runs/tighter", analysis, drawn, select="iso < 0.3")
    for own in (run, tighter, assess(tighter, "work/runs/cut", None, drawn, cut=0.6)):
        said += [repr(own), own.export("pyhf", own.path / "workspace.json")]
    mark = checksum(Path("work/data.parquet")).encode()
    written = (p for p in Path("work/runs").rglob("*") if p.is_file() and p.name != "complete.json")
    found = {path: path.read_bytes().replace(mark, b"") for path in written}
    shutil.rmtree("work")
    return found | {"log": caplog.messages, "said": said}


@pytest.mark.parametrize(
    ("split", "drawn"),
    [
        ("event-id", False),
        ("stratified", False),
        pytest.param("event-id", True, marks=pytest.mark.slow),
    ],
)
def test_nothing_depends_on_blind_collisions(split, drawn, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "sigsift")
    data = collisions()
    # Other events, another number of them, and at other rows of the file.
    changed = pd.concat([draw(700, 3.0, 12).assign(iso=0.5), data[~(data.iso < 1)]])
    first, second = (all_that_is_written(frame, split, drawn, caplog) for frame in (data, changed))
    assert first["log"]
    assert [key for key in {**first, **second} if first.get(key) != second.get(key)] == []


def test_control_regions_leave_the_signal_region_out(varied):
    data, regions = collisions(), regions_of(varied)
    assert regions[SIGNAL_REGION].data is None
    assert regions["loose"].data.sum() == (data.iso >= 1).sum()
    wanted = data.iso.isna() | ((data.m > 110) & (data.iso >= 1))
    assert regions["undefined"].data.sum() == wanted.sum()


def test_unblinding_shows_the_collisions(tmp_path):
    run = train(write_analysis(tmp_path), tmp_path / "run", drawn=True, unblind=True)
    count = (collisions().iso < 1).sum()
    page = (run.path / "report.html").read_text()
    assert f"The signal region, unblinded: {count:,} events observed" in page
    scores = run.predict(collisions().query("iso < 1")).score
    region = regions_of(run)[SIGNAL_REGION]
    assert np.array_equal(region.data, np.histogram(scores, region.edges)[0])


def test_a_file_cannot_unblind(tmp_path):
    with pytest.raises(InputError, match="give --unblind"):
        train(write_analysis(tmp_path, "[model]\nunblind = true"), tmp_path / "run")


def test_data_drawn_like_the_background_agree_with_it(varied):
    region = regions_of(varied)["loose"]
    data, b, variance = (
        merged(values, region.edges, PLOT_EDGES)
        for values in (
            region.data,
            region.sums[1:].sum(0),
            region.variances[1:].sum(0),
        )
    )
    filled = b > 10
    assert filled.sum() >= 4
    assert np.mean((data - b)[filled] ** 2 / (b + variance)[filled]) < 2.5


def test_the_ratio_is_data_over_background():
    a, b, signal = (Series("x", np.array(own), "red") for own in ([3.0, 1], [1.0, 1], [9.0, 9]))
    with styled():
        figure = stack_figure(
            Stack(np.array([0, 0.5, 1]), [a, b], [signal], data=np.array([2.0, 3]))
        )
    assert list(figure.axes[1].containers[0].lines[0].get_ydata()) == [0.5, 1.5]


def test_varied_weights_are_not_rescaled(varied):
    table, samples = varied.metrics.systematics, varied.metrics.samples
    top, zjets = (samples[name]["selected_yield"] for name in ("top", "zjets"))
    assert table["top"]["up"]["background"] == pytest.approx(1.2 * top + zjets)
    assert table["top"]["up"]["signal_change"] == 0
    row = table["generator"]["up"]
    assert [row["signal_change"], row["background_change"]] == pytest.approx([-0.1, -0.1])
    assert row["ams"] == pytest.approx(sigsift.ams(row["signal"], row["background"], 0))


def test_shifted_columns_keep_their_folds(varied):
    """With no id the fold is a hash of the features, which the tiniest shift would change."""
    region, table = regions_of(varied)[SIGNAL_REGION], varied.metrics.systematics
    scores = varied.scores.query("sample == 'top'")
    expected = np.histogram(scores.score, region.edges, weights=scores.weight)[0]
    assert region.sums[1] == pytest.approx(expected)
    # Only an event that lies exactly on a tree's split can move.
    assert np.abs(region.variations["tiny"]["up"] - region.sums).sum() < 3
    assert table["scale"]["up"]["background_change"] > 0.2
    assert table["scale"]["down"]["background_change"] < -0.2


@pytest.mark.parametrize("split", SPLITS)
def test_stated_yields_do_not_undo_a_variation(split, tmp_path):
    tables = 'yields = [20, 900]\n[systematics.iso]\nup = { columns = { iso = "iso * 2" } }'
    run = train(write_analysis(tmp_path, tables), tmp_path / "run", split=split)
    region = regions_of(run)[SIGNAL_REGION]
    assert region.sums.sum() == pytest.approx(920)
    assert region.variations["iso"]["up"].sum() == pytest.approx(460, rel=0.1)


def test_background_uncertainty_enters_the_cut_and_the_significance(tmp_path):
    analysis = write_analysis(tmp_path)
    plain, wary = (
        train(analysis, tmp_path / str(share), background_uncertainty=share).metrics
        for share in (0, 0.3)
    )
    s, b = wary.signal, wary.background
    assert wary.cut > plain.cut
    assert wary.ams == pytest.approx(sigsift.ams(s, b, 0, 0.3))
    assert wary.ams_with_simulation_statistics < wary.ams < wary.ams_statistical
    assert "statistical only" in wary.sentences()[0]
    assert "uncertainty of 30%" in wary.sentences()[1]
