"""What an analysis names: definitions, objects and collections."""

from sigsift.analysis.section import Section


class PhysicsObject(Section):
    """A particle's expressions. They become features, if they aren't already."""

    pt: str
    """Transverse momentum."""
    eta: str | None = None
    """Pseudorapidity; missing energy has none."""
    phi: str
    """Azimuth, in radians."""
