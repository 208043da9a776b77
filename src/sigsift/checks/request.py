"""Settings that can't go together, which are refused before any file is read."""

from itertools import chain

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError, check_choice
from sigsift.expressions.scores import evaluate, stored_parts
from sigsift.reading.written_out import needs_files


def checked_search(analysis: Analysis, settings: Settings) -> Analysis:
    """Refuse a search that can't be trained. `robust_to` is judged by a fit, so it brings one."""
    in_memory = {
        "the signals' `parameters`": analysis.parameters,
        "`robust_to`": settings.robust_to,
    }
    for name, is_set in in_memory.items():
        if is_set and settings.stream:
            raise InputError(
                f"sigsift can't combine {name} with --stream, since that training needs its events "
                "in memory. Drop one of them."
            )
    if analysis.decorrelate and settings.folds == 1:
        raise InputError("`decorrelate` learns from out-of-fold scores. Use at least 2 folds.")
    if analysis.histograms:
        raise InputError(
            "A classifier needs events, so `train` takes no [histograms]. Move those channels to a "
            "file of their own, and combine it with the run: sigsift fit RUN THAT_FILE."
        )
    for name in () if needs_files(analysis) else settings.robust_to:
        if not analysis.systematics:
            raise InputError(f"robust_to names {name!r}, but the analysis has no [systematics].")
        check_choice("A systematic in robust_to", name, analysis.systematics)
        if kind := analysis.systematics[name].kind_of_set:
            raise InputError(
                f"robust_to needs a variation of each event, but the {kind} of {name!r} exists only "
                "in bins. Declare one of its members as a systematic."
            )
    if settings.robust_to and not analysis.fit:
        return analysis.changed(fit=Fit.checked({}, "The fit"))
    return analysis


def check_can_be_judged(analysis: Analysis, settings: Settings) -> None:
    """Refuse a threshold that nothing could be said of, and a fit that can't be made."""
    if fit := analysis.fit:
        if not analysis.is_weighted:
            raise InputError("A fit needs yields. Give --weight EXPR or --yields S B.")
        if settings.folds == 1:
            raise InputError("A fit needs out-of-fold scores. Train with at least 2 folds.")
        if fit.categories == "class" and settings.classes != "groups":
            raise InputError('categories = "class" needs a model with classes = "groups".')
        nothing = np.zeros(0, np.float32)
        for text in fit.texts:
            evaluate(text, nothing, dict.fromkeys(chain(*stored_parts(fit)), nothing))
    if settings.inject and not analysis.fit:
        raise InputError("--inject gives values to a fit's parameters, so add --fit.")
    if isinstance(settings.cut, float) and not analysis.is_weighted:
        raise InputError("A cut needs yields to be judged by. Give --weight EXPR or --yields S B.")


def check_sideband(analysis: Analysis, settings: Settings) -> None:
    """Refuse a sideband that has nothing to show, or whose end can't be trusted."""
    if analysis.sideband and not analysis.data_samples:
        raise InputError(
            'A sideband shows collision data, but no sample has role = "data". Add one, or remove '
            "`sideband`."
        )
    if analysis.sideband and settings.folds == 1 and not settings.unblind:
        raise InputError(
            "A sideband ends by the signal's out-of-fold scores, and a single fold leaves none. "
            "Use at least 2 folds, or remove `sideband`."
        )
