"""Telling a text table's header from its data, also where the names are numbers."""

import math
import re
from itertools import accumulate, pairwise

import numpy as np

from scalekpca.errors import InputError
from scalekpca.io.dataset import Input
from scalekpca.io.text.splitting import Record, Split, is_number, is_word

_COMPARED_ROWS, _MOST_HEADER_ROWS = 20, 4
_YEARS = 1800, 2100
_LONG_ROW = 8  # numbers, from which a row does not rise, or differ from the rest, by chance


def find_header(split: Split, spec: Input, source: str) -> Record | None:
    if spec.header is False:
        return None
    first_data = split.first_data_line()
    above = [record for record in split.records if record[0] < first_data]
    candidates = [record for record in above if len(split.names(record[1])) == split.width]
    # A title that a spreadsheet padded with delimiters fills one cell.
    filled = [
        record for record in candidates if sum(map(bool, record[1])) > min(1, split.width - 1)
    ]
    filled = filled or [record for record in candidates if not record[1][0]]
    if spec.skip_rows is not None and (spec.header or above):
        return split.records[0]
    if filled:
        # Of two full rows the second holds units, unless the first can only be a comment or title.
        order = filled[::-1] if split.width == 1 or filled[0][1][0].startswith("#") else filled
        fullest = max(order, key=lambda record: sum(map(bool, split.names(record[1])[1:])))
        return _top_of_header(fullest, candidates, split, spec)
    first, *rest = [record for record in split.rows if record[0] >= first_data] or split.rows
    return first if spec.header or _numbers_name_columns(first, rest, split, source) else None


def _top_of_header(guess: Record, above: list[Record], split: Split, spec: Input) -> Record:
    """If the header's other rows, counted from the guess, would be data, it starts higher up."""
    count, below = int(spec.header or 1), [row for row in split.rows if row[0] > guess[0]]
    takes_data = any(
        split.is_data(row[1]) and not _heads(below[place:], split, after_header=True)
        for place, row in enumerate(below[: count - 1])
    )
    return above[-count] if takes_data and len(above) >= count else guess


def column_names(header: Record, last_line: int, split: Split) -> list[str]:
    """The first row's, unless only the header's rows together tell the columns apart."""
    names = split.names(header[1])
    rows = [split.names(cells) for line, cells in split.rows if header[0] < line <= last_line]
    if not rows or len({*names}) == len(names):
        return names
    groups = accumulate(names, _or_earlier)  # as merged cells span
    columns = zip(groups, *rows, strict=True)
    joined = [" ".join(dict.fromkeys(filter(None, parts))) for parts in columns]
    return [joined[0] if names[0] else "", *joined[1:]]  # an empty corner marks the row labels


def last_header_line(header: Record, split: Split, spec: Input, source: str) -> int:
    """More rows of names or units are skipped if `input.header` counts them, and else refused."""
    below = [record for record in split.rows if record[0] > header[0]]
    if type(spec.header) is int:
        return [header, *below][: spec.header][-1][0]
    count = 0
    while count < _MOST_HEADER_ROWS and _heads(below[count:], split, after_header=count > 0):
        count += 1
    if not count:
        return header[0]
    line, cells = below[0]
    held = "words in every feature, such as units or names"
    if any(is_number(cells[index]) for index in split.numeric):
        held = f"numbers that may be a second header: {', '.join(cells):.60}"
    raise InputError(
        f"{source}, row 1 (line {line}) holds {held}. To skip it, set input.header to {count + 1}. "
        f"To take the names from the header's last row, set input.skip_rows to "
        f"{below[count - 1][0] - 1} and input.header to true. If it is data, set input.header to 1."
    )


def _heads(rows: list[Record], split: Split, after_header: bool) -> bool:
    """Whether the first of these rows, which lie below a header, is one more row of it."""
    if len(rows) < 2 or len(split.numeric) < 2:
        return False
    cells = [rows[0][1][index] for index in split.numeric]
    if not any(map(is_number, cells)):  # pandas ends a header of several rows with the index's name
        return any(map(is_word, cells)) or (after_header and not any(cells))
    return len(cells) >= _LONG_ROW and _is_an_axis(*_values(rows[0], rows[1:], split))


def _numbers_name_columns(first: Record, rest: list[Record], split: Split, source: str) -> bool:
    """Whether a first row such as 0, 1, 2 or 2019, 2020 is a header."""

    def steps(cells: list[str]) -> set[int]:
        whole = [int(cells[i]) for i in split.numeric if re.fullmatch(r"[0-9]+", cells[i])]
        complete = len(whole) >= max(2, len(split.numeric) - 1)
        return {b - a for a, b in pairwise(whole)} if complete else set()

    step = steps(first[1])
    even = len(step) == 1 and min(step) >= 1 and all(steps(cells) != step for _, cells in rest[:3])
    fractions = any(re.search(r"\d[.,]\d", cells[i]) for _, cells in rest for i in split.numeric)
    if even and step == {1} and (fractions or not first[1][0]):
        return True
    head, body = _values(first, rest, split)
    is_axis = _is_an_axis(head, body)
    # A name above a column of numbers, or pandas' empty corner, shows that the row is no data.
    named = any(is_word(first[1][index]) for index in split.numeric) or not first[1][0]
    if is_axis and named and len(head) >= _LONG_ROW:
        return True
    long_enough = len(split.numeric) >= 3 + (step != {1})
    unlike = is_axis or _are_labels(head, body) or _are_years(head, body)
    if not (even and long_enough) and not unlike:
        return False
    second = ""
    if _heads(rest, split, after_header=False):
        second = " The next line may be names too: input.skip_rows can pass over this one."
    raise InputError(
        f"{source}, line {first[0]} is ambiguous: {', '.join(first[1]):.60} may be column names or "
        f"data. Set input.header to true or false.{second}"
    )


def _values(first: Record, rest: list[Record], split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The row's numbers, and those of some rows that lie below any further header."""

    def value(cell: str) -> float:
        is_plain = re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?", cell)
        return float(cell.replace(",", ".")) if is_plain else math.nan

    rest = rest[min(_MOST_HEADER_ROWS - 1, max(0, len(rest) - 3)) :][:_COMPARED_ROWS]
    values = np.array([[value(cells[i]) for i in split.numeric] for _, cells in [first, *rest]])
    values = values[:, ~np.isnan(values[0])]
    return values[0], values[1:]


def _is_an_axis(head: np.ndarray, body: np.ndarray) -> bool:
    """Whether the row only rises or only falls, as wavelengths do, and is unlike those below."""
    if len(head) < 3 or len(body) < 3:
        return False
    # A few numbers in a long row may step back, where one detector takes over from another.
    if _steadiness(head) < (1 if len(head) < 10 * _LONG_ROW else 0.95):
        return False
    if _outside(head, body) > 0.5:
        return True
    steadier = np.median([_steadiness(row) for row in body]) < 0.8
    more_even = 5 * _unevenness(head) < np.nan_to_num([_unevenness(row) for row in body]).min()
    return len(head) >= _LONG_ROW and bool(steadier or more_even)


def _are_labels(head: np.ndarray, body: np.ndarray) -> bool:
    """Whether the row holds different whole numbers, such as sample ids, over rows that do not."""
    if len(head) < _LONG_ROW // 2 or len(body) < 3 or len(np.unique(head)) < len(head):
        return False
    unlike = (body % 1 > 0).mean() > 0.8 or _outside(head, body) > 0.9
    return bool(unlike and not (head % 1).any())


def _are_years(head: np.ndarray, body: np.ndarray) -> bool:
    def are_years(row: np.ndarray) -> bool:
        plausible = (row % 1 == 0) & (row >= _YEARS[0]) & (row <= _YEARS[1])
        return bool(plausible.all()) and _steadiness(row) == 1

    return len(head) >= 2 and are_years(head) and 2 * sum(map(are_years, body)) < len(body)


def _steadiness(row: np.ndarray) -> float:
    """1 if it only rises or only falls, and near 0 if it does both alike."""
    return float(abs(np.nansum(np.sign(np.diff(row)))) / (len(row) - 1))


def _unevenness(row: np.ndarray) -> float:
    """How much each step differs from the last, beside its size."""
    return float(np.abs(np.diff(row, 2)).mean() / (np.abs(np.diff(row)).mean() or math.nan))


def _outside(head: np.ndarray, body: np.ndarray) -> float:
    """The share of the row's numbers that lie far from those below them."""
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    return float((np.maximum(low - head, head - high) > high - low).mean())


def _or_earlier(earlier: str, name: str) -> str:
    return name or earlier
