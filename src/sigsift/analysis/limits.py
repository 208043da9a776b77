"""The stated limits on input."""

import os

from sigsift.errors import InputError
from sigsift.tasks.resources import usable_memory

MAX_COLUMNS = 20_000
MAX_FEATURES = 2_000
MAX_EXPRESSION_LENGTH = 2_000
MAX_EXPRESSION_DEPTH = 50
MAX_ANALYSIS_BYTES = 1_000_000
MAX_SAMPLES = MAX_SYSTEMATICS = 2_000
MAX_REGIONS = MAX_CATEGORIES = 200
MAX_CHANNELS = 1_000
MAX_SPLIT_VALUES = 50
MEMORY_VARIABLE = "SIGSIFT_MAX_MEMORY_GB"


def memory_limit() -> float:
    """Return the bytes that loaded events may take: by default a quarter of what this job may use."""
    if (setting := os.environ.get(MEMORY_VARIABLE)) is None:
        return usable_memory() / 4
    try:
        return float(setting) * 1e9
    except ValueError:
        raise InputError(f"{MEMORY_VARIABLE} must be a number, but is {setting!r}.") from None


def check_memory(events: int, features: int, source: str) -> None:
    """Refuse events that wouldn't fit."""
    needed, limit = events * (4 * features + 40), memory_limit()
    if needed > limit:
        raise InputError(
            f"{source}: {events:,} events of {features} features take {needed / 1e9:.3g} GB, past "
            f"the memory limit of {limit / 1e9:.3g} GB. Tighten the selection, use fewer "
            f"features, or raise {MEMORY_VARIABLE}."
        )


def most_loaded(events: int, width: int) -> int:
    """Return how many of the events on disk one part of a Federation may load."""
    return int(min(events, max(1000, memory_limit() / (4 * width + 40))))
