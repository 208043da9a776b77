"""An analysis with its open tables."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

from sigsift.analysis.physics import Cut
from sigsift.analysis.plan import Side, sides_of
from sigsift.analysis.samples import WeightSum
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed
from sigsift.higgsml import layout as higgsml
from sigsift.reading.normalisation import Counts, scaled_sample
from sigsift.tables.base import Table
from sigsift.tables.identity import have_same_content

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One table, and the sample that it belongs to if the analysis has samples.

    Where simulation draws on collision data, rows that pass all cuts of any entry of `blind`
    are not to be seen.
    """

    table: Table
    sample: str | None = None
    kaggle_set: str | None = None
    blind: tuple[tuple[Cut, Cut], ...] = ()

    @property
    def layout(self) -> tuple[str | None, tuple[str, ...]]:
        """Its sample and columns. An expression binds alike to inputs that agree in these."""
        return self.sample, tuple(self.table.columns)


@dataclass(frozen=True)
class Source:
    """An analysis with its open tables."""

    analysis: Analysis
    inputs: list[Input]
    vetoes: tuple[Cut, ...] = ()  # earlier signal regions, which control regions leave out

    @property
    def name(self) -> str:
        """For messages."""
        return listed((item.table.name for item in self.inputs), 3)

    @property
    def is_higgsml(self) -> bool:
        """Whether the challenge's yields and regulariser apply."""
        return not self.analysis.samples and all(higgsml.is_higgsml(i.table) for i in self.inputs)

    @property
    def from_data(self) -> list[str]:
        """The backgrounds that are drawn from the files of the collision data."""
        return list(
            dict.fromkeys(item.sample for item in self.inputs if item.blind and item.sample)
        )

    @property
    def sides(self) -> list[Side]:
        """The variations. They leave a background from data alone, unless they name it."""
        return sides_of(self.analysis, spared=self.from_data)

    def changed(self, **values: Any) -> Self:
        """Return the same tables under a changed analysis."""
        return replace(self, analysis=self.analysis.changed(**values))

    def scale_of(self, number: int) -> float:
        """Return the scale of the sample that the input at this position belongs to."""
        sample = self.inputs[number].sample
        return 1.0 if sample is None else self.analysis.samples[sample].scale

    def scaled(self, known: Counts | None = None) -> Self:
        """Return the source with each cross-section turned into its sample's scale.

        That reads the files, unless their sums of weights are `known` from a store.
        """
        samples = {}
        for name, sample in self.analysis.samples.items():
            its_inputs = [item for item in self.inputs if item.sample == name]
            total = sample.sum_of_weights
            if isinstance(total, WeightSum) and total.events and any(i.blind for i in its_inputs):
                raise InputError(
                    f"The sample {name!r} draws on collision data, so a sum over all its events "
                    "would count blind ones. Give it a `scale`."
                )
            samples[name] = scaled_sample(
                name, sample, self.analysis, [i.table for i in its_inputs], known or {}
            )
        return self.changed(samples=samples)

    def is_collisions(self, item: Input) -> bool:
        """Tell whether an input is of a sample of collision data."""
        return item.sample is not None and self.analysis.samples[item.sample].role == "data"

    def blinded_by(self, other: "Source", region: Cut | None = None) -> Self:
        """Return a copy with a `region` of the collision data in `other` marked in the simulation.

        By default that is their signal region.
        """
        collisions, analysis = list(filter(other.is_collisions, other.inputs)), other.analysis
        select = region or analysis.cut(analysis.select)

        def marked(item: Input) -> Input:
            same = [data for data in collisions if _same_content(item.table, data.table)]
            for data in same:
                _check_same_friends(item, data)
            samples = (analysis.samples[data.sample or ""] for data in same)
            cuts = tuple((select, analysis.cut(sample.select)) for sample in samples)
            return replace(item, blind=item.blind + cuts)

        return replace(
            self, inputs=[i if self.is_collisions(i) else marked(i) for i in self.inputs]
        )

    def training_set(self) -> tuple[Self, list[str]]:
        """Of several Kaggle sets, return the one to train on and the names of those to report on."""
        if not self.is_higgsml or {item.kaggle_set for item in self.inputs} - {None, "training"}:
            return self, []
        others = higgsml.sets_beside_training([item.table for item in self.inputs])
        if others is None:
            return self, []
        logger.info(
            "Training on the Kaggle training set; add the suffix ':all' to use every event."
        )
        return self.of_set("training"), others

    def of_set(self, name: str) -> Self:
        """Return only the events of one Kaggle set."""
        return replace(self, inputs=[replace(item, kaggle_set=name) for item in self.inputs])


def _same_content(one: Table, other: Table) -> bool:
    """The same tree of one file, or of a copy of it."""
    trees = {table.address[1] for table in (one, other)}
    if len(trees) > 1 or one.rows != other.rows or not (one.path and other.path):
        return False
    return have_same_content(one.path, other.path)


def _check_same_friends(item: Input, data: Input) -> None:
    """Blind rows are found by the input's own columns, which must then be the collision data's."""
    for column in data.table.columns if len(data.table.files) > 1 else ():
        if not (of_main := item.table.find(column)):
            continue
        one, other = item.table.origin(of_main)[0], data.table.origin(column)[0]
        if not _same_content(one, other):
            raise InputError(
                f"{item.table.name} holds collision data, which take {column!r} from {other.name}, "
                f"but the sample {item.sample!r} takes it from {one.name}. Its blind events can't "
                "be told then, so give both the same friend."
            )
