"""What the tables of an analysis must agree on. Each check raises a `ValueError` that says how."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sigsift.analysis.eras import ERA, check_era, check_names
from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import check_parameters
from sigsift.analysis.samples import CLASS_NAMES, SIGNAL_REGION, samples_named
from sigsift.analysis.systematics import PLACEHOLDER
from sigsift.errors import suggest

if TYPE_CHECKING:
    from sigsift.analysis.schema import Analysis


def check_consistent(analysis: "Analysis") -> None:
    """Run every check."""
    _check_samples(analysis)
    _check_groups(analysis)
    _check_eras(analysis)
    _check_regions(analysis)
    _check_inverted(analysis)
    _check_systematics(analysis)
    _check_histograms(analysis)
    if analysis.fit:
        _check_channels(analysis, analysis.fit)
        _check_floating_bins(analysis, analysis.fit)


def _check_samples(analysis: "Analysis") -> None:
    if analysis.samples and (analysis.files or analysis.label or analysis.signal):
        raise ValueError("give either `files` with a `label`, or samples, but not both")
    in_histograms = {name for channel in analysis.histograms.values() for name in channel}
    for name, sample in analysis.samples.items():
        if not (sample.files or name in in_histograms):
            raise ValueError(
                f"the sample {name!r} has no events. Give it `files` or `from_data`, or name it "
                "in a channel of [histograms]"
            )
        if not sample.files and (sample.cross_section or sample.scale != 1):
            raise ValueError(
                f"{name!r} has only histograms, which keep their normalisation. Remove its `scale` "
                "or `cross_section`"
            )
        if sample.cross_section and not analysis.luminosity_of(sample):
            where = f"in eras.{sample.era}" if sample.era else "above the first table"
            raise ValueError(f"the cross_section of {name!r} needs a `luminosity` {where}")
    check_parameters(analysis.samples)
    if analysis.parameters and analysis.yields:
        raise ValueError(
            "`yields` has one signal, but `parameters` make several hypotheses. Normalise each "
            "sample by its scale or cross_section"
        )
    if analysis.parameters and analysis.fit and analysis.fit.signals == "joint":
        raise ValueError(
            'the points of a scan exclude each other, so they can\'t have signals = "joint"'
        )


def _check_groups(analysis: "Analysis") -> None:
    first: dict[str, str] = {}
    for name, group in analysis.groups.items() if analysis.samples else ():
        one, other = analysis.samples[first.setdefault(group, name)], analysis.samples[name]
        if (one.role, one.floating) != (other.role, other.floating):
            raise ValueError(
                f"the samples {first[group]!r} and {name!r} are both of the group {group!r}, "
                "so they need the same `role` and `floating`"
            )


def _check_eras(analysis: "Analysis") -> None:
    check_names(analysis.eras)
    if not analysis.eras:
        if dated := [sample.era for sample in analysis.samples.values() if sample.era]:
            check_era(dated[0], analysis.eras, "a sample")
        return
    if analysis.luminosity:
        raise ValueError("each era has its own luminosity, so remove the one above the first table")
    if not analysis.samples:
        raise ValueError("[eras] needs a [samples.NAME] table for each process")
    if ERA in analysis.names:
        raise ValueError(f"with [eras], {ERA!r} is a column already, so rename that definition")
    with_data = {sample.era for sample in analysis.data_samples.values() if sample.files}
    for name, sample in analysis.samples.items():
        if with_data and sample.files and sample.era not in with_data:
            raise ValueError(
                f"{sample.stated_name(name)!r} is simulated for the era {sample.era!r}, which has no "
                "collision data, so the fit would miss its events. Add those data, or drop the era"
            )


def _check_regions(analysis: "Analysis") -> None:
    if analysis.regions and not analysis.select:
        raise ValueError(
            "control regions need `select`, or the signal region would hold every event"
        )
    if SIGNAL_REGION in analysis.regions:
        raise ValueError(f"{SIGNAL_REGION!r} is the name of the region that `select` defines")


def _check_inverted(analysis: "Analysis") -> None:
    """A region that doesn't ask for the definition has the failing data among its own."""
    data_selects = [sample.select for sample in analysis.data_samples.values()]
    for sample in analysis.samples.values():
        if not (sample.derived and (inverted := sample.derived.invert)):
            continue
        subject = f"{sample.derived.of!r} inverts {inverted!r}"
        if inverted not in analysis.define:
            hint = f" {suggest(inverted, analysis.define)}" if analysis.define else ""
            raise ValueError(f"{subject}, which must be a condition in [define].{hint}")
        for region, select in {SIGNAL_REGION: analysis.select, **analysis.regions}.items():
            if not all(
                inverted in analysis.words_behind(select, data_select)
                for data_select in data_selects
            ):
                raise ValueError(
                    f"{subject}, but the selection of {region!r} doesn't use it, so the data "
                    f"that fail it would count twice there. Add && {inverted} to that selection"
                )


def _check_systematics(analysis: "Analysis") -> None:
    simulated = {name: s for name, s in analysis.samples.items() if s.role != "data"}
    for name, systematic in analysis.systematics.items():
        subject = f"the systematic {name!r}"
        for text in systematic.samples:
            if not (samples_named(text, simulated) if simulated else text in CLASS_NAMES):
                stated = (analysis.stated_names[key] for key in simulated)
                known = [*analysis.groups.values(), *stated, *CLASS_NAMES]
                raise ValueError(
                    f"{subject} names no simulated sample {text!r}, nor such a group or role. "
                    + suggest(text, dict.fromkeys(known))
                )
        sums = (era for side in systematic.sides.values() for era in side.sums_by_era)
        for era in (*systematic.eras, *sums):
            check_era(era, analysis.eras, subject)
        if ("era" in systematic.split or systematic.correlation < 1) and not analysis.eras:
            raise ValueError(f"{subject} is divided among eras, but there is no table [eras]")
        if ERA in PLACEHOLDER.findall(name):
            raise ValueError(f'{subject} needs no {{era}} in its name; give it split = "era"')


def _check_histograms(analysis: "Analysis") -> None:
    known = dict.fromkeys(sample.stated_name(name) for name, sample in analysis.samples.items())
    for channel, by_sample in analysis.histograms.items():
        if channel in (SIGNAL_REGION, *analysis.regions):
            raise ValueError(f"{channel!r} names both a region and histograms. Rename one")
        for name, specs in by_sample.items():
            if name not in known:
                raise ValueError(
                    f"histograms.{channel} has {name!r}, which needs a table [samples.{name}] "
                    f"with its role. {suggest(name, known) if known else ''}".strip()
                )
            if not specs:
                raise ValueError(f'histograms.{channel}.{name} needs a "file.root:histogram"')


def _categories(analysis: "Analysis", fit: Fit) -> list[str]:
    if fit.categories == "class":
        return list(dict.fromkeys(analysis.classes_of_samples.values()))
    return list(fit.categories)


def _check_channels(analysis: "Analysis", fit: Fit) -> None:
    categories = _categories(analysis, fit)
    if twice := [name for name in categories if name in (*analysis.regions, *analysis.histograms)]:
        raise ValueError(f"{twice[0]!r} names both a region and a category. Rename one")
    if ERA in fit.split and not analysis.eras:
        raise ValueError("fit.split has `era`, but there is no table [eras]")
    channels = [SIGNAL_REGION, *categories, *analysis.regions]
    for key, names, known in (
        ("validation", fit.validation, list(analysis.regions)),
        ("edges", list(fit.edges) if isinstance(fit.edges, dict) else [], channels),
        ("channels", list(fit.channels), channels),
    ):
        for name in names:
            if name in analysis.histograms:
                raise ValueError(f"{name!r} was filled elsewhere, so fit.{key} can't name it")
            # The channels of `split` are known only once the events have been read.
            is_split = fit.split and key != "validation" and name.partition(",")[0] in known
            if not (name in known or is_split):
                raise ValueError(f"fit.{key} has no {name!r} to go by. {suggest(name, known)}")


def _check_floating_bins(analysis: "Analysis", fit: Fit) -> None:
    floating = [name for name, sample in analysis.samples.items() if sample.floating == "bins"]
    if not floating or not any(sample.files for sample in analysis.samples.values()):
        return
    binnings = dict(_binnings(analysis, fit))
    for name in _categories(analysis, fit) or [SIGNAL_REGION]:
        if list(binnings.values()).count(binnings[name]) < 2:
            raise ValueError(
                f'{analysis.stated_names[floating[0]]!r} has floating = "bins", but no other fitted '
                f"channel has the variable and the edges of {name!r}, so its free factors could "
                f"imitate any signal. Add a failing category or a control region with those"
            )


def _binnings(analysis: "Analysis", fit: Fit) -> Iterator[tuple[str, tuple[str, object]]]:
    """Yield the variable of each fitted channel, with its edges or else its number of bins."""
    names = [(SIGNAL_REGION, name) for name in _categories(analysis, fit) or [SIGNAL_REGION]]
    names += [(name, name) for name in analysis.regions if name not in fit.validation]
    for region, name in names:
        variable, bins, edges = fit.of_channel(region, name)
        yield name, (variable, edges or bins)
