"""Les Houches event files as tables, through pylhe."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import awkward as ak
import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.errors import require
from sigsift.storage.remote import Location, on_disk
from sigsift.tables.base import Chunk, Table
from sigsift.tables.failures import reading

_EVENTS_AT_ONCE = 10_000  # each is a few kilobytes of Python objects
_OF_EVENTS = {
    "weight": "weight",
    "process": "pid",
    "scale": "scale",
    "aqed": "aqed",
    "aqcd": "aqcd",
}
_MOMENTUM = ("px", "py", "pz", "e")
_OF_PARTICLES = (*_MOMENTUM, "m", "id", "status", "mother1", "mother2", "spin")
_WHOLE_NUMBERS = ("pid", "id", "status", "mother1", "mother2")
_FINAL_STATE = {  # by the size of the PDG id
    "Electron": (11,),
    "Muon": (13,),
    "Tau": (15,),
    "Photon": (22,),
    "Jet": (1, 2, 3, 4, 5, 21),
}
_INVISIBLE = (12, 14, 16, 1_000_022)  # neutrinos and the lightest neutralino
_DEPTHS = {
    **dict.fromkeys([*_OF_EVENTS, "MET_px", "MET_py"], 0),
    "weights": 1,
    **{f"Particle_{field}": 1 for field in _OF_PARTICLES},
    **{f"{kind}_{field}": 1 for kind in _FINAL_STATE for field in (*_MOMENTUM, "id")},
}


class LesHouchesTable(Table):
    """Each event's header, all its particles, and its final state by kind.

    `weights` lists an event's further weights in the order of the file's first event, and `MET` is the sum of its
    invisible particles.
    """

    case_matters = True  # and so, as in a ROOT file, the features must be listed

    def __init__(self, path: Location) -> None:
        require("pylhe", "lhe")
        self._path = path
        super().__init__(str(path), path, list(_DEPTHS))

    def type_of(self, column: str) -> str:
        return "list of numbers" if _DEPTHS[column] else "number"

    def depth(self, column: str) -> int | None:
        return _DEPTHS[column]

    def place(self, row: int) -> str:
        return f"{self.name}, event {row + 1}"

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        start, weight_ids = 0, None
        for events in self._batches():
            weight_ids = weight_ids or list(events[0].weights)
            columns = _Columns(events, weight_ids)
            values = {
                name: self.convert(columns[name], name, k, start) for name, k in wanted.items()
            }
            yield Chunk(start, len(events), values)
            start += len(events)

    def _batches(self) -> Iterator[list[Any]]:
        """pylhe only warns of a file that is cut short."""
        events = None
        while True:
            with reading(self._path, "a Les Houches file"), warnings.catch_warnings():
                warnings.filterwarnings("error", "Parse Error", RuntimeWarning)
                file = require("pylhe", "lhe").LHEFile
                events = events or iter(file.fromfile(on_disk(self._path)).events)
                batch = list(islice(events, _EVENTS_AT_ONCE))
            if not batch:
                return
            yield batch


class _Columns:
    """Makes each column of some events when it is asked for."""

    def __init__(self, events: Sequence[Any], weight_ids: Sequence[str]) -> None:
        self._events, self._weight_ids = events, weight_ids
        self._particles = [particle for event in events for particle in event.particles]
        self._counts = [len(event.particles) for event in events]

    def __getitem__(self, name: str) -> Any:
        if name in _OF_EVENTS:
            return _array([event.eventinfo for event in self._events], _OF_EVENTS[name])
        if name == "weights":
            weights = [
                [e.weights.get(key, np.nan) for key in self._weight_ids] for e in self._events
            ]
            items = np.array([weight for of_event in weights for weight in of_event], float)
            return ak.unflatten(items, list(map(len, weights)))
        kind, _, field = name.partition("_")
        values = self._of_particles(field)
        if kind == "Particle":
            return values
        ids, status = np.abs(_array(self._particles, "id")), _array(self._particles, "status")
        is_of_kind = np.isin(ids, _INVISIBLE if kind == "MET" else _FINAL_STATE[kind])
        values = values[ak.unflatten(is_of_kind & (status == 1), self._counts)]
        return ak.to_numpy(ak.sum(values, axis=1)) if kind == "MET" else values

    def _of_particles(self, field: str) -> Any:
        return ak.unflatten(_array(self._particles, field), self._counts)


def _array(records: Sequence[Any], field: str) -> np.ndarray:
    kind = np.int64 if field in _WHOLE_NUMBERS else np.float64
    return np.array([getattr(record, field) for record in records]).astype(kind)
