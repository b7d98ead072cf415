"""Refusing numbers such as -200 or 9999 that probably stand for missing cells."""

import re

import numpy as np

from scalekpca.errors import InputError
from scalekpca.io.dataset import Dataset
from scalekpca.prepare.statistics import column_statistics
from scalekpca.rows.names import default_names, listed
from scalekpca.rows.selection import select
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_EXAMINED_CELLS = 2**26  # Beyond this, evenly spread spans stand for the whole.
_SAMPLE_CELLS = 2**17  # that narrow down the columns to look at
_USUAL_DIGITS = re.compile(r"9+[6-9]|7{3,}|8{3,}")  # as in 99, -999.9, 9998 and 7777
_INTEGER_LIMITS = {2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)}
_HUGE = 1e19  # as NetCDF's 9.97e36, or the 1e20 of climate models
_FAR = 10  # ranges of the other values, from which any repeated round number is suspect
_TWO_NINES = 95  # a positive code is at least about 99
_ROUND_DIGITS = 5
_LEAST_ROWS = 10  # with fewer, any value may lie far from the others


def require_no_gap_code(dataset: Dataset, source: str, session: Session) -> None:
    """A code is a column's lowest or highest value, repeated, round, and far from the others."""
    if dataset.layout.missing_values == [] or dataset.rows.is_sparse:
        return
    if len(rows := _examined(dataset.rows)) < _LEAST_ROWS:
        return
    statistics = column_statistics(rows, np.random.default_rng(0), session)
    ends = np.stack([statistics.low, statistics.high])
    usual = np.vectorize(_is_usual, otypes=[bool])(ends)
    # The sample's other values are among those of all rows, so this passes over no code.
    low, high, _ = _others(
        statistics.sample[: max(20, _SAMPLE_CELLS // rows.n_features)], ends, usual
    )
    suspects = np.flatnonzero(_are_far(ends, usual, low, high).any(axis=0))
    columns = np.array([i for i in suspects if any(map(_is_round, ends[:, i]))], int)
    if not columns.size:
        return

    parts: list[tuple[np.ndarray, ...]] = []
    ends, usual = ends[:, columns], usual[:, columns]
    session.stream("Reading", _part, rows, (columns, ends, usual), lambda _, x: parts.append(x))
    lows, highs, counts = (np.stack(side) for side in zip(*parts, strict=True))
    low, high, counts = lows.min(axis=0), highs.max(axis=0), counts.sum(axis=0)
    names = dataset.layout.columns or default_names(rows.n_features)
    places: dict[str, list[str]] = {}
    for value in np.unique(ends[_are_far(ends, usual, low, high) & (low < high)]).tolist():
        sides, found = np.nonzero(ends == value)
        if counts[sides, found].sum() > 1 and _is_round(value):
            pairs = zip(columns[found], counts[sides, found], strict=True)
            places[_spelled(value)] = [f"{names[i]} ({count:,})" for i, count in pairs]
    if places:
        code, known = next(iter(places)), dataset.layout.missing_values or []
        raise InputError(
            f"{source} repeats {code} far from its other values, in {listed(places[code], 6)}. If "
            "that marks a missing cell, set input.missing_values to "
            f"[{', '.join([*map(repr, known), *places])}] and input.missing to 'drop' or 'mean'. "
            "If it is a real value, set input.missing_values to []."
        )


def _examined(rows: Rows) -> Rows:
    every = -(-len(rows) * rows.n_features // _EXAMINED_CELLS)
    return rows if every == 1 else select(rows, rows.spans(2**20 // rows.n_features)[::every], 0)


def _part(rows: Rows, columns: np.ndarray, *suspects: np.ndarray) -> tuple[np.ndarray, ...]:
    return _others(rows.read()[:, columns].astype(np.float64), *suspects)


def _others(block: np.ndarray, ends: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, ...]:
    """For both ends of each column: the lowest and highest other value, and how often it occurs.

    The others leave out what looks like a code too, or each code would hide the next.
    """
    ends, usual = ends[:, None], usual[:, None]
    at_end = block == ends
    beside = (abs(ends) > _TWO_NINES) & (abs(block - ends) <= 2)  # as -998 is beside -999
    others = ~(at_end | (usual & (at_end | beside)).any(axis=0))
    low, high = np.where(others, block, np.inf), np.where(others, block, -np.inf)
    return low.min(axis=1), high.max(axis=1), at_end.sum(axis=1)


def _are_far(ends: np.ndarray, usual: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The only negative value of a column need not be as far. Zero is always a real value."""
    span, gap = high - low, np.stack([low[0] - ends[0], ends[1] - high[1]])
    only_negative = (ends < 0) & (ends % 1 == 0) & (low >= 0) & (gap > 1)
    only_negative &= (ends <= -9) | (2 * gap > span)
    return ((gap > np.where(usual, 1, _FAR) * span) | only_negative) & (ends != 0)


def _is_usual(value: float) -> bool:
    digits = _digits(value)
    is_pattern = bool(_USUAL_DIGITS.fullmatch(digits)) and (abs(value) > _TWO_NINES or value < -9)
    return is_pattern or value == -9 or abs(value) in _INTEGER_LIMITS or abs(value) >= _HUGE


def _is_round(value: float) -> bool:
    return _is_usual(value) or len(_digits(value)) <= _ROUND_DIGITS


def _digits(value: float) -> str:
    """Without the zeros that only place the decimal mark. 99 has a pattern, but 9900 has none."""
    return _spelled(abs(value)).replace(".", "").lstrip("0")


def _spelled(value: float) -> str:
    """As briefly as it was typed, also if it was stored in float32."""
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    single = np.float32(value) if abs(value) < 3.5e38 else np.float32(0)
    return str(single if float(single) == value else value)
