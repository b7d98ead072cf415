"""Working out, from its first lines, how a text file lays out its table."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scalekpca.data.cells import MISSING, default_names, numeral_pattern
from scalekpca.data.dataset import Input
from scalekpca.errors import InputError

WHITESPACE = " "
_NUMERAL = {mark: re.compile(numeral_pattern(mark)) for mark in ".,"}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1.234 may be a thousand or about one
_JUDGED_CELLS = 4000

Record = tuple[int, list[str]]
"""The number of a row's last line, counting from 1, and its cells."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str | None
    skip_lines: int  # before the first row of data
    names: list[str]
    has_names: bool


def sniff(lines: list[str], spec: Input, usual_decimal: str | None, source: str) -> Dialect:
    """Every option that `spec` gives replaces the guess."""
    skipped = spec.skip_rows or 0
    named = {"tab": "\t", "\\t": "\t", "whitespace": WHITESPACE}.get(
        spec.delimiter or "", spec.delimiter
    )
    delimiters = (
        [named] if named else [d for d in "\t;|, " if d == " " or any(d in s for s in lines)]
    )
    splits = [_Split(lines, skipped, d) for d in delimiters if d != spec.decimal or named]
    split = max(splits, key=_Split.merit)
    if not split.rows:
        raise InputError(f"{source} is empty: it has no rows of data.")
    if split.width == 1 and not named:
        split = _Split(lines, skipped, "\t")  # one column, whose cells may hold anything else

    header = _header(split, spec, source)
    data = [record for record in split.rows if not header or record[0] > header[0]]
    if header:
        skipped = header[0]
    elif spec.skip_rows is None:
        skipped = split.first_data_line() - 1
    if not header and not named and not spec.decimal and split.could_be_decimal_commas():
        raise InputError(
            f"{source} is ambiguous: {','.join(data[0][1])} may be two numbers, or one with a "
            "decimal comma. Set input.delimiter to ',' for the first, or input.decimal to ','."
        )
    names = split.names(header[1]) if header else default_names(split.width)
    decimal = spec.decimal or _decimal(data, split, usual_decimal, source)
    return Dialect(split.delimiter, decimal, skipped, names, header is not None)


def single_spaced(line: str) -> str:
    """A whitespace-separated line with one space between its cells."""
    return " ".join(re.findall(r'"[^"]*"\S*|\S+', line) if '"' in line else line.split())


def _is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _NUMERAL.values())


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_number(cell)


class _Split:
    """The lines as one delimiter would cut them."""

    def __init__(self, lines: list[str], skipped: int, delimiter: str) -> None:
        self.delimiter = delimiter
        lines = lines[skipped:]
        text = map(single_spaced, lines) if delimiter == WHITESPACE else lines
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != WHITESPACE)
        self.records: list[Record] = []
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    self.records.append((skipped + reader.line_num, cells))
        except csv.Error:  # an endless cell: this is not the delimiter
            pass
        # Titles and notes hold fewer numbers than rows of data do, however many there are.
        widths = Counter(len(c) for _, c in self.records if any(map(_is_number, c)))
        widths = widths or Counter(len(cells) for _, cells in self.records)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.rows = [record for record in self.records if len(record[1]) == self.width]
        judged = [cells for _, cells in self.rows[-max(5, _JUDGED_CELLS // (self.width or 1)) :]]
        self.numeric = [
            index
            for index, column in enumerate(zip(*judged, strict=True))
            if sum(map(_is_number, column)) >= max(1, sum(map(_is_word, column)))
        ]

    def merit(self) -> tuple[int, ...]:
        cuts = self.width > 1
        loose_commas = any(cell.endswith(",") for _, cells in self.rows[-3:] for cell in cells)
        return (
            bool(self.numeric) and not (self.delimiter == WHITESPACE and loose_commas),
            cuts and len(self.rows) > 0.6 * len(self.records) and self.delimiter in "\t;|",
            cuts,
            len(self.rows),
            len(self.numeric) == self.width,
            self.delimiter != WHITESPACE,
        )

    def is_data(self, cells: list[str]) -> bool:
        """Whether most of the row's numeric columns hold numbers."""
        values = [cells[index] for index in self.numeric] if len(cells) == self.width else []
        return sum(map(_is_number, values)) > sum(map(_is_word, values))

    def first_data_line(self) -> int:
        """Where the table starts: at the first row of numbers, even an incomplete one."""
        start = 0  # a title may hold a number or two, so look past it for a full row of names
        for line, cells in self.rows:
            values = [cells[index] for index in self.numeric]
            if all(map(_is_number, values)) and sum(map(bool, cells)) > 0.7 * self.width:
                break
            if all(map(_is_word, values)) and sum(map(bool, cells)) > 0.7 * self.width:
                start = line
                break
        for line, cells in (record for record in self.records if record[0] > start):
            numbers_only = len(cells) > 1 and all(map(_is_number, cells))
            gaps_only = len(cells) == self.width and not any(map(_is_word, cells))
            if self.is_data(cells) or numbers_only or gaps_only:
                return line
        return self.rows[min(1, len(self.rows) - 1)][0] + (len(self.rows) == 1)

    def names(self, cells: list[str]) -> list[str]:
        """A header's cells, one for each column if they can be made so."""
        if cells[0].startswith("#") and cells[0] != "#":  # as numpy.savetxt writes
            cells = [cells[0].lstrip("# "), *cells[1:]]
        elif cells[0] == "#" and self.delimiter == WHITESPACE and len(cells) > self.width:
            cells = cells[1:]
        while len(cells) > self.width and not cells[-1]:
            cells = cells[:-1]
        # R leaves row names unnamed; others end on a delimiter.
        if len(cells) == self.width - 1 > 1:
            ends_empty = not any(row[-1] for _, row in self.rows)
            return [*cells, ""] if ends_empty else ["", *cells]
        return cells

    def could_be_decimal_commas(self) -> bool:
        titled = self.records[0] != self.rows[0]
        pairs = self.delimiter == "," and self.width == 2
        digits = all(re.fullmatch(r"[-+]?\d+,\d+", ",".join(cells)) for _, cells in self.rows)
        padded = any(re.match(r"0\d", cells[-1]) for _, cells in self.rows)
        return pairs and digits and (titled or padded)


def _header(split: _Split, spec: Input, source: str) -> Record | None:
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
        return max(order, key=lambda record: sum(map(bool, split.names(record[1])[1:])))
    first, *rest = [record for record in split.rows if record[0] >= first_data] or split.rows
    return first if spec.header or _numbers_name_columns(first, rest, split, source) else None


def _numbers_name_columns(first: Record, rest: list[Record], split: _Split, source: str) -> bool:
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
    long_enough = len(split.numeric) >= 3 + (step != {1})
    if not (even and long_enough) and not _stands_apart(first, rest, split):
        return False
    raise InputError(
        f"{source}, line {first[0]} is ambiguous: {', '.join(first[1]):.60} may be column names or "
        "data. Set input.header to true or false."
    )


def _stands_apart(first: Record, rest: list[Record], split: _Split) -> bool:
    """Whether the row only rises or only falls, far from the values below it, as wavelengths do."""

    def value(cell: str) -> float:
        return (
            float(cell.replace(",", "."))
            if re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?", cell)
            else math.nan
        )

    if len(split.numeric) < 3 or len(rest) < 3:
        return False
    head, *body = np.array([[value(c[i]) for i in split.numeric] for _, c in [first, *rest[:20]]])
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    outside = np.maximum(low - head, head - high) > high - low
    return bool(outside.mean() > 0.5 and abs(np.sign(np.diff(head)).sum()) == len(head) - 1)


def _decimal(data: list[Record], split: _Split, usual: str | None, source: str) -> str | None:
    """The decimal mark that the numbers show. If they could show either, the `usual` one."""
    votes: Counter[str] = Counter()
    unclear = None
    for line, cells in data[: max(20, 5 * _JUDGED_CELLS // split.width)]:
        for cell in (cells[index] for index in split.numeric):
            if _EITHER_WAY.fullmatch(cell):
                if "," in cell or split.delimiter == ";" or usual == ",":
                    unclear = unclear or (line, cell)
            elif len(marks := [mark for mark in ".," if _NUMERAL[mark].match(cell)]) == 1:
                votes[marks[0]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if unclear and usual:
        return usual
    if unclear:
        raise InputError(
            f"{source}, line {unclear[0]} is ambiguous: in {unclear[1]}, the mark may be a decimal "
            "mark or may separate thousands. Set input.decimal to '.' or ','."
        )
    return None
