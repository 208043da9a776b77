"""`check` and `read`: the events as a training would see them, before any training. Both are blind."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.analysis.samples import Sample
from sigsift.assessment.metrics import SIMULATED
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.reading.completion import completed
from sigsift.reading.expression_guards import expression_warnings
from sigsift.reading.reader import EventReader, Step, class_factors, untrained
from sigsift.reading.source import Source
from sigsift.workflow.options import Options, describe, training_set
from sigsift.workflow.survey import Yield, blind_copies

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_UNLABELLED = "events"


@dataclass(frozen=True, repr=False)
class Overview:
    """What `check` finds. The signal region has no entry for a sample of collision data."""

    roles: dict[str, str]
    regions: dict[str, dict[str, Yield]]
    cut_flow: list[Step]
    features: list[str]
    untrained: list[str]
    simulated: bool
    warnings: list[str]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        regions = {
            region: {
                name: {
                    "role": self.roles[name],
                    "events": own.events,
                    "yield": own.total,
                    "error": own.error,
                }
                for name, own in samples.items()
            }
            for region, samples in self.regions.items()
        }
        values = asdict(self) | {"regions": regions}
        return {key: value for key, value in values.items() if key != "roles"}

    def __repr__(self) -> str:
        lines = [SIMULATED] if self.simulated else []
        for region, samples in self.regions.items():
            rows = [[region, "role", "events", "yield", "error"]]
            for name, role in self.roles.items():
                own = samples.get(name)
                cells = (
                    [f"{own.events:,}", f"{own.total:.6g}", f"{own.error:.3g}"]
                    if own
                    else ["blind"]
                )
                rows.append([name, role, *cells])
            lines += [*_aligned(rows), ""]
        if len(self.cut_flow) > 1:
            rows = [["cut flow, in yields", *self.cut_flow[0].yields]]
            rows += [
                [s.cut, *(f"{total:.6g}" for total in s.yields.values())] for s in self.cut_flow
            ]
            lines += [*_aligned(rows), ""]
        if self.untrained:
            lines.append(f"Kept out of training: {', '.join(self.untrained)}.")
        return "\n".join(
            [*lines, f"Features: {len(self.features)}. Warnings: {len(self.warnings)}."]
        )


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(len(rows[0]))]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def check(data: Any, validation: Any = None, **options: Any) -> Overview:
    """Do all that `train` does before it trains."""
    from sigsift.workflow.learning import prepare

    _refuse_unblinding("check", options)
    with scratch_folder() as scratch:
        dataset = prepare(data, options, validation, scratch, command="check").dataset
    source, analysis = dataset.source, dataset.source.analysis
    roles = {name: sample.role for name, sample in analysis.samples.items()}
    return Overview(
        {**roles} or {name: name for name in dataset.events.sample_names},
        dataset.survey.yields,
        EventReader(source, False, cut_flow=True).cut_flow(dataset.factors),
        analysis.features,
        untrained(analysis),
        dataset.simulated,
        dataset.warnings,
    )


def read(data: Any, **options: Any) -> "pd.DataFrame":
    """The selected events as a data frame: each feature in order, then `sample` and `weight`.

    `data` and `options` are those of `train`, but no label is needed. Undefined values are NaN,
    and the weights are normalised. Collision data are left out, since these events are the
    signal region.
    """
    import pandas as pd

    _refuse_unblinding("read", options)
    source = describe("read", data, options | {"model": None}).source
    is_labelled = _is_labelled(source)
    source = training_set(completed(source))[0] if is_labelled else completed(_one_sample(source))
    source = source.scaled()
    if len(source.analysis.data_samples) == len(source.analysis.samples) > 0:
        raise InputError(
            "The analysis has only collision data, which are blind. Add a simulated sample."
        )
    reader = EventReader(source, False)
    for warning in expression_warnings(source):
        logger.warning("%s", warning)
    events = reader.read()
    events = events.scaled(class_factors(source, events))
    for warning in blind_copies(source, events):
        logger.warning("%s", warning)
    # In backticks, such a name is still an expression for its column.
    names = [
        f"`{text}`" if text in ("sample", "weight") else text for text in source.analysis.features
    ]
    frame = pd.DataFrame(events.features, columns=names)
    frame["sample"] = np.array(events.sample_names, object)[events.samples]
    frame["weight"] = events.weights
    return frame


def _refuse_unblinding(command: str, options: Options) -> None:
    if options.get("unblind"):
        raise InputError(
            f"{command} is always blind. Unblind a finished run with `sigsift assess`."
        )


def _is_labelled(source: Source) -> bool:
    analysis = source.analysis
    has_own = source.is_higgsml and source.inputs[0].table.find("Label")
    return bool(analysis.samples or analysis.label or has_own)


def _one_sample(source: Source) -> Source:
    """Files without a label, as one sample whose weights stay as they are."""
    analysis = source.analysis
    if analysis.yields:
        raise InputError("`yields` are those of signal and background, so they need a `label`.")
    if source.is_higgsml:
        analysis = higgsml.with_defaults(analysis, source.inputs[0].table)
    sample = Sample(files=[source.name], role="background")
    return Source(
        analysis.changed(label=None, samples={_UNLABELLED: sample}),
        [replace(item, sample=_UNLABELLED) for item in source.inputs],
    )
