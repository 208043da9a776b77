import json

import numpy as np
import pytest

import sigsift
from sigsift.cli.main import main
from sigsift.stats.comparison import ams_difference, paired_differences
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance


def scored(rng, noises, count=2000):
    """The same events, scored through more or less noise."""
    y = np.arange(count) % 2
    x, weights = rng.normal(size=count) + 2 * y - 1, rng.uniform(0.5, 2, count) * (10 - 9 * y)
    margins = [2 * (x + noise * rng.normal(size=count)) for noise in noises]
    return [Scored.of(y, 1 / (1 + np.exp(-margin)), weights) for margin in margins]


def test_verdicts_follow_the_direction_of_each_measure(rng):
    events = scored(rng, [0.6, 0, 2])
    better, worse, same = paired_differences([*events, events[0]], 200)
    for gaps, verdict in ((better, "better"), (worse, "worse"), (same, "noise")):
        assert [gap.verdict for gap in gaps.values()] == [verdict] * 2
    assert better["auc"].value == events[1].auc() - events[0].auc()
    assert same["auc"].interval == (0, 0)


def test_the_interval_matches_the_spread_between_fresh_samples(rng):
    def measured(a, b):
        cuts = a.scores > 0.7, b.scores > 0.7
        ams = ams_difference(a, *cuts, Significance(0), 100)
        return paired_differences([a, b], 100)[0] | {"ams": ams}

    rows = [measured(*scored(rng, [0.3, 0.3], 600)) for _ in range(60)]
    for key in ("auc", "log_loss", "ams"):
        width = np.mean([np.ptp(row[key].interval) for row in rows])
        assert width == pytest.approx(3.92 * np.std([row[key].value for row in rows]), rel=0.3)
        assert sum(row[key].verdict == "noise" for row in rows) >= 50


def test_one_signal_event_decides_nothing():
    a, b = (Scored.of([1, 0, 0, 0], s) for s in ([0.9, 0.1, 0.2, 0.3], [0.1, 0.9, 0.8, 0.7]))
    gap = paired_differences([a, b], 100)[0]["auc"]
    assert gap.verdict == "noise" and np.isnan(gap.interval).all()
    assert "nan" not in gap.shown(2)


@pytest.fixture(scope="module")
def runs(toy_frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    toy_frame.to_csv(path := folder / "events.csv", index=False)
    for name, part, trees in (
        ("stump", "private", 1),
        ("good", "private", 30),
        ("odd", "training", 5),
    ):
        sigsift.train(
            f"{path}:{part}", folder / name, model="xgboost", folds=2, jobs=1, progress=False,
            parameters={"n_estimators": trees, "max_depth": min(trees, 3)}, resamples=100,
        )  # fmt: skip
    return folder


@pytest.fixture
def compare(runs, monkeypatch, capsys):
    monkeypatch.chdir(runs)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(["compare", *line.split(), "--resamples", "100"])
        return stop.value.code, *capsys.readouterr()

    return call


def test_the_figures_are_those_that_the_runs_quote(compare):
    code, out, _ = compare("stump good --json")
    found = json.loads(out)
    for row in found["runs"]:
        metrics = sigsift.load(row.pop("run")).metrics
        assert row == pytest.approx(
            {key: getattr(metrics, key) for key in ("auc", "log_loss", "ams")}
        )
    assert (code, found["differences"][0]["auc"]["verdict"]) == (0, "better")


def test_noise_is_called_noise(compare):
    assert "+0.0000 [+0.0000, +0.0000] noise" in compare("good good")[1]


def test_runs_on_different_events_are_refused_unless_given_the_same(compare):
    code, _, error = compare("good odd")
    assert code == 2 and "different events" in error and "--data" in error
    assert compare("good odd --data events.csv:public")[0] == 0
    assert compare("good")[0] == 2
