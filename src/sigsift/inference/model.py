"""A HistFactory likelihood, compiled from a workspace in pyhf's JSON."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import special

from sigsift.errors import InputError, listed, suggest
from sigsift.histograms.workspace import Document, strengths_of
from sigsift.inference.flattening import check_binned, check_channels, flattened
from sigsift.inference.kernels.likelihood import cost_derivatives, costs_of
from sigsift.inference.kernels.yields import expected_yields, yield_derivatives
from sigsift.inference.parameters import ParameterSet, check_unique, parameter_sets

MOST_PARAMETERS = 10_000  # the Hessian is dense, and each impact is a fit


class Data(NamedTuple):
    """One experiment or, with a further first axis, many.

    `counts` has a value for each bin. `auxiliary` has one for each parameter: the measurement
    that constrains it, or 0 if there is none.
    """

    counts: np.ndarray
    auxiliary: np.ndarray


class Model:
    """The likelihood of a workspace's first measurement. It equals pyhf's, constants included.

    The signal strength has no bounds here, whatever the workspace states. It may go as far below
    zero as the yields allow, and a limit may lie at any size.

    Parameters
    ----------
    workspace
        A document that follows pyhf's schema.
    strengths
        The names of the signal strengths, in place of those that its measurement gives.

    Attributes
    ----------
    names : list of str
        The parameters, as pyhf names them. The next five arrays have a value for each.
    nominal, lower, upper, is_fixed : ndarray
        The initial values, with a strength of 1; the bounds; and which parameters aren't fitted.
    widths : ndarray
        The standard deviation of each constraint, or infinity for a free factor.
    strength : int
        The position of the signal strength.
    strengths : list of int
        That position, and those of any other signals' strengths in a joint fit.
    channels : dict of slice
        Each channel's bins.
    templates : list of tuple
        The channel and the name of each sample.
    observed : Data
        The workspace's observations.

    Raises
    ------
    InputError
        If the workspace contradicts itself, or has over 10,000 parameters.
    """

    def __init__(self, workspace: Document, strengths: Sequence[str] = ()) -> None:
        channels, measurement = workspace["channels"], workspace["measurements"][0]["config"]
        check_channels(channels)
        sets = parameter_sets(channels, measurement["parameters"])
        self.names = [label for parameters in sets for label in parameters.labels]
        if len(self.names) > MOST_PARAMETERS:
            raise InputError(
                f"The fit has {len(self.names):,} parameters, past the limit of {MOST_PARAMETERS:,}. "
                "Use fewer bins or channels."
            )
        first, *others = strengths or strengths_of(workspace)
        self.strength = _position_of_strength(first, sets, self.names)
        self.strengths = [self.strength, *(self.names.index(n) for n in others if n in self.names)]
        self.arrays = flattened(channels, sets)

        def joined(key: str) -> np.ndarray:
            return np.concatenate([parameters.setting(key) for parameters in sets])

        self.lower, self.upper = joined("bounds").T.copy()
        self.lower[self.strengths], self.upper[self.strengths] = -np.inf, np.inf
        self.is_fixed = joined("fixed")
        self.is_fixed[self.strengths] = False
        starts = joined("inits")
        self.nominal = np.where(self.is_fixed, starts, starts.clip(self.lower, self.upper))
        self.nominal[self.strengths] = 1.0
        with np.errstate(divide="ignore"):
            self.widths = (self.arrays.precisions + self.arrays.auxiliary_rates) ** -0.5

        self.channels: dict[str, slice] = {}
        self.templates: list[tuple[str, str]] = []
        for channel in channels:
            start = int(self.arrays.first_bins[len(self.templates)])
            self.channels[channel["name"]] = slice(
                start, start + len(channel["samples"][0]["data"])
            )
            self.templates += [(channel["name"], sample["name"]) for sample in channel["samples"]]
        self.observed = Data(self._observed_counts(workspace["observations"]), joined("auxdata"))

    def _observed_counts(self, observations: list[Document]) -> np.ndarray:
        check_unique("The workspace", "observation", observations)
        by_channel = {observation["name"]: observation["data"] for observation in observations}
        for name, bins in self.channels.items():
            if name not in by_channel:
                raise InputError(f"The workspace has no observation of the channel {name!r}.")
            check_binned(f"The observations of {name!r}", by_channel[name], bins.stop - bins.start)
            if min(by_channel[name]) < 0:
                raise InputError(f"The observations of {name!r} are counts, and can't be negative.")
        return np.concatenate([by_channel[name] for name in self.channels]).astype(float)

    @property
    def has_prior(self) -> np.ndarray:
        """For each parameter, whether a constraint holds it."""
        return np.isfinite(self.widths)

    @property
    def has_random_nuisances(self) -> bool:
        """Whether a fitted parameter has a constraint, whose auxiliary data would fluctuate."""
        return bool((self.has_prior & ~self.is_fixed).any())

    @property
    def centres(self) -> np.ndarray:
        """The value that each parameter's own constraint favours, or 0 without one."""
        rates = self.arrays.auxiliary_rates
        return self.observed.auxiliary / np.where(rates > 0, rates, 1)

    def with_strength(self, strength: float, values: np.ndarray | None = None) -> np.ndarray:
        """Return a copy of `values`, by default the nominal ones, with this signal strength."""
        changed = (self.nominal if values is None else values).copy()
        changed[self.strength] = strength
        return changed

    def without_signals(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of `values` in which every signal has a strength of 0."""
        changed = values.copy()
        changed[self.strengths] = 0
        return changed

    def measuring(self, place: int) -> "Model":
        """Return the same likelihood with another of its `strengths` as the parameter of interest."""
        model = copy(self)
        model.strength = place
        return model

    def holding(self, is_held: np.ndarray, values: np.ndarray) -> "Model":
        """Return the same likelihood with the parameters of a mask fixed at these values."""
        model = copy(self)
        model.is_fixed, model.nominal = (
            self.is_fixed | is_held,
            np.where(is_held, values, self.nominal),
        )
        return model

    def yields(self, values: np.ndarray) -> np.ndarray:
        """Return the expected yield of each bin."""
        return expected_yields(self.arrays, values)[0]

    def sample_yields(self, values: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        """Return the expected yields in the bins of each channel and sample."""
        cells = expected_yields(self.arrays, values)[1]
        by_template = np.split(cells, self.arrays.cell_starts[1:-1])
        return dict(zip(self.templates, by_template, strict=True))

    def template_totals(self, values: np.ndarray) -> np.ndarray:
        """Return the expected yield of each of the `templates`, summed over its bins."""
        return np.add.reduceat(
            expected_yields(self.arrays, values)[1], self.arrays.cell_starts[:-1]
        )

    def jacobian(self, values: np.ndarray) -> np.ndarray:
        """Return the derivatives of the yields, with the shape (bins, parameters)."""
        return yield_derivatives(self.arrays, values, np.zeros(self.arrays.bins))[0]

    def asimov(self, values: np.ndarray) -> Data:
        """Return the data that these values expect, which they therefore fit best."""
        rates = self.arrays.auxiliary_rates
        auxiliary = np.where(rates > 0, rates * values, values * self.has_prior)
        return Data(self.yields(values), auxiliary)

    def pseudo_data(self, values: np.ndarray, count: int, rng: np.random.Generator) -> Data:
        """Draw `count` experiments under these values. Their auxiliary data fluctuate too."""
        expected = self.asimov(values)
        auxiliary = np.tile(expected.auxiliary, (count, 1))
        is_poisson = (self.arrays.auxiliary_rates > 0) & ~self.is_fixed
        is_normal = (self.arrays.precisions > 0) & ~self.is_fixed
        auxiliary[:, is_poisson] = rng.poisson(auxiliary[:, is_poisson])
        auxiliary[:, is_normal] = rng.normal(auxiliary[:, is_normal], self.widths[is_normal])
        counts = rng.poisson(expected.counts, (count, self.arrays.bins))
        return Data(counts.astype(float), auxiliary)

    def costs(self, values: np.ndarray, data: Data) -> np.ndarray:
        """Return -ln L less that of the saturated model, for each experiment in `data`.

        It is infinite where a bin's yield is negative.
        """
        return costs_of(self.arrays, values, *map(np.atleast_2d, data))

    def nll(self, values: np.ndarray, data: Data) -> float:
        """Return -ln L, with all of its constants."""
        is_normal, is_poisson = self.arrays.precisions > 0, self.arrays.auxiliary_rates > 0
        normal = np.log(np.sqrt(2 * np.pi) * self.widths[is_normal]).sum()
        poisson = saturated_nll(np.append(data.counts, data.auxiliary[is_poisson]))
        return float(self.costs(values, data)[0] + normal + poisson)

    def derivatives(
        self, values: np.ndarray, data: Data, is_exact: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian of -ln L.

        Unless it `is_exact`, the Hessian is an approximation that is never negative.
        """
        # A minute count of Asimov data has a curvature that would drown all others.
        curvature_counts = data.counts if is_exact else data.counts * (data.counts > 0.01)
        gradient, upper = cost_derivatives(self.arrays, values, *data, curvature_counts, is_exact)
        return gradient, upper + np.triu(upper, 1).T


def saturated_nll(counts: np.ndarray) -> np.ndarray:
    """Return -ln L of Poisson counts that are expected exactly, summed over the last axis."""
    return np.sum(counts - special.xlogy(counts, counts) + special.gammaln(counts + 1), axis=-1)


def _position_of_strength(name: str, sets: list[ParameterSet], labels: list[str]) -> int:
    factors = [parameters.name for parameters in sets if parameters.kind == "normfactor"]
    if name in factors:
        return labels.index(name)
    if any(parameters.name == name for parameters in sets):
        raise InputError(
            f"The parameter of interest, {name!r}, must be a normfactor. "
            f"The workspace's are: {listed(factors) or 'none'}."
        )
    closest = f" {suggest(name, factors)}" if factors else ""
    raise InputError(
        f"No sample has the parameter of interest, {name!r}.{closest} If the workspace holds "
        "only the background, add a signal with --patch."
    )
