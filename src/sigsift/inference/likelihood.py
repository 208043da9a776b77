"""A workspace's likelihood, which is pyhf's, with a minimiser that uses its structure.

Every constraint is a Gaussian, so the slopes of the expected yields give both the gradient and the
Fisher information. Newton's steps on those converge in a few evaluations.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyhf

from sigsift.errors import FitError, listed
from sigsift.inference.workspace import Document

_BATCH = 32  # parameter vectors that pyhf evaluates at once, which bounds its memory
_STEP = 1e-5  # of a nuisance that is interpolated; the yields are linear in each of the others
_CONVERGED, _NEARLY_CONVERGED = 1e-9, 1e-4  # the estimated distance to the minimum of -2 ln L
_MOST_STEPS = 300
_DEGENERATE = 1e-10  # an eigenvalue of the information's correlations


@contextmanager
def in_numpy() -> Iterator[None]:
    """pyhf in NumPy's float64, for the length of the block only."""
    backend, optimizer = pyhf.get_backend()
    is_other = (backend.name, backend.precision) != ("numpy", "64b")
    # pyhf's schema library warns, and so does a trial step to a negative yield.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if is_other:
            pyhf.set_backend("numpy", precision="64b")
        try:
            yield
        finally:
            if is_other:
                pyhf.set_backend(backend, optimizer)


@dataclass(frozen=True)
class Minimum:
    """The parameters' values, and -2 ln L there."""

    values: np.ndarray
    cost: float


class Likelihood:
    """Use it `in_numpy`. Data are the bins' counts and then the auxiliary data, as in pyhf.

    The signal strength has no upper bound here, since the workspace's is set from the results.
    """

    def __init__(self, document: Document) -> None:
        workspace = pyhf.Workspace(document)
        self.model = workspace.model(validate=False)
        config = self.model.config
        self.observed = np.array(workspace.data(self.model), float)
        self.names, self.strength = list(config.par_names), int(config.poi_index)
        self.nominal = np.array(config.suggested_init(), float)
        self.lower, self.upper = np.array(config.suggested_bounds(), float).T
        self.upper[self.strength] = np.inf
        self.is_fixed = np.array(config.suggested_fixed(), bool)
        self.widths = np.full(len(self.names), np.inf)  # of the constraints
        self.constrained = np.zeros(0, int)  # the parameter of each auxiliary datum
        for name in config.auxdata_order:
            places = np.arange(len(self.names))[config.par_slice(name)]
            self.widths[places] = config.param_set(name).width()
            self.constrained = np.append(self.constrained, places)
        self._bins = config.nmaindata
        self._plan_slopes(document)
        self._batched = workspace.model(batch_size=self._batch, validate=False)

    def _plan_slopes(self, document: Document) -> None:
        """Parameters that act on different bins move together, in one evaluation."""
        config, count = self.model.config, len(self.names)
        self._reach, self._steps = np.ones((count, self._bins), bool), np.ones(count)
        for channel in document["channels"]:
            bins = np.eye(self._bins, dtype=bool)[config.channel_slices[channel["name"]]]
            for modifier in (m for sample in channel["samples"] for m in sample["modifiers"]):
                if modifier["type"] == "staterror":
                    self._reach[config.par_slice(modifier["name"])] = bins
                elif modifier["type"] != "normfactor":
                    self._steps[config.par_slice(modifier["name"])] = _STEP
        taken, self._rows = np.zeros((count + 1, self._bins), bool), np.zeros(count, int)
        taken[0] = True  # the first row moves nothing
        for number, reach in enumerate(self._reach):
            self._rows[number] = row = np.argmin((taken & reach).any(1))
            taken[row] |= reach
        rows = self._rows.max() + 1
        self._batch = int(np.ceil(rows / np.ceil(rows / _BATCH)))

    def at_strength(self, strength: float) -> np.ndarray:
        """The nominal values, with this signal strength."""
        return np.where(np.arange(len(self.names)) == self.strength, strength, self.nominal)

    def asimov(self, values: np.ndarray) -> np.ndarray:
        """The data that these values expect."""
        return np.asarray(self.model.expected_data(values))

    def cost(self, values: np.ndarray, data: np.ndarray) -> float:
        """-2 ln L, and infinity where a yield is negative."""
        cost = -2 * float(self.model.logpdf(values, data)[0])
        return cost if np.isfinite(cost) else np.inf

    def least_cost(self, data: np.ndarray) -> float:
        """Of the saturated model, which expects exactly the data."""
        values, counts = self.nominal.copy(), data[: self._bins]
        values[self.constrained] = data[self._bins :]
        own = pyhf.tensorlib.poisson_logpdf(counts, counts).sum()
        return -2 * float(own + self.model.constraint_logpdf(data[self._bins :], values))

    def slopes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's yield, and its derivatives of shape (parameters, bins)."""
        batches = self._rows.max() // self._batch + 1
        points = np.tile(values, (batches * self._batch, 1))
        points[self._rows, np.arange(len(values))] += self._steps
        yields = np.vstack(
            [self._batched.expected_actualdata(p) for p in np.split(points, batches)]
        )
        return yields[0], self._reach * (yields[self._rows] - yields[0]) / self._steps[:, None]

    def covariance(self, values: np.ndarray, is_fixed: np.ndarray | bool = False) -> np.ndarray:
        """From the Fisher information, which for Asimov data is the likelihood's curvature."""
        yields, slopes = self.slopes(values)
        free = np.flatnonzero(~(self.is_fixed | is_fixed))
        information = (slopes / yields @ slopes.T + np.diag(self.widths**-2))[np.ix_(free, free)]
        scales = np.sqrt(np.diag(information)).clip(np.finfo(float).tiny ** 0.25)
        sizes, directions = np.linalg.eigh(information / np.outer(scales, scales))
        if len(free) and not sizes[0] > _DEGENERATE:
            names = listed(self.names[n] for n in free[np.abs(directions[:, 0]) > 0.1])
            raise FitError(f"its bins can't determine {names}. Add bins or a control region")
        result = np.zeros((len(values), len(values)))
        result[np.ix_(free, free)] = directions / sizes @ directions.T / np.outer(scales, scales)
        return result

    def minimum(
        self, data: np.ndarray, start: np.ndarray, fixed: Mapping[int, float] | None = None
    ) -> Minimum:
        """Within the bounds, with the parameters at the `fixed` places held at those values."""
        held, starts = self.is_fixed.copy(), np.clip([start, self.nominal], self.lower, self.upper)
        for place, value in (fixed or {}).items():
            held[place], starts[:, place] = True, value
        best = Minimum(starts[0], self.cost(starts[0], data))
        if best.cost == np.inf:
            best = Minimum(starts[1], self.cost(starts[1], data))
        distance = np.inf
        for _ in range(_MOST_STEPS if best.cost < np.inf else 0):
            step, distance = self._newton_step(best.values, data, held)
            if distance < _CONVERGED or not (better := self._along(step, best, data)):
                break
            best = better
        if not distance < _NEARLY_CONVERGED:
            raise FitError(
                "it found no minimum. A variation may take a bin's yield to zero; try fewer bins"
            )
        return best

    def _newton_step(
        self, values: np.ndarray, data: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """And what it is expected to take off -2 ln L."""
        (yields, slopes), counts = self.slopes(values), data[: self._bins]
        centres, precisions = self.nominal.copy(), self.widths**-2
        centres[self.constrained] = data[self._bins :]
        gradient = slopes @ (1 - counts / yields) + (values - centres) * precisions
        weights = np.maximum(counts, 0.1 * yields) / yields**2  # an empty bin has no curvature
        curvature = slopes * weights @ slopes.T + np.diag(precisions)
        scales = np.sqrt(np.diag(curvature))
        at_lower, at_upper = values <= self.lower, values >= self.upper
        outward = (at_lower & (gradient > 0)) | (at_upper & (gradient < 0))
        free = ~held & (scales > 0)
        while True:
            free &= ~outward
            own, step = np.ix_(free, free), np.zeros(len(values))
            scaled = curvature[own] / np.outer(scales, scales)[own] + _DEGENERATE * np.eye(
                free.sum()
            )
            step[free] = -np.linalg.solve(scaled, gradient[free] / scales[free]) / scales[free]
            if not (outward := (at_lower & (step < 0)) | (at_upper & (step > 0))).any():
                return step, float(-gradient @ step)

    def _along(self, step: np.ndarray, start: Minimum, data: np.ndarray) -> Minimum | None:
        for share in 0.5 ** np.arange(30):
            values = np.clip(start.values + share * step, self.lower, self.upper)
            if (cost := self.cost(values, data)) < start.cost:
                return Minimum(values, cost)
        return None

    def by_sample(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Each sample's yield in every bin."""
        yields: Any = self.model.main_model.expected_data(values, return_by_sample=True)
        return dict(zip(self.model.config.samples, yields, strict=True))

    def bins_of(self, channel: str) -> slice:
        """pyhf sorts the channels by name."""
        return self.model.config.channel_slices[channel]
