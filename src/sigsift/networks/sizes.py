"""Settings that follow the number of training events. docs/measured-classifiers.md tests them."""

from dataclasses import dataclass
from math import log2

_REFERENCE_EVENTS = 18_000


@dataclass(frozen=True)
class Sizes:
    """Each setting is a bounded power of the number of `events`."""

    events: int

    def grown(self, reference: float, power: float, least: float, most: float) -> float:
        """Return a setting that is `reference` at 18,000 events.

        It moves in steps of √2 in their number, so that folds and copies share their compiled code.
        """
        octaves = round(2 * log2(self.events / _REFERENCE_EVENTS)) / 2
        return min(max(reference * 2 ** (octaves * power), least), most)
