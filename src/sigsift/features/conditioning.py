"""Make any column easy for a network: tame its tail, and say where it is undefined."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sigsift.estimator import Derivation
from sigsift.features.scaling import add_limits, limited, seen_limits
from sigsift.kinematics import Array
from sigsift.storage.objects import storable

_SAMPLED_ROWS = 50_000
_SOFT_LIMIT = 3.0  # deviations, beyond which a column is compressed logarithmically


@storable(
    "Conditioner",
    fitted=("n_features_in_", "centres_", "widths_", "flagged_", "low_", "high_"),
    upgrades=[add_limits],
)
@dataclass(eq=False, repr=False)
class Conditioner(Derivation):
    """Logs of long-tailed positive columns, a soft limit on the others, and indicators.

    The first `skip` columns pass unchanged. There is one indicator for each distinct
    pattern of undefined values.
    """

    skip: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Look at each column's quantiles."""
        X = self._fit_inputs(X)
        self.low_, self.high_ = seen_limits(X.T)
        X = limited(X[:: -(-len(X) // _SAMPLED_ROWS)], self.low_, self.high_)
        self.centres_, self.widths_ = np.array(
            [_centre_and_width(column) for column in X.T]
        ).T.copy()
        patterns = {
            np.isnan(x).tobytes(): i for i, x in enumerate(X.T) if 0 < np.isnan(x).sum() < len(x)
        }
        self.flagged_ = sorted(patterns.values())
        return self

    def derive(self, columns: list[Array]) -> dict[str, Array]:
        result = {}
        for number, x in enumerate(columns):
            if number >= self.skip:
                x = limited(x, self.low_[number], self.high_[number])
                x = np.arcsinh((x - self.centres_[number]) / self.widths_[number])
            result[f"x{number}"] = x
        return result | {
            f"undefined(x{i})": np.isnan(columns[i]).astype(np.float64) for i in self.flagged_
        }


def _centre_and_width(column: np.ndarray) -> tuple[float, float]:
    """arcsinh is linear within a width of the centre, and a logarithm beyond."""
    values = column[~np.isnan(column)].astype(float)
    if not len(values) or values.min() == values.max():
        return 0.0, 1.0
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    if values.min() >= 0 and high - middle > 2 * (middle - low) and high > 0:
        return 0.0, float(np.median(values[values > 0])) / 4
    return float(middle), _SOFT_LIMIT * float((high - low) / 4.65 or values.std())
