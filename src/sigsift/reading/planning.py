"""From an analysis and its tables to the plan of a run."""

from sigsift.analysis.plan import Plan
from sigsift.analysis.settings import Settings
from sigsift.expressions.scores import stored_parts
from sigsift.higgsml import layout as higgsml
from sigsift.reading.source import Source


def plan_of(source: Source, settings: Settings, keyed: bool) -> Plan:
    """Return the plan with every region, variation and value that a complete source states."""
    analysis = source.analysis
    usual = higgsml.MASS if higgsml.MASS in analysis.features else None
    sculpted = [analysis.sculpt or analysis.decorrelate or usual, analysis.decorrelate]
    fitted = stored_parts(analysis.fit)
    return Plan(
        analysis=analysis,
        keyed=keyed,
        control_regions=analysis.control_regions,
        sides=tuple(source.sides),
        fit_variables=tuple(fitted.variable),
        fit_conditions=tuple(fitted.categories),
        sculpted=tuple(dict.fromkeys(filter(None, sculpted))),
        unblind=settings.unblind,
        streamed=settings.stream,
    )
