"""A bag's outputs, by name."""

from dataclasses import dataclass

import numpy as np

from sigsift.analysis.samples import CLASS_NAMES


@dataclass(frozen=True)
class OutputLayout:
    """Says which of a bag's columns holds which output.

    A bag gives the probability of each of its `classes`. A scan's bag does so for each of the
    hypotheses in `scan`, one after another. The `slopes` of `robust_to` follow at the end.
    """

    classes: tuple[str, ...] = CLASS_NAMES
    scan: tuple[str, ...] = ()
    slopes: int = 0

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.classes) * max(len(self.scan), 1) + self.slopes

    def class_columns(self, hypothesis: str) -> slice:
        """Return where the classes' probabilities stand under a hypothesis."""
        start = len(self.classes) * self.scan.index(hypothesis) if self.scan else 0
        return slice(start, start + len(self.classes))

    def columns(self, hypothesis: str) -> np.ndarray:
        """Return the columns that a hypothesis's score may use: its classes, and then the slopes."""
        every = np.arange(self.width)
        return np.append(every[self.class_columns(hypothesis)], every[self.width - self.slopes :])

    def by_class(self, outputs: np.ndarray, hypothesis: str) -> dict[str, np.ndarray]:
        """Return each class's probability under a hypothesis, from outputs of shape (rows, width)."""
        return dict(zip(self.classes, outputs[:, self.class_columns(hypothesis)].T, strict=True))
