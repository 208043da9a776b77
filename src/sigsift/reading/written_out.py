"""Write an analysis's systematics out in full, once its files show what there is."""

from collections.abc import Iterator

from sigsift.analysis.samples import samples_named
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Systematic
from sigsift.errors import InputError, listed
from sigsift.reading.patterns import is_pattern, matches_of
from sigsift.reading.source import Source
from sigsift.reading.weight_sets import with_members
from sigsift.tables.base import Table


def written_out(source: Source) -> Source:
    """Return the source with systematics that name their very samples, columns and members.

    The features must be complete. Writing out a second time changes nothing.
    """
    systematics: dict[str, Systematic] = {}
    for stated_name, stated in source.analysis.systematics.items():
        for name, systematic in _written_out(stated_name, stated, source):
            if name in systematics or (name != stated_name and name in source.analysis.systematics):
                raise InputError(
                    f"{stated_name!r} gives a systematic {name!r}, and so does another. Rename one, "
                    "or narrow its pattern."
                )
            systematics[name] = systematic
    source = source.changed(systematics=systematics)
    source.analysis.check_counts("The analysis, once its systematics are written out,")
    return source


def needs_files(analysis: Analysis) -> bool:
    """Tell whether the names of the systematics depend on the files."""
    return any(
        is_pattern(name, systematic) or systematic.hessian is not None
        for name, systematic in analysis.systematics.items()
    )


def varied_samples(name: str, systematic: Systematic, source: Source) -> list[str]:
    """Return the samples that a systematic varies, or none for all that it does by default.

    What is subtracted from a background from data varies with the sample that it is made of.
    """
    analysis = source.analysis
    if not (analysis.samples and (systematic.samples or systematic.eras)):
        return systematic.samples
    simulated = {key: sample for key, sample in analysis.samples.items() if sample.role != "data"}
    named = set() if systematic.samples else simulated.keys() - source.from_data
    for text in systematic.samples:
        found = samples_named(text, simulated)
        named.update(key for key in found if _is_named(text, key, source))
    eras = systematic.eras
    varied = [
        key
        for key, sample in simulated.items()
        if key in named or (sample.derived and sample.derived.subtracts in named)
        if not eras or sample.era in eras
    ]
    if not varied:
        raise InputError(f"The systematic {name!r} varies no sample. Check its samples and eras.")
    return varied


def _is_named(text: str, name: str, source: Source) -> bool:
    """A role or a glob doesn't name a background that is drawn from the collision data's files."""
    sample = source.analysis.samples[name]
    return name not in source.from_data or text in (name, sample.stated_name(name), sample.group)


def _written_out(name: str, stated: Systematic, source: Source) -> Iterator[tuple[str, Systematic]]:
    systematic = stated.changed(samples=varied_samples(name, stated, source))
    _check_keeps_the_factor(name, systematic, source)
    found = {name: systematic}
    if is_pattern(name, systematic):
        found = matches_of(name, systematic, _tables(systematic, source), source.analysis)
    for key, written in found.items():
        _check_shifts_data_and_subtraction(key, written, source.analysis)
        if written.kind_of_set and not written.members:
            yield from with_members(key, written, _tables(written, source), source.analysis).items()
        else:
            yield key, written


def _tables(systematic: Systematic, source: Source) -> dict[str | None, list[Table]]:
    """Return the tables of each sample that a systematic varies. None stands for labelled files."""
    tables: dict[str | None, list[Table]] = {}
    spared = [*source.from_data, *source.analysis.data_samples]
    for item in source.inputs:
        is_varied = (
            item.sample in systematic.samples if systematic.samples else item.sample not in spared
        )
        if is_varied or item.sample is None:
            tables.setdefault(item.sample, []).append(item.table)
    return tables


def _check_shifts_data_and_subtraction(
    name: str, systematic: Systematic, analysis: Analysis
) -> None:
    """Refuse a shifted column that would move only one of the two in a background from data."""
    shifted = {column for side in systematic.sides.values() for column in side.columns}
    for key, sample in analysis.samples.items():
        derived = sample.derived
        if not (shifted and derived and derived.invert) or derived.subtracts:
            continue
        if key in systematic.samples:
            if columns := shifted & analysis.words_behind(derived.invert):
                raise InputError(
                    f"The systematic {name!r} shifts {listed(columns)} in {derived.of!r}, which would "
                    f"draw blind events past {derived.invert!r}. Vary its factor instead."
                )
            continue
        others = set(analysis.nominal_texts) - {derived.factor, f"-({derived.factor})"}
        only_in_factor = analysis.words_behind(derived.factor) - analysis.words_behind(*others)
        if shifted <= only_in_factor:
            raise InputError(
                f"The systematic {name!r} shifts {listed(shifted)}, which only the factor of "
                f"{derived.of!r} reads, but it would leave its collision data alone. Give it "
                f'samples = "{derived.of}".'
            )


def _check_keeps_the_factor(name: str, systematic: Systematic, source: Source) -> None:
    samples = source.analysis.samples
    for key in systematic.samples if any(side.weight for side in systematic.sides.values()) else ():
        derived = samples[key].derived if key in samples else None
        if derived and derived.invert and not derived.subtracts:
            raise InputError(
                f"The systematic {name!r} replaces the weight of {derived.of!r}, whose data and "
                "subtraction have different ones. Vary it by a `factor`, or by `columns`."
            )
