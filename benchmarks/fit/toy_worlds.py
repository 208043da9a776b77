"""Toy worlds with a known truth, for `false_discoveries.py` and for the tests.

Each event has one variable x, and every process is a mixture of normal distributions in x. A
world simulates its samples afresh for each seed, and knows the true yield of any bin.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import sigsift
from sigsift.analysis.fit import Fit
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.expressions.scores import stored_parts
from sigsift.histograms.channels import Channels
from sigsift.histograms.modelling import Modelling
from sigsift.runs.tables import load_tables
from sigsift.scoring.discriminants import Chain, SignalProbability
from sigsift.scoring.tables import COLLISIONS, SIMULATION, Reading, ScoreTable, Scoring
from sigsift.tasks.workers import started
from sigsift.workflow.fit_inputs import open_analysis

CONTROL = "control"
FOLDS = 5
PLAIN = Chain((SignalProbability(),))
TRUE_FACTOR = 1.5  # on a floating background


@dataclass(frozen=True)
class Sample:
    """`parts` has the share, mean and width of each normal distribution in the mixture."""

    events: int
    total: float
    parts: tuple[tuple[float, float, float], ...] = ((1.0, 0.0, 1.0),)
    draw_weights: Callable[[np.random.Generator, int], np.ndarray] | None = None  # of mean 1

    def draw(self, rng):
        shares, means, widths = np.array(self.parts).T
        part = rng.choice(len(shares), self.events, p=shares)
        weights = self.draw_weights(rng, self.events) if self.draw_weights else np.ones(self.events)
        return rng.normal(means[part], widths[part]), weights * self.total / self.events

    def yields(self, edges):
        below = (share * special.ndtr((edges - mean) / width) for share, mean, width in self.parts)
        return self.total * np.diff(sum(below)).clip(0)


@dataclass(frozen=True)
class Systematic:
    """`parts_at(α)` is the first background's true shape. Its variation is simulated at α = 1.

    That is another sample of so many `events`, or else the nominal events after a `move`.
    """

    parts_at: Callable[[float], tuple]
    events: int = 0
    move: Callable[[np.random.Generator, np.ndarray], np.ndarray] | None = None


@dataclass(frozen=True)
class World:
    """A floating first background has a control region with four times its yield."""

    backgrounds: dict[str, Sample]
    signal: Sample
    systematics: dict[str, Systematic] = field(default_factory=dict)
    categories: int = 1
    is_floating: bool = False

    def simulate(self, seed):
        """Return the channels of a fresh simulation, and what gives any bins' true yields."""
        rng, samples = np.random.default_rng(seed), self.backgrounds | {"signal": self.signal}
        first = next(iter(samples))
        fit = Fit(categories={f"c{k}": f"category == {k}" for k in range(self.categories)})
        fit = fit if self.categories > 1 else Fit()

        def drawn(sample, first_id=0):
            x, weights = sample.draw(rng)
            ids, categories = (
                first_id + np.arange(len(x)),
                rng.integers(self.categories, size=len(x)),
            )
            return pd.DataFrame({"x": x, "weight": weights, "id": ids, "category": categories})

        nominal = {name: drawn(sample) for name, sample in samples.items()}
        events = {Reading(): nominal}
        for name, systematic in self.systematics.items():
            if systematic.move:
                varied = nominal[first].assign(x=systematic.move(rng, nominal[first].x))
            else:
                other = replace(
                    samples[first], events=systematic.events, parts=systematic.parts_at(1)
                )
                varied = drawn(other, first_id=10**7)
            events[Reading(SIMULATION, SIGNAL_REGION, (name, "up"), (first,))] = {first: varied}
        if self.is_floating:
            control = replace(samples[first], total=4 * samples[first].total)
            count = rng.poisson(TRUE_FACTOR * control.total)
            events[Reading(region=CONTROL)] = {first: drawn(control)}
            events[Reading(COLLISIONS, CONTROL)] = {
                first: drawn(replace(control, events=count, total=count))
            }

        names = tuple(samples)
        tables = {
            reading: _table(reading, frames, names, fit) for reading, frames in events.items()
        }
        scoring = Scoring(list(tables), names, np.array(names) == "signal", True, [])
        floating = {first: 1.0} if self.is_floating else {}
        modelling = Modelling(fit, {name: name for name in names}, {"signal": ["signal"]}, floating)
        return Channels(modelling, "signal", scoring, tables, PLAIN), self.true_yields

    def true_yields(self, channel, edges, alphas):
        """Return the background and the signal between these edges of the score."""
        edges, (first, *others) = 2 * special.logit(edges), self.backgrounds.values()
        nominal = background = first.yields(edges)
        for systematic, alpha in zip(self.systematics.values(), alphas, strict=True):
            varied = replace(first, parts=systematic.parts_at(alpha)).yields(edges)
            background = background * varied / nominal
        background = background * (TRUE_FACTOR if self.is_floating else 1)
        if channel == CONTROL:
            return 4 * background, 0 * background
        background = background + sum(other.yields(edges) for other in others)
        return background / self.categories, self.signal.yields(edges) / self.categories


def _table(reading, frames, names, fit):
    events = pd.concat([frame.assign(sample=names.index(name)) for name, frame in frames.items()])
    scores, count = special.expit(events.x.to_numpy() / 2).astype(np.float32), len(events)
    samples, ids = events["sample"].to_numpy(), events.id.to_numpy()
    return ScoreTable(
        reading=reading,
        ids=ids,
        samples=samples,
        labels=samples == names.index("signal"),
        weights=events.weight.to_numpy(),
        groups=None,
        folds=ids[None] % FOLDS,
        outputs=np.column_stack([1 - scores, scores]),
        is_first=np.ones(count, bool),
        fit_categories={
            text: events.eval(text).to_numpy(np.float32) for text in stored_parts(fit).categories
        },
    )


class TrainedWorld:
    """Boosted trees learn two variables from files. The truth is their scores of a huge sample."""

    systematics = {}  # noqa: RUF012
    samples = {"signal": (5000, 30.0, 1.5), "background": (20_000, 3000.0, 0.0)}  # noqa: RUF012

    def simulate(self, seed):
        rng, frames = np.random.default_rng(seed), []
        for label, (count, total, mean) in enumerate(reversed(self.samples.values())):
            frame = pd.DataFrame(rng.normal(mean, 1, (count, 2)), columns=["a", "b"])
            frames.append(frame.assign(weight=total / count, label=label))
        events = pd.concat(frames, ignore_index=True).rename_axis("event").reset_index()
        with tempfile.TemporaryDirectory() as scratch, mock.patch("sigsift.report.page.write_page"):
            run = sigsift.train(
                events, Path(scratch, "run"), label="label", weight="weight", id="event",
                model="xgboost", folds=2, resamples=100, jobs=1, progress=False,
            )  # fmt: skip
            stored, manifest = load_tables(run.folder), run.folder.manifest()
            channels = Channels(manifest.modelling, "signal", stored.scoring, dict(stored), PLAIN)
            # The background's tail is reached by reweighting events that are drawn like the signal.
            fresh = rng.normal(np.repeat([0.0, 1.5], 100_000)[:, None], 1, (200_000, 2))
            frame = pd.DataFrame(fresh, columns=["a", "b"]).assign(
                event=10**6 + np.arange(len(fresh))
            )
            scores = run.predict(frame, jobs=1).score.to_numpy()
        signal_share = special.expit(1.5 * fresh.sum(axis=1) - 1.5**2)

        def true_yields(channel, edges, alphas):
            shares = {"background": 1 - signal_share, "signal": signal_share}
            return [
                np.histogram(scores, edges, weights=share)[0] * self.samples[name][1] / share.sum()
                for name, share in shares.items()
            ]

        return channels, true_yields


class FileWorld:
    """A world whose analysis is read from files, as `sigsift fit` reads it."""

    systematics = {}  # noqa: RUF012
    signal = Sample(5000, 30, ((1.0, 2.1, 1.0),))
    analysis = ""

    def frames(self, rng):
        """Return the events of each file."""
        raise NotImplementedError

    def simulate(self, seed):
        with tempfile.TemporaryDirectory() as name, started(1, None) as workers:
            folder = Path(name)
            for stem, frame in self.frames(np.random.default_rng(seed)).items():
                frame.to_parquet(folder / f"{stem}.parquet", index=False)
            (path := folder / "analysis.toml").write_text(self.analysis)
            channels = open_analysis(path, False, [], folder, workers).binned["signal"].channels
            return replace(channels, tables=dict(channels.tables)), self.true_yields


def _frame(rng, sample, **columns):
    x, weights = sample.draw(rng)
    return pd.DataFrame({"x": x, "w": weights, **columns})


def _open_ended(edges):
    return np.array([-np.inf, *edges[1:-1], np.inf])


@dataclass(frozen=True)
class FromDataWorld(FileWorld):
    """Fakes come from the data that fail a condition, less the prompt events among those."""

    factor: float
    fakes = Sample(0, 2000)
    prompt = Sample(10_000, 1000, ((1.0, 0.3, 1.0),))

    @property
    def analysis(self):
        return f"""
        weight = "w"
        select = "isolated"
        define.isolated = "iso == 0"
        fit.variable = "x"
        [samples]
        signal = {{ role = "signal", files = "signal.parquet" }}
        prompt = {{ role = "background", files = "prompt.parquet" }}
        data = {{ role = "data", files = "data.parquet" }}
        fakes.role = "background"
        fakes.from_data = {{ invert = "isolated", factor = "{self.factor}", subtract = "prompt" }}
        """

    def frames(self, rng):
        failing_prompt = replace(
            self.prompt, events=2000, total=0.3 * self.prompt.total / self.factor
        )
        failing_fakes = replace(self.fakes, total=self.fakes.total / self.factor)
        failing = [replace(s, events=rng.poisson(s.total)) for s in (failing_prompt, failing_fakes)]
        return {
            "signal": _frame(rng, self.signal, iso=0),
            "prompt": pd.concat(
                [_frame(rng, self.prompt, iso=0), _frame(rng, failing_prompt, iso=1)]
            ),
            "data": pd.concat([_frame(rng, sample, iso=1) for sample in failing]).drop(columns="w"),
        }

    def true_yields(self, channel, edges, alphas):
        edges = _open_ended(edges)
        return self.fakes.yields(edges) + self.prompt.yields(edges), self.signal.yields(edges)


class BumpHunt(FileWorld):
    """A failing category gives the shape. The true one has a bump that the simulation lacks."""

    signal = Sample(5000, 40, ((1.0, 1.2, 0.2),))
    simulated = Sample(60_000, 15_000)
    true = Sample(0, 18_000, ((0.97, -0.1, 1.1), (0.03, 1.2, 0.2)))
    passing = {"background": 0.1, "signal": 0.7}  # noqa: RUF012
    analysis = """
    weight = "w"
    fit.variable = "x"
    fit.categories = { passing = "tag == 1", failing = "tag == 0" }
    [samples]
    signal = { role = "signal", files = "signal.parquet" }
    background = { role = "background", files = "background.parquet", floating = "bins" }
    """

    def frames(self, rng):
        samples = {"signal": self.signal, "background": self.simulated}
        return {
            name: _frame(rng, sample, tag=rng.binomial(1, self.passing[name], sample.events))
            for name, sample in samples.items()
        }

    def true_yields(self, channel, edges, alphas):
        shares = np.array(list(self.passing.values()))
        shares = shares if channel == "passing" else 1 - shares
        return [
            s * own.yields(_open_ended(edges))
            for s, own in zip(shares, (self.true, self.signal), strict=True)
        ]


def _signal(total, mean=2.1):
    return Sample(5000, total, ((1.0, mean, 1.0),))


def _heavy(events):
    return World({"light": Sample(20_000, 600), "heavy": Sample(events, 2400)}, _signal(30))


def _wider(step):
    return lambda alpha: ((1.0, 0.0, 1 + step * alpha),)


def _with_tail(alpha):
    """A bump under the signal, which no parabola follows. At α = 0 it holds 0.3% of the events."""
    share = 0.003 * 1.5**alpha
    return (1 - share, 0.0, 1.0), (share, 2.8, 0.4)


def _negative_weights(rng, count):
    return rng.choice([2.5, -2.5], count, p=[0.7, 0.3])


def _spread_weights(rng, count):
    return rng.lognormal(-0.5, 1, count)


def _mixed_weights(rng, count):
    """One sample holds two productions: 1.5% of its events carry half of its yield."""
    return np.where(rng.random(count) < 0.015, 0.5 / 0.015, 0.5 / 0.985)


_PLAIN, _LARGE = Sample(20_000, 3000), Sample(20_000, 10_000)
_GENERATOR = {"generator": Systematic(_wider(0.05), events=4000)}
_SMEARING = Systematic(
    lambda alpha: ((1.0, 0.0, np.sqrt(1 + 0.09 * alpha)),),
    move=lambda rng, x: x + rng.normal(0, 0.3, len(x)),
)
WORLDS = {
    "plenty of simulation": World({"background": Sample(200_000, 3000)}, _signal(30)),
    "20,000 events": World({"background": _PLAIN}, _signal(30)),
    "25 heavy events": _heavy(25),
    "300 heavy events": _heavy(300),
    "1,500 heavy events": _heavy(1500),
    "heavy events within a sample": World(
        {"mixed": replace(_PLAIN, draw_weights=_mixed_weights)}, _signal(30)
    ),
    "log-normal weights": World(
        {"spread": replace(_PLAIN, draw_weights=_spread_weights)}, _signal(30)
    ),
    "30% negative weights": World(
        {"signed": replace(_PLAIN, draw_weights=_negative_weights)}, _signal(30)
    ),
    "a subtraction": World(
        {"fakes": Sample(20_000, 4500), "prompt": Sample(5000, -1500)}, _signal(30)
    ),
    "a small second generator": World({"background": _LARGE}, _signal(100), _GENERATOR),
    "a generator with a bump": World(
        {"background": replace(_LARGE, parts=_with_tail(0))},
        _signal(100),
        {"generator": Systematic(_with_tail, events=10_000)},
    ),
    "six second generators": World(
        {"background": _LARGE},
        _signal(100),
        {f"generator_{k}": Systematic(_wider(0.02), events=10_000) for k in range(6)},
    ),
    "a smearing": World({"background": _LARGE}, _signal(100), {"smearing": _SMEARING}),
    "4 categories, a smearing": World(
        {"background": _LARGE}, _signal(100), {"smearing": _SMEARING}, 4
    ),
    "16 categories": World({"background": _LARGE}, _signal(100), categories=16),
    "16 categories, a smearing": World(
        {"background": _LARGE}, _signal(100), {"smearing": _SMEARING}, 16
    ),
    "a floating background": World({"background": _PLAIN}, _signal(30), is_floating=True),
    "under one expected event": World({"background": Sample(20_000, 0.8)}, _signal(3)),
    "a trained classifier": TrainedWorld(),
    "from data, a factor of 0.2": FromDataWorld(0.2),
    "from data, a factor of 2": FromDataWorld(2.0),
    "a bump hunt": BumpHunt(),
}
