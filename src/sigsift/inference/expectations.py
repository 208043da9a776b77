"""What a workspace expects: its significance, and how far it constrains each nuisance."""

import warnings
from typing import Any

import numpy as np
import pyhf

from sigsift.errors import SigsiftError

_STEP = 1e-4


def expectations(document: dict[str, Any]) -> tuple[float, dict[str, float]]:
    """Validate and fit Asimov data with the nominal signal.

    Returns √q₀, and each systematic's uncertainty after the fit, where 1 is its prior.
    """
    with warnings.catch_warnings(
        action="ignore"
    ):  # pyhf's schema library, and the minimiser's trial steps
        model = pyhf.Workspace(document).model()
        truth = np.array(model.config.suggested_init())
        asimov = model.expected_data(truth)
        try:
            _, null = pyhf.infer.mle.fixed_poi_fit(
                0.0, asimov, model, return_fitted_val=True, tolerance=1e-9
            )
        except pyhf.exceptions.FailedMinimization as error:
            raise SigsiftError(
                f"pyhf can't fit this workspace ({error}). Try fewer --bins."
            ) from error
        q0 = float(null) + 2 * float(
            model.logpdf(truth, asimov)[0]
        )  # the truth fits Asimov data best
    return float(np.sqrt(max(q0, 0))), _constraints(model, truth)


def _constraints(model: Any, truth: np.ndarray) -> dict[str, float]:
    """From the Fisher information, which for Asimov data is the likelihood's curvature."""
    config, expected = model.config, model.expected_actualdata
    slopes = np.array(
        [
            (expected(truth + step) - expected(truth - step)) / (2 * _STEP)
            for step in _STEP * np.eye(len(truth))
        ]
    )
    priors, systematics = np.zeros(len(truth)), {}
    for name in config.par_order:
        parameters, place = config.param_set(name), config.par_slice(name)
        if parameters.constrained:
            priors[place] = 1 / np.square(parameters.width())
            if parameters.is_scalar:
                systematics[name] = place.start
    covariance = np.linalg.pinv(
        slopes / expected(truth) @ slopes.T + np.diag(priors), hermitian=True
    )
    return {name: float(np.sqrt(covariance[at, at])) for name, at in systematics.items()}
