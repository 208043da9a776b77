"""The `[plots]` table."""

from sigsift.analysis.section import Section, Texts


class Plots(Section):
    """How figures are labelled. Matplotlib's mathematics may stand between two $ in each text."""

    experiment: str | None = None
    """Such as "ATLAS Internal", above every figure. Its first word is bold."""
    luminosity: str | None = None
    """A text such as `'13 TeV, 140 fb$^{-1}$'`, above every figure."""
    titles: dict[str, str] = {}
    """What stands in figures for a feature, an object, a region or a group, with any unit."""
    units: dict[str, str] = {}
    """The unit of a fit's variable, of a scan's parameter, or of the `cross_section`."""
    log: Texts = []
    """The features whose histograms have a logarithmic y axis."""
