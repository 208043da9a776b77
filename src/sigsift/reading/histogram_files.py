"""Read one-dimensional ROOT histograms that were filled elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sigsift.analysis.paths import locate, split_suffix
from sigsift.errors import InputError, suggest
from sigsift.storage.remote import Location
from sigsift.tables.identity import identify


class Filled(NamedTuple):
    """A histogram without its underflow and overflow. `squares` is each bin's Σw²."""

    edges: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


class NoHistogramError(InputError):
    """A file has no histogram of that name."""


@dataclass
class HistogramFiles:
    """Reads histograms, and keeps the checksum of each file that it has read."""

    checksums: dict[str, str] = field(default_factory=dict)
    _names: dict[Location, list[str]] = field(default_factory=dict)

    def added(self, specs: Sequence[str], template: str = "{name}") -> Filled:
        """Return the sum of some histograms, each given as "file.root:name".

        The `template` makes the name to read of each nominal one, and may name another file too.
        """
        places = [place for spec in specs for place in self.places(spec)]
        if len(set(places)) < len(places):
            raise InputError(f"A histogram stands twice in {', '.join(specs)}. List it once.")
        first, *others = [self._read(*self._varied(*place, template)) for place in places]
        for other, (path, name) in zip(others, places[1:], strict=True):
            check_same_edges(f"{path}:{name}", other.edges, specs[0], first.edges)
        sums = np.sum([(part.sums, part.squares) for part in (first, *others)], axis=0)
        return Filled(first.edges, *sums)

    def places(self, spec: str) -> list[tuple[Location, str]]:
        """Return each file that a spec stands for, with the histogram's name."""
        pattern, name = split_suffix(spec)
        if not name:
            raise InputError(f'{spec} names no histogram. Write it as "file.root:histogram".')
        paths = locate(pattern)
        self.checksums |= {str(p): identify(p) for p in paths if str(p) not in self.checksums}
        return [(path, name) for path in paths]

    def _varied(self, path: Location, name: str, template: str) -> tuple[Location, str]:
        varied = template.replace("{name}", name)
        return self.places(varied)[0] if ".root:" in template else (path, varied)

    def _read(self, path: Location, name: str) -> Filled:
        from sigsift.tables.root_files import opened

        with opened(path) as file:
            if path not in self._names:
                classes = file.classnames(cycle=False)
                self._names[path] = [key for key, kind in classes.items() if kind.startswith("TH1")]
            if name.partition(";")[0] not in self._names[path]:
                raise NoHistogramError(
                    f"{path} has no one-dimensional histogram {name!r}. {suggest(name, self._names[path])}"
                )
            histogram = file[name]
            arrays = histogram.axis().edges(), histogram.values(), histogram.variances()
        filled = Filled(*(np.array(values, float) for values in arrays))
        if not np.isfinite([filled.sums, filled.squares]).all():
            raise InputError(f"{path}:{name} has a bin that isn't finite. Fill it again.")
        return filled


def check_same_edges(name: str, edges: np.ndarray, other_name: str, other: np.ndarray) -> None:
    """Refuse two histograms of one channel whose bins differ."""
    tolerance = 1e-5 * np.diff(other).min()
    if len(edges) != len(other) or not np.allclose(edges, other, rtol=0, atol=tolerance):
        raise InputError(
            f"{name} has {len(edges) - 1} bins from {edges[0]:g} to {edges[-1]:g}, which aren't the "
            f"{len(other) - 1} of {other_name}. All histograms of a channel need the same edges."
        )
