"""A text file's first lines, as one delimiter would cut them into rows and cells."""

import csv
import re
from collections import Counter

import pyarrow as pa

from scalekpca.io.table.cells import MISSING, numeral_pattern, split_units

WHITESPACE = " "
NUMERAL = {mark: re.compile(numeral_pattern(mark)) for mark in ".,"}
JUDGED_CELLS = 4000
_UNIT_ROWS = 20  # the last rows, which show whether a column has a unit
_MAY_HAVE_UNIT = re.compile(r"(?i)\d|^(true|false)$")

Record = tuple[int, list[str]]
"""The number of a row's last line, counting from 1, and its cells."""


def single_spaced(line: str) -> str:
    """A whitespace-separated line with one space between its cells."""
    return " ".join(re.findall(r'"[^"]*"\S*|\S+', line) if '"' in line else line.split())


def is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in NUMERAL.values())


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


class Split:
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
        self._strip_units()
        # Titles and notes hold fewer numbers than rows of data do, however many there are.
        widths = Counter(len(c) for _, c in self.records if any(map(is_number, c)))
        widths = widths or Counter(len(cells) for _, cells in self.records)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.rows = [record for record in self.records if len(record[1]) == self.width]
        judged = [cells for _, cells in self.rows[-max(5, JUDGED_CELLS // (self.width or 1)) :]]
        self.numeric = [
            index
            for index, column in enumerate(zip(*judged, strict=True))
            if sum(map(is_number, column)) >= max(1, sum(map(is_word, column)))
        ]

    def _strip_units(self) -> None:
        """From the columns where most of the last rows have the same one, so they count as numbers.

        A header such as "400 nm" over plain numbers keeps its words.
        """
        rows = [cells for _, cells in self.records]
        width = Counter(map(len, rows[-_UNIT_ROWS:])).most_common(1)[0][0] if rows else 0
        rows = [cells for cells in rows if len(cells) == width]
        for index, last in enumerate(zip(*rows[-_UNIT_ROWS:], strict=True)):
            words = [cell for cell in last[-3:] if is_word(cell)]
            if not any(_MAY_HAVE_UNIT.search(word) for word in words):
                continue
            column = pa.array([cells[index] for cells in rows])
            numbers, units = (part.to_pylist() for part in split_units(column))
            usual, count = Counter(units[-_UNIT_ROWS:]).most_common(1)[0]
            if usual and 2 * count >= len(last):
                for cells, number, unit in zip(rows, numbers, units, strict=True):
                    cells[index] = number if unit == usual else cells[index]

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
        return sum(map(is_number, values)) > sum(map(is_word, values))

    def first_data_line(self) -> int:
        """Where the table starts: at the first row of numbers, even an incomplete one."""
        start = 0  # a title may hold a number or two, so look past it for a full row of names
        for line, cells in self.rows:
            values = [cells[index] for index in self.numeric]
            if all(map(is_number, values)) and sum(map(bool, cells)) > 0.7 * self.width:
                break
            if all(map(is_word, values)) and sum(map(bool, cells)) > 0.7 * self.width:
                start = line
                break
        for line, cells in (record for record in self.records if record[0] > start):
            numbers_only = len(cells) > 1 and all(map(is_number, cells))
            if numbers_only and self._is_size(line, cells):
                continue
            gaps_only = len(cells) == self.width and not any(map(is_word, cells))
            if self.is_data(cells) or numbers_only or gaps_only:
                return line
        return self.rows[min(1, len(self.rows) - 1)][0] + (len(self.rows) == 1)

    def _is_size(self, line: int, cells: list[str]) -> bool:
        """Whether a first line such as "1000 300" gives the numbers of rows and columns."""
        sizes = [str(size) for size in (self.width, len(self.numeric))]
        is_first = line == self.records[0][0]
        return (
            is_first and len(cells) == 2 < self.width and cells[0].isdigit() and cells[1] in sizes
        )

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
