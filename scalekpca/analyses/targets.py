"""Labels as numbers: the codes of classes, or the values of a quantity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalekpca.io.labels import DOUBTFUL

_MOST_NUMBERED_CLASSES = 20  # more different numbers may be a quantity
_ROWS_PER_CLASS = 5  # with fewer, whole numbers are a quantity too
_GUESS_MARGIN = 0.002  # by which an accuracy must beat always naming the largest class


@dataclass(frozen=True)
class Targets:
    values: np.ndarray
    classes: np.ndarray | None  # None for a quantity
    known: np.ndarray  # False where the label is missing

    @classmethod
    def of(cls, labels: Any) -> "Targets":
        """Many different numbers, also as text, are a quantity. All else is classes."""
        names = np.array([str(label) for label in np.asarray(labels, dtype=object)])
        known = ~np.isin(names, [*DOUBTFUL, "", "<NA>"])
        classes, codes = np.unique(names, return_inverse=True)
        if len(classes) > _MOST_NUMBERED_CLASSES:
            try:
                numbers = np.where(known, names, "nan").astype(float)
            except ValueError:
                return cls(codes, classes, known)
            if (numbers[known] % 1).any() or _ROWS_PER_CLASS * len(classes) > len(names):
                return cls(numbers, None, np.isfinite(numbers))
        return cls(codes, classes, known)

    @property
    def guessing(self) -> float:
        """The accuracy, or R², that needs no knowledge of the rows."""
        if self.classes is None:
            return 0.0
        return np.bincount(self.values).max() / len(self.values) + _GUESS_MARGIN

    def without_gaps(self) -> "Targets":
        return replace(self, values=self.values[self.known], known=self.known[self.known])
