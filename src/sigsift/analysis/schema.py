"""What an analysis is: its files, samples, features, selection and weights."""

from typing import Self

import pydantic
from pydantic import FiniteFloat

from sigsift.analysis.physics import PhysicsObject
from sigsift.analysis.samples import Sample, Systematic
from sigsift.analysis.section import Positive, Section, Text, Texts
from sigsift.errors import suggest

SIGNAL_REGION = "signal region"
ENTRY = "Entry$"  # ROOT's name for a row's position in its file, which can stand as an id
CLASS_NAMES = ("background", "signal")  # the samples of a file with a label column


class Analysis(Section):
    """Either `files` with a `label` column, or `samples`."""

    files: Texts = []
    """Files that hold both classes, told apart by `label`."""
    friends: Texts = []
    """Further columns for each file's rows: other files or trees."""
    label: str | None = None
    """The column with the class."""
    signal: Text | None = None
    """The label's value for signal; by default 1, true, `s` or `signal`."""
    samples: dict[str, Sample] = {}
    """A table for each process, under its name."""
    features: Texts = []
    """Expressions; for CSV and Parquet, by default every numeric column not otherwise used."""
    ignore: Texts = []
    """Columns to leave out of the default features."""
    select: str | None = None
    """The events to use: the signal region."""
    weight: Text | None = None
    """An expression for each simulated event's weight."""
    id: Texts = []
    """The column or columns that identify an event within its sample, or `Entry$`."""
    missing: FiniteFloat | None = None
    """The value that stands for undefined in the features' columns, such as -999."""
    yields: tuple[Positive, Positive] | None = None
    """The expected signal and background after `select`; by default the sums of the weights."""
    objects: dict[str, PhysicsObject] = {}
    """Particles, each a table with `pt`, `eta` and `phi`."""
    luminosity: Positive | None = None
    """In the inverse of the cross-sections' unit."""
    regions: dict[str, str] = {}
    """Control regions, each a selection. Events of the signal region are left out of them."""
    systematics: dict[str, Systematic] = {}
    """A table for each uncertainty, under its name."""
    sculpt: str | None = None
    """An expression, such as a mass, whose shape the report shows before and after the cut."""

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
    def has_candidates(self) -> bool:
        """Whether rows can share an id."""
        return bool(self.id) and ENTRY not in self.id

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.samples and (self.files or self.label or self.signal):
            raise ValueError("give either `files` with a `label`, or samples, but not both")
        for name, sample in self.samples.items():
            if sample.cross_section and not self.luminosity:
                raise ValueError(
                    f"the cross_section of {name!r} needs a `luminosity` above the first table"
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


Section.outermost_keys = frozenset(Analysis.model_fields)
