"""Weighted samples that favour unusual rows, drawn in a pass whatever the order or chunking.

This is priority sampling. Each row has a score s and a uniform ticket u in (0, 1]. With t the
(size + 1)th largest s / u, a row is drawn if u is below its rate, max(s / t, size / N). It then
stands for 1 / min(rate, 1) rows, so that weighted sums estimate those over all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalekpca.points import squared_norms, stack
from scalekpca.prepare.statistics import within
from scalekpca.rows.source import Rows, require_finite, sample_rows
from scalekpca.runtime.session import Session

_RANKED_ROWS, _RANKED_CELLS = 2**22, 2**26  # up to which ranking all rows takes a moment
_DRAWN_ONE_IN = 8  # one in this many of those is drawn from more, and held: at most 67 MB
_TILT = 0.01  # the most by which a feature's weight in a norm differs from 1
_ROUNDING = 1e-12  # of a rate, within which a ticket counts as equal to it

Score = Callable[[np.ndarray], np.ndarray]


class Sample(NamedTuple):
    points: np.ndarray  # scaled rows
    weights: np.ndarray  # how many rows each stands for


@dataclass(frozen=True)
class Pool:
    """Rows whose uniform random `ticket` fell below their `rate` of being drawn."""

    points: np.ndarray
    rates: np.ndarray
    tickets: np.ndarray
    largest_score: float

    def first(self, fraction: float) -> Sample:
        """The sample that `fraction` of the draws would have given."""
        return self._sample(self.tickets, fraction)

    def last(self, fraction: float) -> Sample:
        """Likewise, but overlapping `first(1 - fraction)` only in rows drawn more than once."""
        return self._sample(np.minimum(self.rates, 1) - self.tickets, fraction)

    def _sample(self, tickets: np.ndarray, fraction: float) -> Sample:
        chances = np.minimum(fraction * self.rates, 1)
        drawn = tickets <= chances
        return Sample(self.points[drawn], 1 / chances[drawn])


def draw_pool(
    rows: Rows, score: Score, size: int, rng: np.random.Generator, session: Session, work: int = 0
) -> Pool:
    """Draw about `size` rows uniformly and `size` in proportion to `score` (priority sampling)."""
    seed, uniform_rate = int(rng.integers(2**63)), size / len(rows)
    kept, largest = np.empty((0, 3)), 0.0

    def merge(_: slice, result: tuple[np.ndarray, float]) -> None:
        nonlocal kept, largest
        kept = _contenders(np.vstack([kept, result[0]]), size, uniform_rate)
        largest = max(largest, result[1])

    arguments = (score, seed, size, uniform_rate)
    session.stream("Sampling", _score_part, rows, arguments, merge, width=3, work=work)
    indices, scores, tickets = kept.T
    threshold = _threshold(scores / tickets, size)
    by_score = scores / threshold if threshold else np.where(scores > 0, np.inf, 0)
    rates = np.maximum(by_score, uniform_rate)
    drawn = tickets < rates * (1 - _ROUNDING)  # the row that set the threshold is not drawn
    points = take(rows, indices[drawn].astype(np.int64), session)
    return Pool(points, rates[drawn], tickets[drawn], largest)


def stratified_by_norm(rows: Rows, rng: np.random.Generator, session: Session) -> np.ndarray:
    """Scaled rows at evenly spaced ranks of their norm, so that their order does not matter.

    A row's norm largely decides its distances from the others, so these stand for all rows far
    better than a random sample does. Of very many rows, a large random sample is ranked.
    """
    size = sample_rows(rows.width)
    if len(rows) > (most := max(size, min(_RANKED_ROWS, _RANKED_CELLS // rows.width))):
        drawn = np.sort(rng.choice(len(rows), max(size, most // _DRAWN_ONE_IN), replace=False))
        rows = Rows.of(take(rows, drawn, session))
    order = np.argsort(session.collect("Sampling", _norms, rows))
    return take(rows, np.sort(order[(2 * np.arange(size) + 1) * len(rows) // (2 * size)]), session)


def _norms(rows: Rows) -> np.ndarray:
    """With a slight tilt, which orders rows of one length, such as x and -x, by their content."""
    tilt = 1 + _TILT * np.cos(np.arange(rows.n_features) ** 2)
    norms = [np.sqrt((x * x) @ tilt) + x @ (tilt - 1) / len(tilt) for _, x in rows.blocks()]
    return np.concatenate(norms)


def draw_tickets(seed: int, first_row: int, count: int) -> np.ndarray:
    """A uniform number in (0, 1] for each row, however the rows are cut into spans."""
    return 1 - np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(count)


def take(rows: Rows, indices: np.ndarray, session: Session, checked: bool = False) -> np.ndarray:
    """The scaled rows at these ascending indices. `checked` refuses any that is not finite."""
    parts: list[np.ndarray] = []
    if rows.in_memory and not hasattr(rows.array, "nnz"):
        parts.append(_take_part(rows, indices))
    else:
        session.stream("Sampling", _take_part, rows, (indices,), lambda _, part: parts.append(part))
    points = stack(parts)
    if checked and (bad := np.flatnonzero(~np.isfinite(squared_norms(points)))).size:
        require_finite(points[bad[:1]], indices[bad[0]])
    return points


def _take_part(rows: Rows, indices: np.ndarray) -> np.ndarray:
    wanted = indices[within(indices, rows)] - rows.start
    if not wanted.size and not rows.is_sparse:
        return np.empty((0, rows.n_features))
    return rows.scaling(rows.read()[wanted])


def _score_part(
    rows: Rows, score: Score, seed: int, size: int, uniform_rate: float
) -> tuple[np.ndarray, float]:
    scores = np.concatenate([score(points) for _, points in rows.blocks()])
    indices = np.arange(rows.start, rows.stop)
    entries = np.column_stack([indices, scores, draw_tickets(seed, rows.start, len(rows))])
    return _contenders(entries, size, uniform_rate), scores.max()


def _contenders(entries: np.ndarray, size: int, uniform_rate: float) -> np.ndarray:
    """The (index, score, ticket) entries that could still be drawn, or set the threshold."""
    _, scores, tickets = entries.T
    priorities = scores / tickets
    by_score = (priorities >= _threshold(priorities, size)) & (scores > 0)
    return entries[by_score | (tickets < uniform_rate)]


def _threshold(priorities: np.ndarray, size: int) -> float:
    return np.partition(priorities, -size - 1)[-size - 1] if len(priorities) > size else 0.0
