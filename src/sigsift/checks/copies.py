"""Signs that events were read twice, though not equal in every column."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from sigsift.checks.candidates import EXAMINED_ROWS, MOST_CANDIDATES
from sigsift.checks.duplicates import beyond_chance
from sigsift.checks.faults import Fault, Finding
from sigsift.events import Events
from sigsift.reading.source import Input, Source
from sigsift.stats.fingerprints import fingerprints, mixed
from sigsift.storage.disk_rows import chunks_of

CROWD = 5  # rows with equal features
_RANKED_ROWS = 2_000
_ROUNDED_BITS = 15  # of float32's 24: what a conversion leaves of a derived feature


def renumbered(events: Events, has_id: bool) -> int:
    """Return how many of the examined rows repeat another's features, if that can't be chance."""
    rows = np.random.default_rng(0).permutation(len(events))[:EXAMINED_ROWS]
    features = events.features[rows]
    marks = events.marks[rows]
    _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
    copies = events.ids[rows] != events.ids[rows][firsts[which]]
    if not has_id:  # equal rows then share a fold, so that two samples may well use them
        copies &= events.inputs[rows] == events.inputs[rows][firsts[which]]
    copies &= np.bincount(which)[which] < CROWD
    if copies.sum() <= 0.002 * len(rows):
        return 0
    columns = features.T[_unrelated(features[firsts[:_RANKED_ROWS]])]
    return int(np.sum(copies & beyond_chance(columns, firsts, len(rows))))


def _unrelated(features: np.ndarray) -> np.ndarray:
    """A mask of the features that aren't an earlier one on another scale, as log(x) is."""
    ranks = rankdata(np.nan_to_num(features), axis=0) - (len(features) + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    return ~np.triu(np.abs(ranks.T @ ranks) > 0.999, 1).any(0)


def copy_warnings(source: Source, events: Events) -> Iterator[Finding]:
    """Find the two inputs with the most events in common, within a class and across the classes."""
    if events.inputs.min() == events.inputs.max():
        return
    within, across = [], []
    for marks in (events.marks, _rounded_marks(events)):
        for count, first, second in _overlaps(marks, events):
            one, other = source.inputs[first // 2], source.inputs[second // 2]
            if one is other or _weight_of(one, source) != _weight_of(other, source):
                continue
            names = one.table.name, other.table.name
            if names[0] == names[1]:
                names = f"the sample {one.sample!r}", f"the sample {other.sample!r}"
            if first % 2 == second % 2:
                within.append((count, *names))
            else:
                across.append((count, *(names if first % 2 else names[::-1])))
    if within:
        count, name, other_name = max(within)
        yield Fault(
            "copies",
            f"At least {count:,} rows repeat the features of another input's: {name} and "
            f"{other_name} seem to hold the same events, which then count twice. Remove the copy, "
            "or narrow the globs or the samples' selections.",
        )
    if across:
        count, name, other_name = max(across)
        yield Fault(
            "signal_in_background",
            f"At least {count:,} rows are both signal, in {name}, and background, in {other_name}, "
            "by their features. Take the signal out of the background, as with that sample's `select`.",
        )


def _weight_of(item: Input, source: Source) -> str | None:
    sample = source.analysis.samples.get(item.sample or "")
    return (sample and sample.weight) or source.analysis.weight


def _rounded_marks(events: Events) -> np.ndarray:
    """Fingerprints that mostly survive a change in the precision of the columns."""
    marks = []
    for chunk in chunks_of(events.features):
        fractions, exponents = np.frexp(chunk)
        with np.errstate(over="ignore"):
            rounded = np.ldexp(np.round(fractions * 2**_ROUNDED_BITS), exponents - _ROUNDED_BITS)
        marks.append(fingerprints(rounded))
    return np.concatenate(marks)


def _overlaps(marks: np.ndarray, events: Events) -> Iterator[tuple[int, int, int]]:
    """How many marks two parts share, if far more than by chance. A part is 2 * input + label.

    By Cauchy and Schwarz, chance ties no more pairs of rows across two parts than the geometric
    mean of the ordered pairs that it ties within each, however discrete the features are.
    """
    ordered = np.sort(marks)
    values, repeats = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    rows = np.flatnonzero(np.isin(marks, values[repeats < MOST_CANDIDATES]))
    if not len(rows):
        return
    parts = 2 * events.inputs[rows] + events.labels[rows]
    # An event's candidates may be equal, and that is no chance.
    once = np.unique(mixed(marks[rows], parts, events.ids[rows]), return_index=True)[1]
    places = np.searchsorted(values, marks[rows[once]]), parts[once]
    counts = sparse.csr_array((np.ones(len(once)), places))
    inner = (counts * counts).sum(0) - counts.sum(0) + 2  # with one pair more than those found
    shared = sparse.triu(counts.sign().T @ counts.sign(), 1, "coo")
    beyond = shared.data > 5 * np.sqrt(inner[shared.row] * inner[shared.col]) + 10
    for at in np.flatnonzero(beyond):
        yield int(shared.data[at]), int(shared.row[at]), int(shared.col[at])
