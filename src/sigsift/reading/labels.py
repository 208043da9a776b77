"""From the texts of a label column to signal and background."""

import numpy as np

from sigsift.tables.base import normal_text

NO_CLASS = -1
_SPELLINGS = dict.fromkeys(("1", "s", "sig", "signal"), True) | dict.fromkeys(
    ("0", "-1", "b", "bg", "bkg", "background"), False
)


def classes_of(labels: np.ndarray, signal: str | None) -> np.ndarray:
    """Return, for each label's text: 1 for signal, 0 for background, or `NO_CLASS`."""
    texts, codes = _distinct(labels)
    if signal:
        classes = [text == normal_text(signal) if text else NO_CLASS for text in texts]
    else:
        classes = [_SPELLINGS.get(text, NO_CLASS) for text in texts]
    return np.array(classes, np.int8)[codes]


def _distinct(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct texts and each row's place among them. With two, that needs no sorting."""
    if len(labels):
        others = labels != labels[0]
        if (labels[others] == (second := labels[others.argmax()])).all():
            return [labels[0], second], others.astype(np.intp)
    texts, codes = np.unique(labels, return_inverse=True)
    return texts.tolist(), codes
