"""All that a report is drawn from."""

from dataclasses import dataclass

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.inference.assessment import Assessment
from sigsift.inference.inspection import Inspection
from sigsift.inference.metrics import Metrics
from sigsift.report.style import titled
from sigsift.stats.significance import Significance


@dataclass(frozen=True)
class Findings:
    """The contents of a run folder."""

    name: str
    metrics: Metrics
    assessment: Assessment
    inspection: Inspection
    significance: Significance
    settings: Settings
    analysis: Analysis
    inputs: dict[str, str]
    versions: dict[str, str]
    members_of: str | None  # the run that trained them, if it isn't this one

    def title(self, text: str) -> str:
        """For an axis: an expression's label and unit, if it is a definition that has them."""
        return titled(text, *self.analysis.title(text))
