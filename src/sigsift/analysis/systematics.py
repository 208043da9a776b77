"""An analysis's systematic uncertainties, and the variations that they are made of."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.eras import ERA, in_era, is_by_era
from sigsift.analysis.samples import SumOfWeights, WeightSum, weight_sum
from sigsift.analysis.section import Section, Text, Texts, not_boolean, one_or_more

PLACEHOLDER = re.compile(r"\{(\w+)\}")
SETS = ("envelope", "hessian", "replicas")

_Size = Annotated[FiniteFloat, Field(gt=-1), BeforeValidator(not_boolean)]
_Members = str | list[Text] | None


class Variation(Section):
    """One side of a systematic uncertainty, or one member of a set of weights."""

    internal_keys = frozenset({"files_by_era", "sums_by_era", "scales"})

    weight: Text | None = None
    """An expression that replaces the nominal weight."""
    factor: Text | None = None
    """An expression that multiplies the weight."""
    columns: dict[str, str] = {}
    """Columns to replace, each by an expression. A `*` stands for the same text in both."""
    files: Texts = []
    """Names or globs that replace the sample's files; or a table of them by era."""
    tree: str | None = Field(default=None, min_length=1)
    """A tree that replaces the nominal one, in each sample's own files or else in `files`."""
    sum_of_weights: SumOfWeights = None
    """The sum of generator weights of `files`. By default it is read as for the nominal files."""
    histograms: str | None = Field(default=None, min_length=1)
    """The varied histogram's name, in which `{name}` stands for the nominal one's."""

    files_by_era: dict[str, Texts] = {}
    sums_by_era: dict[str, SumOfWeights] = {}
    scales: dict[str, float] = {}  # by sample, a further factor that renormalises it

    @property
    def has_inputs(self) -> bool:
        """Whether its events are other rows than the nominal ones."""
        return bool(self.files or self.files_by_era or self.tree)

    @property
    def varies_events(self) -> bool:
        """Whether it applies to ntuples, and not only to histograms that were filled elsewhere."""
        return bool(self.weight or self.factor or self.columns or self.has_inputs)

    @property
    def constant_factor(self) -> float | None:
        """The number that it multiplies every weight by, if that is all that it does."""
        if not (self.weight or self.columns or self.has_inputs):
            with suppress(TypeError, ValueError):
                return float(self.factor)  # type: ignore[arg-type]
        return None

    def in_era(self, era: str | None) -> Self:
        """Return the variation with the files and the sum of weights of one era."""
        if era is None:
            return self
        return self.changed(
            files=[in_era(spec, era) for spec in self.files_by_era.get(era, self.files)],
            sum_of_weights=self.sums_by_era.get(era, self.sum_of_weights),
        )

    def with_files(self, placed: Callable[[str], str]) -> Self:
        """Return the variation with another name for each of its files."""
        by_era = {era: list(map(placed, specs)) for era, specs in self.files_by_era.items()}
        return self.changed(files=list(map(placed, self.files)), files_by_era=by_era)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _tables_by_era(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        moved = {"files": "files_by_era", "sum_of_weights": "sums_by_era"}
        return {
            moved[key.casefold()] if key.casefold() in moved and is_by_era(value) else key: value
            for key, value in values.items()
        }

    @pydantic.model_validator(mode="after")
    def _varies(self) -> Self:
        if not (self.varies_events or self.histograms):
            raise ValueError(
                "give a weight, a factor or columns, or else files, a tree or histograms"
            )
        has_sum = self.sum_of_weights is not None or self.sums_by_era
        if has_sum and not (self.files or self.files_by_era):
            raise ValueError("sum_of_weights has no effect without files")
        return self


class Systematic(Section):
    """An uncertainty, as its variations by one standard deviation, its size, or a set of weights."""

    internal_keys = frozenset({"members", "stated_as"})

    up: Variation | None = None
    """The variation upward."""
    down: Variation | None = None
    """The variation downward. If only one side is given, a fit mirrors it."""
    size: _Size | dict[str, _Size] | None = None
    """A log-normal uncertainty on the yield, such as 0.05 for 5%; or a table of them by era."""
    envelope: _Members = None
    """Factors on the weight, of which each bin takes the extremes."""
    hessian: _Members = None
    """Factors on the weight, each of which is mirrored as a parameter of its own."""
    replicas: _Members = None
    """Factors on the weight, of which each bin takes the standard deviation."""
    sum_of_weights: Annotated[WeightSum | None, BeforeValidator(weight_sum)] = None
    """Where each weight of a set has its sum. Each then keeps the sample's cross-section."""
    samples: Texts = []
    """Samples, groups, roles or globs. By default all, but for backgrounds from collision data."""
    shape_only: bool = False
    """Whether each varied sample keeps its nominal yield in each region."""
    split: Annotated[list[Literal["group", "era", "channel"]], BeforeValidator(one_or_more)] = []
    """Gives the fit an independent parameter for each group, era or channel."""
    correlation: Annotated[FiniteFloat, Field(ge=0, le=1), BeforeValidator(not_boolean)] = 1.0
    """The correlation between eras."""
    category: str | None = Field(default=None, min_length=1)
    """Its row in the breakdown of the strength's uncertainty; by default its own name."""
    label: str | None = None
    """Its name in figures. Matplotlib's mathematics may stand between two `$`."""

    members: list[Variation] = []  # of an envelope or of replicas, once the files have been seen
    stated_as: str | None = None  # the pattern or the set that it was written out of

    @property
    def kind_of_set(self) -> str | None:
        """The key of its set of weights, if it has one."""
        return next((key for key in SETS if getattr(self, key) is not None), None)

    @property
    def sides(self) -> dict[str, Variation]:
        """What is read for it: "up", "down" or both, or each member of its set."""
        if self.size is not None:
            return {"up": Variation(factor=_factor_of(self.size))}
        if self.kind_of_set:
            return {f"member_{number}": member for number, member in enumerate(self.members)}
        return {side: found for side in ("up", "down") if (found := getattr(self, side))}

    @property
    def eras(self) -> list[str]:
        """The eras that its tables name. It leaves any other era alone."""
        tables = [self.size] if isinstance(self.size, dict) else []
        tables += [side.files_by_era for side in (self.up, self.down) if side]  # type: ignore[misc]
        return list(dict.fromkeys(era for table in tables for era in table))

    def with_files(self, placed: Callable[[str], str]) -> Self:
        """Return the systematic with another name for each file of its variations."""
        up, down = (side and side.with_files(placed) for side in (self.up, self.down))
        return self.changed(up=up, down=down)

    @pydantic.model_validator(mode="after")
    def _has_one_form(self) -> Self:
        first_side = "down" if self.down and not self.up else "up"
        given = [key for key in (first_side, "size", *SETS) if getattr(self, key) is not None]
        if len(given) != 1:
            found = f", but it has both {given[0]} and {given[1]}" if given else ""
            raise ValueError(f"give one of up, size, envelope, hessian and replicas{found}")
        if self.sum_of_weights and not (self.kind_of_set and not self.sum_of_weights.histogram):
            raise ValueError(
                'sum_of_weights renormalises a set of weights, by "events" or "tree:branch". For '
                "other files, put it inside `up` or `down`"
            )
        if self.size is not None and self.shape_only:
            raise ValueError("a `size` changes only the yield, so shape_only would leave nothing")
        if "era" in self.split and self.correlation < 1:
            raise ValueError('split = "era" is a correlation of 0, so give only one of them')
        if self.up and self.down and self.up.files_by_era.keys() != self.down.files_by_era.keys():
            raise ValueError("up and down need files for the same eras")
        return self


def _factor_of(size: float | dict[str, float]) -> str:
    if not isinstance(size, dict):
        return repr(1 + size)
    return " + ".join(["1", *(f'{value!r} * ({ERA} == "{era}")' for era, value in size.items())])
