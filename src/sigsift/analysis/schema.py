"""What an analysis is: its files, samples, features, selection and weights."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field

from sigsift.analysis import limits
from sigsift.analysis.fit import Fit, asked_for
from sigsift.analysis.hypotheses import (
    ONE_SIGNAL,
    Hypothesis,
    Point,
    check_parameters,
    hypotheses_of,
    parameters_of,
)
from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.plots import Plots
from sigsift.analysis.samples import Sample, Systematic, WeightSum, weight_sum
from sigsift.analysis.section import Positive, Section, Stage, Text, Texts, one_or_more
from sigsift.errors import InputError, check_choice, suggest

SIGNAL_REGION = "signal region"
ENTRY = "Entry$"  # ROOT's name for a row's position in its file, which can stand as an id
CLASS_NAMES = ("background", "signal")  # the samples of a file with a label column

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

    files: Annotated[Texts, Stage.SELECT] = []
    """Files that hold both classes, told apart by `label`."""
    friends: Annotated[Texts, Stage.SELECT] = []
    """Further columns for each file's rows: other files or trees."""
    label: str | None = None
    """The column with the class."""
    signal: Text | None = None
    """The label's value for signal; by default 1, true, `s` or `signal`."""
    samples: Annotated[dict[str, Sample], Stage.SELECT] = {}
    """A table for each process, under its name."""
    features: Texts = []
    """Expressions; for CSV and Parquet, by default every numeric column not otherwise used."""
    ignore: Texts = []
    """Columns to leave out of the default features."""
    select: Annotated[str | None, Stage.SELECT] = None
    """The events to use: the signal region."""
    weight: Annotated[Text | None, Stage.SELECT] = None
    """An expression for each simulated event's weight."""
    id: Texts = []
    """The column or columns that identify an event within its sample, or `Entry$`."""
    yields: Annotated[tuple[Positive, Positive] | None, Stage.SELECT] = None
    """The expected signal and background after `select`; by default the sums of the weights."""
    luminosity: Annotated[Positive | None, Stage.SELECT] = None
    """In the inverse of the cross-sections' unit."""
    regions: Annotated[dict[str, str], Stage.SCORE] = {}
    """Control regions, each a selection. Events of the signal region are left out of them."""
    systematics: Annotated[dict[str, Systematic], Stage.SCORE] = {}
    """A table for each uncertainty, under its name."""
    sideband: Annotated[Annotated[Positive, Field(le=0.5)] | None, Stage.SCORE] = None
    """Shows the signal region's collision data at the lowest scores, up to this share of signal."""
    plots: Annotated[Plots, Stage.PRESENT] = Plots()
    """How figures are labelled."""
    sculpt: Annotated[str | None, Stage.SCORE] = None
    """An expression, such as a mass, whose shape the report shows before and after the cut."""
    decorrelate: str | None = Field(default=None, min_length=1)
    """An expression whose shape in the background survives any cut on the score."""
    fit: Annotated[Fit | None, BeforeValidator(asked_for), Stage.ASSESS] = None
    """A binned fit and a limit, beside the single cut."""
    allow: Annotated[list[Allowance], BeforeValidator(one_or_more), Stage.PRESENT] = []
    """Guards that are mistaken about these inputs, and that only warn in place of refusing."""

    @property
    def groups(self) -> dict[str, str]:
        """Each simulated sample's group, in the samples' order."""
        own = {name: s.group or name for name, s in self.samples.items() if s.role != "data"}
        return own if self.samples else dict(zip(CLASS_NAMES, CLASS_NAMES, strict=True))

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
        return [own.point for own in self.hypotheses.values()]

    @property
    def model_inputs(self) -> list[str]:
        """The expressions that decide a score."""
        return [*self.features, *filter(None, [self.decorrelate])]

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
        own = [s.weight or s.cross_section or s.scale != 1 for s in self.samples.values()]
        return bool(self.weight or self.yields or any(own))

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
        """With these samples out of reach of every systematic that names no `samples`."""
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
    def _shared_files(cls, values: Any) -> Any:
        """Samples without files divide the analysis's, by their `select` or by name in `label`."""
        if not isinstance(values, dict):
            return values
        keys = {str(key).casefold(): key for key in values}
        files, label, samples = (values.get(keys.get(k)) for k in ("files", "label", "samples"))
        if not (files and samples and isinstance(samples, dict)):
            return values
        shared = {name: _sharing(name, own, files, label) for name, own in samples.items()}
        if shared == samples:
            return values
        rest = {k: v for k, v in values.items() if str(k).casefold() not in ("files", "label")}
        return rest | {keys["samples"]: shared}

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.samples and (self.files or self.label or self.signal):
            raise ValueError("give either `files` with a `label`, or samples, but not both")
        for name, sample in self.samples.items():
            if sample.cross_section and not self.luminosity:
                raise ValueError(
                    f"the cross_section of {name!r} needs a `luminosity` above the first table"
                )
        check_parameters(self.samples)
        if self.parameters and self.yields:
            raise ValueError(
                "`yields` has one signal, but `parameters` make several hypotheses. Normalise each "
                "sample by its scale or cross_section"
            )
        if self.regions and not self.select:
            raise ValueError(
                "control regions need `select`, or the signal region would hold every event"
            )
        if SIGNAL_REGION in self.regions:
            raise ValueError(f"{SIGNAL_REGION!r} is the name of the region that `select` defines")
        simulated = [n for n, s in self.samples.items() if s.role != "data"] or list(CLASS_NAMES)
        for name, systematic in self.systematics.items():
            for unknown in set(systematic.samples) - set(simulated):
                raise ValueError(
                    f"the systematic {name!r} names no simulated sample {unknown!r}. {suggest(unknown, simulated)}"
                )
        return self

    @pydantic.model_validator(mode="after")
    def _alike_in_groups(self) -> Self:
        first: dict[str, str] = {}
        for name, group in self.groups.items() if self.samples else ():
            one, other = self.samples[first.setdefault(group, name)], self.samples[name]
            if (one.role, one.floating) != (other.role, other.floating):
                raise ValueError(
                    f"the samples {first[group]!r} and {name!r} are both of the group {group!r}, "
                    "so they need the same `role` and `floating`"
                )
        return self

    @pydantic.model_validator(mode="after")
    def _known_channels(self) -> Self:
        if (fit := self.fit) is None:
            return self
        divided = [
            *(self.classes_of_samples.values() if fit.categories == "class" else fit.categories)
        ]
        channels = [*(divided or [SIGNAL_REGION]), *self.regions]
        if twice := [name for name in divided if name in self.regions]:
            raise ValueError(f"{twice[0]!r} names both a region and a category. Rename one")
        for key, names, known in (
            ("validation", fit.validation, list(self.regions)),
            ("edges", list(fit.edges) if isinstance(fit.edges, dict) else [], channels),
        ):
            if unknown := [name for name in names if name not in known]:
                raise ValueError(
                    f"fit.{key} has no {unknown[0]!r} to go by. {suggest(unknown[0], known)}"
                )
        return self


def _sharing(name: str, sample: Any, files: Any, label: Any) -> Any:
    if not isinstance(sample, dict):
        return sample
    keys = {str(key).casefold(): value for key, value in sample.items()}
    if "files" in keys:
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
        sample = {key: own for key, own in sample.items() if key.casefold() != "sum_of_weights"}
        sample["sum_of_weights"] = total.changed(select=sample["select"])
    return sample | {"files": files}


USER_KEYS = [key for key in Analysis.model_fields if key != "language"]  # which only a run records
Section.outermost_keys = frozenset(USER_KEYS)
