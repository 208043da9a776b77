"""All that a report is drawn from."""

from dataclasses import dataclass
from typing import Any

from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance


@dataclass(frozen=True)
class Findings:
    """The contents of a run folder. `cut` is the one on the scores of `events`."""

    name: str
    sentences: list[str]
    metrics: dict[str, Any]
    manifest: dict[str, Any]
    events: Scored
    sample_names: tuple[str, ...]
    cut: float | None
    significance: Significance
    diagnostics: dict[str, Any]
