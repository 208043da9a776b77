"""The metrics of `sigsift fit`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from sigsift.assessment.fit_sentences import fit_sentences
from sigsift.assessment.metrics import SIMULATED, without_nan
from sigsift.assessment.scan import headline_of_scan

if TYPE_CHECKING:
    from sigsift.assessment.fit import Fitted


@dataclass(repr=False)
class FitMetrics:
    """What `sigsift fit` found. Each field is as in a run's metrics."""

    fit: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    scan: dict[str, Any] = field(default_factory=dict)
    simulated: bool = False

    def add(self, fitted: Mapping[str, "Fitted"]) -> None:
        """Take the results and the warnings of each hypothesis."""
        for name, fit in fitted.items():
            self.fit[name] = without_nan(fit.entry)
            title = f"For {name}: " if len(fitted) > 1 else ""
            self.warnings += dict.fromkeys(title + finding.text for finding in fit.findings)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, with None for what is undefined."""
        return without_nan(asdict(self))

    def sentences(self) -> list[str]:
        """Return the results in words, the most important first."""
        of_scan = headline_of_scan(self.scan) if self.scan else ()
        return [*[SIMULATED] * self.simulated, *of_scan, *fit_sentences(self.fit)]

    def __repr__(self) -> str:
        return "\n".join(self.sentences())
