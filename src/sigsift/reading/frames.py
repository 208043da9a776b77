"""Samples that are given in Python, as a dictionary of data frames."""

import re
from collections.abc import Mapping
from typing import Any

from sigsift.analysis.paths import FRAME
from sigsift.analysis.samples import Sample
from sigsift.errors import InputError, check_choice, listed
from sigsift.tables.arrow_tables import is_awkward

# As a background, the first would spoil the training, and the second would be unblinded.
_LOOKS_LIKE_ANOTHER_ROLE = re.compile(r"(?<![a-z])(sig(nal)?s?|data|obs(erved)?)(?![a-z])", re.I)


def are_samples(data: Any, names: Any = ()) -> bool:
    """Tell whether `data` maps samples to their events, and not columns to their values.

    Awkward arrays of records could be either, and are samples if one is called `signal`, or by one
    of these `names`.
    """
    if not isinstance(data, Mapping):
        return False
    frames = [key for key, v in data.items() if isinstance(v, Mapping) or hasattr(v, "columns")]
    records = [key for key, v in data.items() if is_awkward(v) and v.fields and v.ndim == 1]
    if not (frames or any(str(key).casefold() == "signal" or key in names for key in records)):
        return False
    others = [key for key in data if key not in (*frames, *records)]
    if others and frames:
        raise InputError(
            f"{frames[0]!r} is a table, but {others[0]!r} isn't. Give a dictionary of data frames, "
            "one for each sample, or of arrays, one for each column."
        )
    return not others


def samples_of(
    data: Mapping[Any, Any], signal: object, known: Mapping[str, Sample]
) -> dict[str, Sample]:
    """The key `signal`, or the one that `signal` names, is the signal, and `data` collision data.

    The others are backgrounds. One that is `known` keeps its role and its weights.
    """
    names = list(map(str, data))
    if signal is not None:
        check_choice("signal", str(signal), names)
    samples = {}
    for name in names:
        is_signal = name.casefold() == "signal" if signal is None else name == str(signal)
        role = "signal" if is_signal else "data" if name.casefold() == "data" else "background"
        if name not in known and role == "background" and _LOOKS_LIKE_ANOTHER_ROLE.search(name):
            raise InputError(
                f"The sample {name!r} would be a background. Rename it if it is one. Otherwise "
                'give the signal as one frame called "signal" (or name it with signal=NAME), and '
                'collision data as one called "data".'
            )
        described = known.get(name) or Sample.model_validate({"files": FRAME, "role": role})
        samples[name] = described.changed(files=[FRAME], friends=[])
    if not known and all(sample.role != "signal" for sample in samples.values()):
        raise InputError(
            f'None of the samples {listed(names)} is the signal. Call one "signal", or name it '
            "with signal=NAME."
        )
    return samples
