"""What the fits of a scan's hypotheses say together."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
from scipy import sparse, special

from sigsift.analysis.hypotheses import Hypothesis
from sigsift.assessment.binned import Binned
from sigsift.assessment.event_fit import efficiencies
from sigsift.assessment.fit import Fitted
from sigsift.assessment.scan import Figures, neighbours_of, scan_of
from sigsift.errors import FitError
from sigsift.inference.ensembles import Toys
from sigsift.inference.look_elsewhere import global_probability


def scan_of_fits(
    hypotheses: Mapping[str, Hypothesis],
    binned: Mapping[str, Binned],
    fitted: Mapping[str, Fitted],
    toys: Toys,
) -> Figures:
    """Return the exclusion and the global significance, or nothing if the signals have no parameters."""
    if not hypotheses:
        return {}
    hypotheses = {name: hypotheses[name] for name in fitted}
    neighbours = neighbours_of(hypotheses)
    scan = scan_of(
        hypotheses,
        yields={name: binned[name].channels.signal_yield for name in fitted},
        fits={name: fit.entry for name, fit in fitted.items()},
        efficiencies={
            name: efficiencies(binned[name], fit, neighbours.get(name, ()))
            for name, fit in fitted.items()
        },
    )
    try:
        return scan | {"global": _global(binned, fitted, toys)}
    except FitError:  # which that hypothesis's own result has warned of
        return scan


def _global(
    binned: Mapping[str, Binned], fitted: Mapping[str, Fitted], toys: Toys
) -> Figures | None:
    """Injected data have none: each hypothesis is then fitted to the Asimov data of its own signal."""
    observed = {name: fit.entry["observed"] or {} for name, fit in fitted.items()}
    local = {name: results.get("significance") for name, results in observed.items()}
    profiles = {
        name: fit.seen for name, fit in fitted.items() if fit.seen and local[name] is not None
    }
    if len(profiles) < 2:
        return None
    best = max(profiles, key=lambda name: local[name] or 0.0)
    found = global_probability(
        models=[profile.model for profile in profiles.values()],
        backgrounds=[profile.background() for profile in profiles.values()],
        shared=shared_background([binned[name] for name in profiles]),
        largest_q_0=max(profile.q_0() for profile in profiles.values()),
        local_p_value=float(special.ndtr(-(local[best] or 0.0))),
        toys=toys,
    )
    return {
        "hypothesis": best,
        "local_significance": local[best],
        "significance": max(float(-special.ndtri(found.p_value)), 0.0),
        **asdict(found),
    }


def shared_background(by_hypothesis: list[Binned]) -> np.ndarray:
    """Return the background that each two bins have in common, with all fitted bins in a row."""
    events, columns, roots, first_bin = [], [], [], 0
    for binned in by_hypothesis:
        channels, processes = binned.channels, binned.channels.processes
        factors = binned.builder.modelling.expected_factors(processes.groups) * ~processes.is_signal
        for name in binned.fitted:
            rows, region = channels.nominal[name], channels.regions.index(channels.region_of(name))
            places = binned.bins[name](rows)
            rows, places = rows[places >= 0], places[places >= 0]
            events.append(rows.positions * len(channels.regions) + region)
            columns.append(first_bin + places)
            roots.append(np.sqrt(np.abs(rows.weights * factors[rows.samples])))
            first_bin += len(binned.bins[name])
    cells = np.concatenate(events), np.concatenate(columns)
    matrix = sparse.csr_array((np.concatenate(roots), cells), (cells[0].max() + 1, first_bin))
    return np.asarray((matrix.T @ matrix).toarray())
