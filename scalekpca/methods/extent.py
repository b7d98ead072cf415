"""Noticing new rows that lie far outside the training data, as after a change of units."""

from typing import NamedTuple

import numpy as np

from scalekpca.methods.survey import Survey
from scalekpca.points import typical_row


class Extent(NamedTuple):
    """Of each column. It is empty for sparse rows, whose columns are too rare to judge by."""

    low: np.ndarray
    high: np.ndarray
    typical: np.ndarray  # the median size

    @classmethod
    def of(cls, seen: Survey) -> "Extent":
        typical = typical_row(np.abs(seen.sample[:255]))[0] if seen.low.size else np.empty(0)
        return cls(seen.low, seen.high, typical)

    def strays(self, new: Survey) -> np.ndarray:
        """Columns where many new rows are outside, any is far outside, or all have shrunk."""
        if not (self.low.size and new.low.size):
            return np.empty(0, int)
        span = self.high - self.low
        beyond = np.maximum(self.low - new.sample, new.sample - self.high)
        many = (beyond > span / 2).mean(axis=0) >= 0.05
        far = np.maximum(self.low - new.low, new.high - self.high) > 20 * span
        shrunk = np.maximum(-new.low, new.high) < self.typical / 5
        shrunk &= (new.variance > 0) & (len(new.sample) >= 10)
        return np.flatnonzero((many | far | shrunk) & (span > 0))
