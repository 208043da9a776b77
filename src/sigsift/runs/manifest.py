"""`run.json`: what a run was made from."""

import platform
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from sigsift.analysis.paths import location, split_suffix, stands_for
from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.schema import Analysis
from sigsift.analysis.section import Section
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import placed_in, within
from sigsift.assessment.metrics import FigureOfMerit
from sigsift.assessment.single_cut import Criteria
from sigsift.folds import Split
from sigsift.histograms.modelling import Modelling
from sigsift.learning.classes import BINARY, Classes
from sigsift.reading.blinding import BlindFile, BlindRegion, friend_tree
from sigsift.reading.dataset import Dataset
from sigsift.scoring.outputs import OutputLayout
from sigsift.secrets_in_urls import without_secrets
from sigsift.stats.significance import CHALLENGE_REGULARISER, Significance
from sigsift.storage.remote import is_url
from sigsift.tables.identity import is_sampled

FORMAT_VERSION = 3
_LIBRARIES = ("sigsift", "numpy", "scikit-learn", "jax", "numba", "xgboost", "xgboost-cpu")


class Identity(Section):
    """With the analysis, what a resumed training is compared by."""

    settings: Settings
    events: str  # the digest of the selected simulation
    validated: bool = False
    most_loaded: int | None = None  # in a stream; it decides the scores
    folds_by_event: bool = True  # format 1 dealt out rows
    classes: Classes = BINARY


class Stated(Section):
    """An analysis.toml as it stood, before options and defaults, to tell later edits by."""

    path: str
    checksum: str
    analysis: Analysis
    settings: Settings
    keys: list[str]  # those of either that the file itself gives


class Selection(Section):
    """An analysis's `select`, and each sample's own."""

    select: str | None
    samples: dict[str, str | None]
    vocabulary: Vocabulary  # behind them

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        """Return the selection that `analysis` has."""
        samples = {name: sample.select for name, sample in analysis.samples.items()}
        vocabulary = analysis.behind(*analysis.selects)
        return cls(select=analysis.select, samples=samples, vocabulary=vocabulary)

    def applied_to(self, analysis: Analysis) -> Analysis:
        """Return the analysis with this selection. A sample that came later keeps its own."""
        samples = {
            name: sample.changed(select=self.samples.get(name, sample.select))
            for name, sample in analysis.samples.items()
        }
        if (
            Selection.of(as_trained := analysis.changed(select=self.select, samples=samples))
            == self
        ):
            return as_trained
        return as_trained.overridden_by(self.vocabulary)


class Lineage(Section):
    """Of a run that `assess` wrote. Runs go by their paths as they were typed."""

    parent: str
    members_of: str  # the run that trained them
    members_checksum: str
    yields_hold_for: Selection  # stated `yields` fix the class factors under this selection
    blind: list[BlindRegion]  # of every ancestor
    approved_model: dict[str, Any] | None = None  # as it was when the data were first unblinded
    changed_since_blind: list[str] = []  # how an unblinded run's model differs from that
    approved_edges: dict[str, list[float]] = {}  # that an unblinded run without a fit exports


class Manifest(Section):
    """Paths are relative to `working_folder`, which is relative to the run."""

    format_version: int = FORMAT_VERSION
    working_folder: str | None = None
    identity: Identity
    analysis: Analysis  # complete, with each cross-section folded into its sample's scale
    regulariser: float
    yields: dict[str, float]
    factors: tuple[float, float] | None = None  # on background and signal; unknown in format 1
    inputs: dict[str, str]  # each file's checksum
    columns: dict[str, str] = {}  # by table, a digest of what was read, if its checksum is sampled
    from_data: list[str] = []  # the backgrounds that are drawn from collision data
    validation: str | list[str] | None = None
    stated: Stated | None = None
    lineage: Lineage | None = None
    versions: dict[str, str]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        identity: Identity,
        stated: Stated | None,
        lineage: Lineage | None = None,
    ) -> Self:
        """Return the manifest of a run on this dataset."""
        source, (background, signal) = dataset.source, dataset.factors.tolist()
        return cls(
            identity=identity,
            analysis=source.analysis,
            regulariser=CHALLENGE_REGULARISER if source.is_higgsml else 0.0,
            yields=dataset.events.yields,
            factors=(background, signal),
            inputs=dataset.files.checksums,
            columns=dataset.column_digests,
            from_data=source.from_data,
            validation=dataset.validation,
            stated=stated,
            lineage=lineage,
            versions=versions(),
        )

    @property
    def settings(self) -> Settings:
        """With every default filled in."""
        return self.identity.settings

    @property
    def unscaled(self) -> Analysis:
        """The analysis with its cross-sections as they were stated, where the run knows them."""
        stated = self.stated.analysis.samples if self.stated else {}
        samples = {
            name: sample.scaled_like(stated.get(name, sample))
            for name, sample in self.analysis.samples.items()
        }
        return self.analysis.changed(samples=samples)

    @property
    def layout(self) -> OutputLayout:
        """Which of the bag's columns holds which output."""
        classes, scan = self.identity.classes, tuple(self.analysis.hypotheses)
        return OutputLayout(classes.names, scan, len(classes.slopes_of_signal))

    @property
    def split(self) -> Split:
        """How the training events fell into folds."""
        return split_of(self.settings)

    @property
    def significance(self) -> Significance:
        """The formula that the run is judged by."""
        return Significance(self.regulariser, self.settings.background_uncertainty)

    @property
    def modelling(self) -> Modelling:
        """The settings of the run's fit or, if it has none, of an exported workspace."""
        return Modelling.of(self.analysis, self.settings.background_uncertainty)

    @property
    def criteria(self) -> Criteria:
        """All that the assess stage takes from the settings."""
        settings, is_higgsml = self.settings, self.regulariser > 0
        fixed_totals = is_higgsml or bool(self.analysis.yields) or self.identity.validated
        merit = FigureOfMerit(self.significance, settings.resamples, fixed_totals)
        cut = settings.cut if self.analysis.is_weighted else None
        fit = self.modelling if self.analysis.fit else None
        analysis = self.unscaled
        sculpted = tuple(dict.fromkeys(filter(None, [analysis.sculpt, analysis.decorrelate])))
        return Criteria(
            merit, cut, settings.seed, fit, analysis.hypotheses, analysis.decorrelate, sculpted,
            tuple(settings.robust_to), self.identity.classes.scores_apart, analysis.samples, settings.inject,
        )  # fmt: skip

    @property
    def blind(self) -> list[BlindRegion]:
        """The collision data that this run or an ancestor kept blind."""
        earlier = self.lineage.blind if self.lineage else []
        if self.settings.unblind or not self.analysis.data_samples:
            return earlier
        files = [
            BlindFile(
                checksum=digest,
                name=location(path).name,
                tree=tree,
                select=sample.select,
                friend_trees=list(map(friend_tree, sample.friends or self.analysis.friends)),
            )
            for sample in self.analysis.data_samples.values()
            for pattern, tree in map(split_suffix, sample.files)
            for path, digest in self.inputs.items()
            if stands_for(pattern, path)
        ]
        whole = not any(map(is_sampled, self.inputs.values()))
        select = self.analysis.select
        words = self.analysis.behind(select, *(file.select for file in files))
        inputs = sorted(self.inputs.values()) if any(file.friend_trees for file in files) else []
        region = BlindRegion(
            select=select, files=files, vocabulary=words, hashed_whole=whole, inputs=inputs
        )
        return earlier if region in earlier else [*earlier, region]

    def has_events(self, digest: str, checksums: Iterable[str]) -> bool:
        """Tell whether the events with this digest, from files with these checksums, are the run's.

        Format 1 didn't record its normalisation, so its digest can't always be repeated. But it
        took the checksum of every byte, and the same files give the same events.
        """
        if digest == self.identity.events:
            return True
        recorded = set(self.inputs.values())
        return self.format_version == 1 and bool(recorded) and recorded == set(checksums)

    def placed_in(self, folder: Path) -> Self:
        """Return a copy with its relative paths taken from `folder`."""
        validation, stated = self.validation, self.stated
        if isinstance(validation, str):
            validation = within(folder, validation)
        elif validation:
            validation = [within(folder, spec) for spec in validation]
        return self.changed(
            analysis=placed_in(folder, self.analysis),
            inputs={n if is_url(n) else str(folder / n): item for n, item in self.inputs.items()},
            columns={
                n if is_url(n) else str(folder / n): column for n, column in self.columns.items()
            },
            validation=validation,
            stated=stated and stated.changed(path=str(folder / stated.path)),
        )


def split_of(settings: Settings) -> Split:
    """Return the split of settings whose defaults are filled in."""
    assert settings.split and settings.folds and settings.repeats
    return Split(settings.split, settings.folds, settings.repeats, settings.seed)


def versions() -> dict[str, str]:
    """Return the versions of Python, and of the libraries that decide a result."""
    found = {name: d.version for name in _LIBRARIES for d in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}


def differences(old: object, new: object, name: str = "") -> Iterator[str]:
    """Yield each change between two nested settings, by its key as TOML would have it."""
    old, new = without_secrets(old), without_secrets(new)
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        changes = list(_changed_items(old, new)) or [f"was {_shown(old)} and is now {_shown(new)}"]
        yield from (f"{name} {change}" for change in changes)


def _changed_items(old: object, new: object) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list):
        yield from (f"gains {item!r}" for item in new if item not in old)
        yield from (f"loses {item!r}" for item in old if item not in new)


def _shown(value: object) -> str:
    if isinstance(value, Mapping):  # a whole table, which the other side lacks
        return "set"
    return "unset" if value is None else repr(value)
