"""The name under which `workflow/streaming.py` imports `stats.signs`."""

from sigsift.stats.signs import unsigned

__all__ = ["unsigned"]
