"""Settings that follow the number of training events. docs/auto.md has the measurements."""

from dataclasses import dataclass

_REFERENCE_EVENTS = 18_000


@dataclass(frozen=True)
class Sizes:
    """Each setting is a bounded power of the number of `events`."""

    events: int

    def grown(self, reference: float, power: float, least: float, most: float) -> float:
        """A setting that is `reference` at 18,000 events."""
        return min(max(reference * (self.events / _REFERENCE_EVENTS) ** power, least), most)
