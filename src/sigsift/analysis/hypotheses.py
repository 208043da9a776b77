"""The hypotheses of a scan: the signal samples at each value of the parameters."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sigsift.analysis.samples import Sample

ONE_SIGNAL = "signal"
MAX_HYPOTHESES = 200

Point = tuple[float, ...]  # in the order of `parameters_of`


@dataclass(frozen=True)
class Hypothesis:
    """Its `cross_section` is the sum of its samples', if all state one."""

    parameters: dict[str, float]
    samples: list[str]
    cross_section: float | None

    @property
    def point(self) -> Point:
        return tuple(self.parameters.values())


def parameters_of(samples: Mapping[str, Sample]) -> list[str]:
    """Return the names of the signals' parameters, as the first signal orders them."""
    return next((list(sample.parameters) for sample in samples.values() if sample.parameters), [])


def hypotheses_of(samples: Mapping[str, Sample]) -> dict[str, Hypothesis]:
    """Return each hypothesis under the name of its first sample. Without parameters there is none."""
    names, found = parameters_of(samples), dict[Point, list[str]]()
    for name, sample in samples.items():
        if sample.parameters:
            found.setdefault(tuple(sample.parameters[key] for key in names), []).append(name)

    def at(point: Point) -> Hypothesis:
        total = _cross_section({name: samples[name] for name in found[point]})
        return Hypothesis(dict(zip(names, point, strict=True)), found[point], total)

    return {
        samples[first].stated_name(first) if len(found) > 1 else ONE_SIGNAL: at(point)
        for point, (first, *_) in found.items()
    }


def _cross_section(samples: Mapping[str, Sample]) -> float | None:
    """Return the sum over some signals, or None if one has no cross-section or another in each era."""
    by_signal: dict[str, set[float | None]] = {}
    for name, sample in samples.items():
        by_signal.setdefault(sample.stated_name(name), set()).add(sample.cross_section)
    if any(len(sizes) > 1 or None in sizes for sizes in by_signal.values()):
        return None
    return sum(size or 0.0 for [size] in by_signal.values())


def check_parameters(samples: Mapping[str, Sample]) -> None:
    """Refuse signals with different parameters, and a group with several values of one."""
    names, points = parameters_of(samples), dict[str, dict[str, float]]()
    for name, sample in samples.items():
        if sample.role == "signal" and set(sample.parameters) != set(names):
            raise ValueError(f"every signal needs the parameters {names}, but {name!r} differs")
        if points.setdefault(sample.group or name, sample.parameters) != sample.parameters:
            raise ValueError(
                f"the group {sample.group or name!r} has signals with different parameters, but a "
                "group is one template. Give each hypothesis its own group, or none"
            )
    if (count := len(hypotheses_of(samples))) > MAX_HYPOTHESES:
        raise ValueError(f"there are {count} hypotheses, past the limit of {MAX_HYPOTHESES}")


def parameter_warnings(samples: Mapping[str, Sample]) -> Iterator[str]:
    """Warn of signals whose names differ only by a number, as those of a scan do, and of scaled ones."""
    for name, sample in samples.items():
        if sample.parameters and sample.cross_section and sample.scale != 1:
            yield (
                f"The limit on the cross-section takes the `scale` of {name!r} for an efficiency. "
                "If it is a k-factor, multiply it into `cross_section` instead."
            )
    alike: dict[str, dict[str, str]] = {}
    for name, sample in samples.items():
        if sample.role == "signal" and sample.train and not sample.parameters:
            alike.setdefault(re.sub(r"\d{2,}", "0", name), {})[sample.group or name] = name
    for first, *others in (list(names.values()) for names in alike.values()):
        if others:
            yield (
                f"The signals {first!r} and {others[0]!r} look like points of a scan, but one score "
                "is trained for all, which may suit some poorly. Give each its parameters, as in "
                "parameters = { mass = 500 }, or one `group` if they are one process."
            )


def is_within(point: Point, trained: Sequence[Point]) -> bool:
    """Tell whether a point lies in the convex hull of the trained points."""
    from scipy.optimize import nnls

    scales = np.abs(trained).max(0) + 1e-300
    corners = np.column_stack([trained / scales, np.ones(len(trained))]).T
    return bool(nnls(corners, np.append(point / scales, 1))[1] < 1e-6)


def described(parameters: Mapping[str, float]) -> str:
    """Return the values as a text, as `--at` takes them."""
    return ", ".join(f"{name}={value:g}" for name, value in parameters.items())
