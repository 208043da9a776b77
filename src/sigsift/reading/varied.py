"""Variations whose events are in other trees or files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from sigsift.analysis.paths import split_suffix
from sigsift.analysis.plan import Side, SideKey
from sigsift.analysis.samples import WeightSum
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Variation
from sigsift.errors import InputError, listed
from sigsift.higgsml import layout as higgsml
from sigsift.reading.normalisation import Counts
from sigsift.reading.opening import open_inputs
from sigsift.reading.source import Input, Source
from sigsift.storage.remote import address_of


@dataclass(frozen=True)
class Varied:
    """One side of a systematic. In its `source`, other inputs stand for those of its `samples`."""

    side: Side
    samples: list[str | None]  # None stands for labelled files
    source: Source

    def __str__(self) -> str:
        return str(self.side)

    @property
    def key(self) -> SideKey:
        """The name by which tables and histograms know this variation."""
        return self.side.key

    @property
    def variation(self) -> Variation:
        """What the analysis states for it."""
        return self.side.variation

    def inputs_in(self, source: Source) -> list[Input]:
        """Return the inputs of the varied samples."""
        return [item for item in source.inputs if item.sample in self.samples]

    def is_of_own_files(self, nominal: Source) -> bool:
        """Tell whether only the tree differs, so that these are copies of the nominal events."""
        return _files(self.inputs_in(self.source)) == _files(self.inputs_in(nominal))

    def check_blind(self, nominal: Source) -> None:
        """Refuse another tree of collision data, in which the blind events can't be told."""
        collisions = _files(item for item in self.inputs_in(nominal) if item.blind)
        for item in self.inputs_in(self.source):
            if not item.blind and _files([item]) <= collisions:
                raise InputError(
                    f"{self} reads {item.table.name}, another tree of the collision data, in which "
                    f"the blind events can't be told. Leave {item.sample!r} out of its `samples`."
                )

    def scaled(self, nominal: Source, stated: Analysis | None, known: Counts) -> Self:
        """Return the variation with each sample's scale, given the scaled `nominal` source.

        A stored run has its cross-sections in the scales, so they come from the `stated` analysis.
        """
        samples = dict(nominal.analysis.samples)
        for name in filter(None, self.samples):
            samples[name] = samples[name].changed(scale=self._scale(name, nominal, stated, known))
        return replace(self, source=self.source.changed(samples=samples))

    def _scale(self, name: str, nominal: Source, stated: Analysis | None, known: Counts) -> float:
        analysis = nominal.analysis
        total = self.variation.in_era(analysis.samples[name].era).sum_of_weights
        scale = analysis.samples[name].scale
        if total is None and self.is_of_own_files(nominal):
            return scale
        if stated is None and analysis.has_luminosity:
            raise InputError(
                f"{self} needs the cross-section of {name!r}, which this run doesn't record. "
                "Name its analysis.toml as DATA."
            )
        sample = (stated or analysis).samples[name]
        if not sample.cross_section:
            if total is not None:
                raise InputError(
                    f"{self} has a sum_of_weights, which has no effect, since {name!r} has no "
                    "cross_section. Normalise it with a `factor`."
                )
            return scale
        if total is None and not isinstance(total := sample.sum_of_weights, WeightSum):
            if self.side.shape_only:
                return scale
            raise InputError(
                f"{self} reads other files than {name!r}, whose sum_of_weights is a number. Give "
                "theirs too, as in { files = ..., sum_of_weights = ... }, or make it shape_only."
            )
        weight = sample.weight or analysis.weight
        if isinstance(total, WeightSum) and total.events is True:
            total = total.changed(events=weight or "1")  # or a varied weight would cancel
        title = f"{name} ({', '.join(self.key)})"
        other = sample.changed(sum_of_weights=total, weight=self.variation.weight or weight)
        inputs = [item for item in nominal.inputs if item.sample == name]
        inputs += [replace(i, sample=title) for i in self.source.inputs if i.sample == name]
        both = Source(analysis.changed(samples={name: sample, title: other}), inputs).scaled(known)
        return both.analysis.samples[title].scale * (scale / both.analysis.samples[name].scale)


def open_varied(source: Source) -> Iterator[Varied]:
    """Yield each variation that has inputs of its own, with the source's collision data blind in them."""
    analysis = source.analysis
    simulated = [name for name in analysis.samples if name not in analysis.data_samples]
    for side in source.sides:
        if side.variation.has_inputs:
            varied = Varied(side, [*filter(side.varies, simulated)] or [None], source)
            yield replace(varied, source=_with_inputs(varied, source))


def _with_inputs(varied: Varied, source: Source) -> Source:
    analysis = source.analysis
    by_sample = {name: [i for i in source.inputs if i.sample == name] for name in varied.samples}
    specs = {name: _specs(varied, inputs) for name, inputs in by_sample.items()}
    has_files = bool(varied.variation.files or varied.variation.files_by_era)
    if has_files:
        _check_stand_for_one(varied, specs, by_sample)
    samples = {name: analysis.samples[name].changed(files=specs[name]) for name in specs if name}
    try:
        opened = open_inputs(analysis.changed(files=specs.get(None, []), samples=samples))
    except InputError as error:
        every = " It names no `samples`, so it varies them all." if not varied.side.samples else ""
        raise InputError(f"{varied} can't be read: {error}{every if samples else ''}") from error
    for name, inputs in by_sample.items() if not has_files else ():
        _check_every_tree_varied(varied, inputs, [item for item in opened if item.sample == name])
    kaggle_set = source.inputs[0].kaggle_set if source.is_higgsml else None
    opened = [
        replace(item, kaggle_set=item.kaggle_set or kaggle_set)
        if item.table.find(higgsml.SET_COLUMN)
        else item
        for item in opened
    ]
    others = [item for item in source.inputs if item.sample not in by_sample]
    order = [None, *analysis.samples]
    inputs = [*others, *Source(analysis, opened).blinded_by(source).inputs]
    return replace(source, inputs=sorted(inputs, key=lambda item: order.index(item.sample)))


def _check_stand_for_one(
    varied: Varied, specs: dict[str | None, list[str]], nominal: dict[str | None, list[Input]]
) -> None:
    """Refuse files that would replace the different files of several samples or eras."""
    replaced: dict[tuple[str, ...], frozenset[str]] = {}
    for name, inputs in nominal.items():
        if replaced.setdefault(tuple(specs[name]), _files(inputs)) != _files(inputs):
            by_era = " Put {era} into them, or give a table by era." * bool(inputs[0].table.era)
            raise InputError(
                f"{varied} has `files`, which can't stand for each of {listed(map(repr, nominal))}. "
                f"Name the one sample that they replace in `samples`.{by_era}"
            )


def _specs(varied: Varied, nominal: list[Input]) -> list[str]:
    era = nominal[0].table.era
    files, tree = varied.variation.in_era(era.name if era else None).files, varied.variation.tree
    if tree is None:
        return files
    if not files and (flat := [item.table.name for item in nominal if item.table.tree is None]):
        raise InputError(
            f"{varied} names a tree, but {flat[0]} isn't a ROOT file. Give `files` in its place."
        )
    paths = [split_suffix(spec)[0] for spec in files] or [
        address_of(i.table.path) for i in nominal if i.table.path
    ]
    return [f"{path}:{tree}" for path in (paths if files else dict.fromkeys(paths))]


def _check_every_tree_varied(varied: Varied, nominal: list[Input], opened: list[Input]) -> None:
    """A file may hold its events in several trees, of which none may go missing."""
    found = Counter(file for file, _ in trees_of(opened))
    for file, count in Counter(file for file, _ in trees_of(nominal)).items():
        if found[file] != count:
            raise InputError(
                f"{varied} takes {found[file]} of the trees in {file}, and the nominal events "
                f'{count}. Give a `tree` that matches one for each, such as "DF_*/JES_up".'
            )


def _files(inputs: Iterable[Input]) -> frozenset[str]:
    return frozenset(file for file, _ in trees_of(inputs))


def trees_of(inputs: Iterable[Input]) -> set[tuple[str, str]]:
    """Return each input's file and tree."""
    return {item.table.address for item in inputs}
