"""Noticing new rows that lie far outside the training data, as after a change of units."""

from typing import NamedTuple

import numpy as np

from scalekpca.points import typical_row
from scalekpca.prepare.statistics import ColumnStatistics
from scalekpca.rows.names import listed
from scalekpca.rows.source import Scaling

_MEDIAN_ROWS = 255  # that give a column's typical size
_MANY = 0.05  # of the new rows, if they lie over half the training range outside it
_FAR = 20  # training ranges outside, where one row is enough
_SHRUNK, _SHRUNK_ROWS = 5, 10  # times smaller than is typical, in all of at least this many rows
_LISTED = 5  # columns that a warning names


class TrainingRange(NamedTuple):
    """Of each column. It is empty for sparse rows, whose columns are too rare to judge by."""

    low: np.ndarray
    high: np.ndarray
    typical: np.ndarray  # the median size

    @classmethod
    def of(cls, statistics: ColumnStatistics) -> "TrainingRange":
        typical = (
            typical_row(np.abs(statistics.sample[:_MEDIAN_ROWS]))[0]
            if statistics.low.size
            else np.empty(0)
        )
        return cls(statistics.low, statistics.high, typical)

    def strays(self, new: ColumnStatistics) -> np.ndarray:
        """Columns where many new rows are outside, any is far outside, or all have shrunk."""
        if not (self.low.size and new.low.size):
            return np.empty(0, int)
        span = self.high - self.low
        beyond = np.maximum(self.low - new.sample, new.sample - self.high)
        many = (beyond > span / 2).mean(axis=0) >= _MANY
        far = np.maximum(self.low - new.low, new.high - self.high) > _FAR * span
        shrunk = np.maximum(-new.low, new.high) < self.typical / _SHRUNK
        shrunk &= (new.variance > 0) & (len(new.sample) >= _SHRUNK_ROWS)
        return np.flatnonzero((many | far | shrunk) & (span > 0))


def changed_constants(
    scaling: Scaling, rows: np.ndarray, names: list[str] | None, source: str, slack: float = 0.0
) -> list[str]:
    """A warning, if these rows differ in a column that was constant in training.

    It passes over changes within `slack` times the value, or within `slack` if that is less.
    """
    if scaling.center is None or not (constants := scaling.constants).size:
        return []
    trained, changes = scaling.center[constants], scaling.changes(rows)
    changed = np.flatnonzero(changes.max(axis=0) > slack * np.minimum(abs(trained), 1))
    said = [
        f"{names[constants[i]] if names else f'column {constants[i]}'} (from {trained[i]:.7g} to "
        f"{rows[changes[:, i].argmax(), constants[i]]:.7g})"
        for i in changed
    ]
    if not said:
        return []
    return [
        f"{source} differs in columns that were constant in training: {listed(said, _LISTED)}. "
        "They have no scale, so they do not move the scores. If they matter, fit on rows in which "
        "they vary."
    ]
