"""What an analysis is: its files, samples, features, selection and weights."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field

from sigsift.analysis import limits
from sigsift.analysis.consistency import check_consistent
from sigsift.analysis.eras import Era, samples_by_era
from sigsift.analysis.fit import Fit, asked_for
from sigsift.analysis.from_data import with_backgrounds_from_data
from sigsift.analysis.hypotheses import (
    ONE_SIGNAL,
    Hypothesis,
    Point,
    hypotheses_of,
    parameters_of,
)
from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.plots import Plots
from sigsift.analysis.samples import CLASS_NAMES, Sample, WeightSum, samples_named, weight_sum
from sigsift.analysis.section import Positive, Section, Stage, Text, Texts, describe, one_or_more
from sigsift.analysis.systematics import Systematic
from sigsift.errors import InputError, check_choice

ENTRY = "Entry$"  # ROOT's name for a row's position in its file, which can stand as an id

Allowance = Literal[
    "absent_column",
    "candidates",
    "copies",
    "discrete_features",
    "signal_in_background",
    "training_events",
    "truth_in_select",
    "unphysical_particles",
    "varied_is_nominal",
]


class Analysis(Vocabulary):
    """Either `files` with a `label` column, or `samples`."""

    internal_keys = frozenset({"language"})

    files: Annotated[Texts, Stage.SELECT] = []
    """Names or globs of files that hold both classes, which `label` tells apart. Samples without
    files of their own divide these.
    """
    friends: Annotated[Texts, Stage.SELECT] = []
    """Further columns for each file's rows: other files or trees."""
    label: str | None = None
    """The column with the class."""
    signal: Text | None = None
    """The label's value for signal; all others are then background. By default it is 1, true, `s`
    or `signal`.
    """
    samples: Annotated[dict[str, Sample], Stage.SELECT] = {}
    """A table for each process, under its name."""
    features: Texts = []
    """The classifier's inputs, as expressions. A ROOT file needs this list, or declared particles.
    Other files default to every numeric column but the label, the id, those in the weight and
    those that tell the samples apart.
    """
    ignore: Texts = []
    """Columns to leave out of the default features."""
    select: Annotated[str | None, Stage.SELECT] = None
    """The events to use: the signal region."""
    weight: Annotated[Text | None, Stage.SELECT] = None
    """An expression for each simulated event's weight."""
    id: Texts = []
    """The column or columns that identify an event within its sample, or `Entry$`."""
    yields: Annotated[tuple[Positive, Positive] | None, Stage.SELECT] = None
    """`[S, B]`, the expected signal and background after `select`. By default they are the sums of
    the weights.
    """
    luminosity: Annotated[Positive | None, Stage.SELECT] = None
    """The integrated luminosity, in the inverse of the cross-sections' unit."""
    eras: Annotated[dict[str, Era], Stage.SELECT] = {}
    """The periods of data taking, each with its luminosity. `era` is then a column."""
    histograms: Annotated[dict[str, dict[str, Texts]], Stage.ASSESS] = {}
    """Channels that were filled elsewhere: for each sample, a ROOT histogram or a list to add up."""
    regions: Annotated[dict[str, str], Stage.SCORE] = {}
    """Control regions, each a selection. Events of the signal region are left out of them."""
    systematics: Annotated[dict[str, Systematic], Stage.SCORE] = {}
    """A table for each uncertainty, under its name."""
    sideband: Annotated[Annotated[Positive, Field(le=0.5)] | None, Stage.SCORE] = None
    """A share of the signal, at most 0.5. The report shows the signal region's collision data at
    the lowest scores, as far as they hold this share.
    """
    plots: Annotated[Plots, Stage.PRESENT] = Plots()
    """A table of labels, units and logarithmic axes."""
    sculpt: Annotated[str | None, Stage.SCORE] = None
    """An expression, such as a mass, whose shape the report compares before and after the cut."""
    decorrelate: str | None = Field(default=None, min_length=1)
    """An expression whose shape in the background must survive any cut on the score. It may stand
    in `[model]` instead.
    """
    fit: Annotated[Fit | None, BeforeValidator(asked_for), Stage.ASSESS] = None
    """A table, or `true`, that asks for a binned fit and a limit."""
    allow: Annotated[list[Allowance], BeforeValidator(one_or_more), Stage.PRESENT] = []
    """The codes of guards that are mistaken about these inputs. They then only warn."""

    @property
    def groups(self) -> dict[str, str]:
        """Each simulated sample's group, in the samples' order."""
        by_sample = {name: s.group or name for name, s in self.samples.items() if s.role != "data"}
        return by_sample if self.samples else dict(zip(CLASS_NAMES, CLASS_NAMES, strict=True))

    @property
    def stated_names(self) -> dict[str, str]:
        """For each sample, the name that the user gave it. An era's sample has the era behind that."""
        return {name: sample.stated_name(name) for name, sample in self.samples.items()}

    def luminosity_of(self, sample: Sample) -> float | None:
        """Return the luminosity of a sample's era, or else the analysis's."""
        return self.eras[sample.era].luminosity if sample.era in self.eras else self.luminosity

    @property
    def has_luminosity(self) -> bool:
        """Whether a sample could have a cross-section."""
        return bool(self.luminosity) or any(era.luminosity for era in self.eras.values())

    @property
    def classes_of_samples(self) -> dict[str, str]:
        """Each simulated sample's class, if groups are classes. A scan's signals are one class."""
        return {
            name: ONE_SIGNAL if self.samples and self.samples[name].parameters else group
            for name, group in self.groups.items()
        }

    @property
    def parameters(self) -> list[str]:
        """The names of the signals' parameters."""
        return parameters_of(self.samples)

    @property
    def hypotheses(self) -> dict[str, Hypothesis]:
        """Those of the signals' parameters."""
        return hypotheses_of(self.samples)

    @property
    def points(self) -> list[Point]:
        """The parameters' values under each hypothesis."""
        return [hypothesis.point for hypothesis in self.hypotheses.values()]

    @property
    def model_inputs(self) -> list[str]:
        """The expressions that decide a score."""
        return [*self.features, *filter(None, [self.decorrelate])]

    @property
    def nominal_texts(self) -> list[str]:
        """Every expression that is computed of the unvaried events."""
        texts = [
            *self.model_inputs,
            *self.selects,
            *self.regions.values(),
            self.weight,
            self.sculpt,
        ]
        texts += self.fit.texts if self.fit else []
        for sample in self.samples.values():
            texts += [sample.weight, sample.derived.factor if sample.derived else None]
        return [text for text in texts if text]

    @property
    def control_regions(self) -> dict[str, str]:
        """In the order in which they take an event: validation regions come last."""
        late = self.fit.validation if self.fit else []
        return dict(sorted(self.regions.items(), key=lambda pair: pair[0] in late))

    @property
    def id_columns(self) -> list[str]:
        """The part of the id that the files hold."""
        return [name for name in self.id if name != ENTRY]

    @property
    def is_weighted(self) -> bool:
        """Whether the events' weights, or the stated yields, say how many to expect."""
        has_weight = [s.weight or s.cross_section or s.scale != 1 for s in self.samples.values()]
        return bool(self.weight or self.yields or any(has_weight))

    @property
    def data_samples(self) -> dict[str, Sample]:
        """The samples of collision data."""
        return {name: sample for name, sample in self.samples.items() if sample.role == "data"}

    @property
    def selects(self) -> list[str | None]:
        """`select`, and each sample's own."""
        return [self.select, *(sample.select for sample in self.samples.values())]

    @property
    def has_candidates(self) -> bool:
        """Whether rows can share an id."""
        return bool(self.id) and ENTRY not in self.id

    @property
    def titles(self) -> dict[str, tuple[str | None, str | None]]:
        """The label and the unit of each definition, group and region that has any."""
        titles = {
            name: (definition.label, definition.unit) for name, definition in self.define.items()
        }
        for group in set(self.groups.values()) if self.samples else ():
            labels = {s.label for n, s in self.samples.items() if self.groups.get(n) == group}
            titles |= {group: (labels.pop(), None)} if len(labels) == 1 else {}
        titles |= {name: (title, None) for name, title in self.plots.titles.items()}
        for name, unit in self.plots.units.items():
            titles[name] = titles.get(name, (None, None))[0], unit
        return {name: title for name, title in sorted(titles.items()) if any(title)}

    def without_histograms(self) -> Self | None:
        """Return the part of the analysis that has events, or None if there is none."""
        samples = {name: sample for name, sample in self.samples.items() if sample.files}
        if not (samples or self.files):
            return None
        systematics = {}
        for name, systematic in self.systematics.items():
            named = [
                text for text in systematic.samples if not samples or samples_named(text, samples)
            ]
            side = systematic.up or systematic.down
            only_histograms = side and not side.varies_events
            if (named or not systematic.samples) and not only_histograms:
                systematics[name] = systematic.changed(samples=named)
        return self.changed(samples=samples, systematics=systematics, histograms={})

    def for_a_fit_alone(self, variables: list[str]) -> Self:
        """Return the analysis without all that only a classifier needs, and these features instead."""
        return self.changed(
            features=variables,
            ignore=[],
            decorrelate=None,
            sculpt=None,
            sideband=None,
            samples={name: sample.changed(train=True) for name, sample in self.samples.items()},
        )

    def allowing(self, codes: Sequence[str] | str) -> Self:
        """Return the analysis with further guards overruled."""
        for code in (codes := one_or_more(codes)):
            check_choice("An item of allow", code, get_args(Allowance))
        return self.changed(allow=list(dict.fromkeys([*self.allow, *codes])))

    def check_counts(self, source: str) -> None:
        """Refuse more samples, regions, systematics or categories than the limits allow."""
        categories = self.fit.categories if self.fit and self.fit.categories != "class" else {}
        for what, count, limit in (
            ("samples", len(self.samples), limits.MAX_SAMPLES),
            ("regions", len(self.regions), limits.MAX_REGIONS),
            ("systematics", len(self.systematics), limits.MAX_SYSTEMATICS),
            (
                "members of sets",
                sum(len(s.members) for s in self.systematics.values()),
                limits.MAX_SYSTEMATICS,
            ),
            ("histogram channels", len(self.histograms), limits.MAX_REGIONS),
            ("categories", len(categories), limits.MAX_CATEGORIES),
        ):
            if count > limit:
                raise InputError(
                    f"{source} has {count:,} {what}, past the limit of {limit:,}. Merge or "
                    "remove some."
                )

    def selects_otherwise(self, other: "Analysis") -> bool:
        """Tell whether `select` differs, or that of a sample which both analyses have."""
        shared = self.samples.keys() & other.samples.keys()
        pairs = [(self.select, other.select)]
        pairs += [(self.samples[name].select, other.samples[name].select) for name in shared]
        return any(self.cut(mine) != other.cut(theirs) for mine, theirs in pairs)

    def sparing(self, spared: Collection[str]) -> Self:
        """Return a copy in which a systematic that names no `samples` leaves these samples alone."""
        if not spared:
            return self
        others = [name for name in self.groups if name not in spared]
        systematics = {
            name: systematic.changed(samples=systematic.samples or others)
            for name, systematic in self.systematics.items()
        }
        return self.changed(systematics=systematics)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _samples_written_out(cls, values: Any) -> Any:
        """Give each sample its own files and one era, and a background from data its parts."""
        if not isinstance(values, dict):
            return values
        keys = {str(key).casefold(): value for key, value in values.items()}
        samples, eras = keys.get("samples"), keys.get("eras")
        if not (samples and isinstance(samples, dict)):
            return values
        replaced = ["samples"]
        if files := keys.get("files"):
            shared = {
                n: _sharing(n, sample, files, keys.get("label")) for n, sample in samples.items()
            }
            replaced += ["files", "label"] if shared != samples else []
            samples = shared
        samples = _by_era(samples, eras if isinstance(eras, dict) else {})
        others = {
            key: setting for key, setting in values.items() if str(key).casefold() not in replaced
        }
        return others | {"samples": with_backgrounds_from_data(samples, keys.get("weight"))}

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        check_consistent(self)
        return self


def _by_era(stated: dict[str, Any], eras: dict[str, Any]) -> dict[str, Sample]:
    """Validate each sample here, so that a message has the name that the user gave it."""
    samples: dict[str, Sample] = {}
    problems = []
    for name, values in stated.items():
        parts = samples_by_era(name, values, eras) if isinstance(values, dict) else {name: values}
        for part, keys in parts.items():
            if part in samples or (part != name and part in stated):
                raise ValueError(f"{name!r} needs the name {part!r} for an era, so rename a sample")
            try:
                samples[part] = Sample.model_validate(keys)
            except pydantic.ValidationError as error:
                problems.append(describe(error, keys, f"samples.{name}"))
    if problems:
        raise ValueError(" ".join(dict.fromkeys(problems)))
    return samples


def _sharing(name: str, sample: Any, files: Any, label: Any) -> Any:
    """Samples without files divide the analysis's, by their `select` or by name in `label`."""
    if not isinstance(sample, dict):
        return sample
    keys = {str(key).casefold(): value for key, value in sample.items()}
    if "files" in keys or "from_data" in keys:
        return sample
    if not (label or "select" in keys):
        raise ValueError(
            f"the sample {name!r} has no files, so it needs a `select`, or a `label` column that "
            "holds its name"
        )
    if "select" not in keys:
        quote = "'" if '"' in name else '"'
        column = label if str(label).isidentifier() else f"`{label}`"
        sample = sample | {"select": f"{column} == {quote}{name}{quote}"}
    elif label and str(label).casefold() not in str(keys["select"]).casefold():
        raise ValueError(
            f"the `select` of {name!r} takes the place of its name, so it must test {label!r} too, "
            f'as in {label} == "{name}" && ...'
        )
    total = weight_sum(keys.get("sum_of_weights"))
    if isinstance(total, WeightSum) and total.events and not total.select:
        if "select" in keys:
            raise ValueError(
                f"the sample {name!r} shares its table, so say which rows its sum of weights is over, "
                'as in { events = true, select = "dsid == 410470" }, or select = "true" for all'
            )
        sample = {
            key: setting for key, setting in sample.items() if key.casefold() != "sum_of_weights"
        }
        sample["sum_of_weights"] = total.changed(select=sample["select"])
    return sample | {"files": files}


USER_KEYS = Analysis.user_keys()
Section.outermost_keys = frozenset(USER_KEYS)
