"""Data against simulation, the sideband, labels, and the importance of whole objects."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from toy_analysis import SYSTEMATICS, collisions, train, write_analysis

from sigsift.report import page
from sigsift.runs import contents

TABLES = f"""
sideband = 0.1
regions.control = "iso >= 1"
{SYSTEMATICS}
[fit]
bins = 4
[plots]
experiment = "ATLAS Internal"
luminosity = '140 fb$^{{-1}}$'
titles = {{ m = "Mass [GeV]" }}
log = ["m"]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots")
    return train(write_analysis(folder / "in", TABLES), folder / "run")


def agreements(run):
    return contents.assessment(run.folder).agreements


def test_a_regions_inputs_are_its_events(run):
    spectrum = agreements(run)["control"].inputs[run.features.index("m")]
    top = pd.read_parquet(run.path.parent / "in/top.parquet").query("iso >= 1")
    edges = [-np.inf, *spectrum.edges[1:-1], np.inf]
    data = collisions().query("iso >= 1").m.astype("f4")
    np.testing.assert_array_equal(spectrum.data, np.histogram(data, edges)[0])
    expected = np.histogram(top.m.astype("f4"), edges, weights=top.w)[0]
    np.testing.assert_allclose(spectrum.sums[list(run.metrics.samples).index("top")], expected)
    assert (spectrum.variance >= (0.2 * expected) ** 2).all()  # the systematic "top"


def test_a_sideband_shows_the_lowest_scores_and_no_others(run, tmp_path):
    found, signal, data = (
        agreements(run)["signal region"],
        run.scores.query("label == 1"),
        collisions(),
    )
    assert 0.05 < signal.weight[signal.score < found.below].sum() / signal.weight.sum() <= 0.1
    scores = run.predict(data).score
    assert found.score.data.sum() == found.inputs[0].data.sum() == (scores < found.below).sum() > 0

    fewer = data[~(scores >= found.below).to_numpy()]
    other = train(write_analysis(tmp_path / "in", TABLES, fewer), tmp_path / "run")
    assert other.metrics.as_dict() == run.metrics.as_dict()
    for table in run.path.glob("tables/*"):
        assert table.read_bytes() == (other.path / "tables" / table.name).read_bytes()


def test_every_figure_bears_the_labels(run):
    with mock.patch.object(page, "render", wraps=page.render) as render:
        run.report()
    names = {path.stem for path in run.path.glob("figures/*.png")}
    assert {"prefit-2", "postfit-2", "ranking", "systematic-1", "sideband-inputs-1"} < names
    figures = [call.args[0] for call in render.call_args_list]
    assert len(figures) == len({path.read_bytes() for path in run.path.glob("figures/*.png")})
    for figure in figures:
        texts = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "ATLAS" in texts and "140 fb$^{-1}$" in texts
    masses = [own for figure in figures for own in figure.axes if own.get_xlabel() == "Mass [GeV]"]
    assert "log" in {own.get_yscale() for own in masses}


def test_an_object_is_shuffled_whole(here, rng):
    labels = np.arange(2000) % 2
    columns = {"pt": rng.exponential(30 + 40 * labels), "phi": rng.uniform(-3, 3, 2000)}
    frame = pd.DataFrame(columns | {"noise": rng.random(2000), "label": labels})
    objects = {"met": {"pt": "pt", "phi": "phi"}}
    found = train(frame, "run", label="label", objects=objects).metrics.importance
    assert [(name, own["features"]) for name, own in found.items()] == [
        ("met", ["pt", "phi"]),
        ("noise", ["noise"]),
    ]
    assert found["met"]["rise"] > 5 * found["met"]["error"]
