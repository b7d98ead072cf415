"""Columns that are copied to the output: the id, the label, and those in `input.keep`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.errors import InputError
from scalekpca.io.table.cells import Batch, as_text, plain, to_numpy
from scalekpca.io.table.roles import UNNAMED, Roles

_WHOLE, _DECIMAL = r"^(0|-?[1-9][0-9]{0,17})?$", r"^(-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9]))?$"
_TIME = r"^(\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?)?$"
_SAFE_LENGTH = 16  # characters, of which float64 is sure to keep the digits


@dataclass
class Copied:
    """It keeps its type. Cells of a text file become numbers only if that loses nothing."""

    name: str
    is_label: bool  # which is text, as the classes that are predicted from it are
    stands_in: bool  # it is the format's own row labels, which the user did not ask for
    kind: pa.DataType | None = None
    whole: bool = False
    real: bool = False
    is_time: bool = False  # its cells were dates in a workbook
    empty: bool = True
    next_number: int | None = 0  # None once the cells are seen to be more than row numbers
    n_rows: int = 0

    @property
    def says_nothing(self) -> bool:
        return self.stands_in and (self.empty or self.next_number is not None)

    def read(self, cells: pa.Array, batch: Batch) -> pa.Array:
        if batch.lines is not None:  # spaces around a cell of a text file are layout
            cells = pc.ascii_trim_whitespace(cells)
        cells = as_text(cells) if self.is_label else _ordinary(cells)
        if self.kind is None:
            self.kind = cells.type
            self.whole = self.real = batch.lines is not None and not self.is_label
        try:
            cells = cells.cast(self.kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"{batch.source} has {cells.type} in the column {self.name!r}, but the first file "
                f"has {self.kind}. Give it one type in all files."
            ) from None
        self.whole = self.whole and not pc.match_substring_regex(cells, _WHOLE).false_count
        self.real = self.real and _spelled_as_floats(cells)
        self.is_time = self.is_time and not pc.match_substring_regex(cells, _TIME).false_count
        self.empty = self.empty and _with_nulls(cells).null_count == len(cells)
        self._follow_row_numbers(cells)
        return cells

    def typed(self, cells: pa.Array) -> pa.Array:
        """What `read` gave, once all cells have been seen."""
        if self.is_time and not self.empty:
            return _with_nulls(cells).cast(pa.timestamp("us"))
        if self.empty or not (self.whole or self.real):
            return cells
        return _with_nulls(cells).cast(pa.int64() if self.whole else pa.float64())

    def _follow_row_numbers(self, cells: pa.Array) -> None:
        """They start at 0 in pandas, and at 1 in R."""
        if self.stands_in and self.next_number is not None:
            is_whole = self.whole or pa.types.is_integer(cells.type)
            numbers = (
                to_numpy(_with_nulls(cells).cast(pa.int64(), safe=False)) if is_whole else [-1]
            )
            first = self.next_number + (not self.n_rows and numbers[0] == 1)
            counts = np.array_equal(numbers, first + np.arange(len(cells)))
            self.next_number = first + len(cells) if counts else None
        self.n_rows += len(cells)


def copied_columns(roles: Roles, times: frozenset[int] = frozenset()) -> dict[int, Copied]:
    """By their places. Row labels with no name are called `id`."""
    columns, taken = {}, {roles.names[place] for place in roles.copied}
    for place in roles.copied:
        name = roles.names[place]
        if unnamed := place in roles.index and UNNAMED.match(name):
            name = next(n for n in ("id", *(f"id{i + 2}" for i in range(99))) if n not in taken)
            taken.add(name)
        columns[place] = Copied(name, place == roles.label, place in roles.index)
        columns[place].is_time = place in times and place != roles.label
        if not unnamed:  # a row number with a name of its own is what the user joins on
            columns[place].next_number = None
    return columns


def _ordinary(cells: pa.Array) -> pa.Array:
    """In a type that every batch can share, and every writer takes."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    is_view = pa.types.is_string_view(cells.type) or pa.types.is_null(plain(cells).type)
    return cells.cast(pa.string()) if is_view else cells


def _with_nulls(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(cells, ""), None, cells) if cells.type == pa.string() else cells


def _spelled_as_floats(cells: pa.Array) -> bool:
    """1.5 and 2.0 are, but 1.10 and 007.5 would come back as other ids."""
    if pc.match_substring_regex(cells, _DECIMAL).false_count:
        return False
    long = cells.filter(pc.greater(pc.binary_length(cells), _SAFE_LENGTH))
    return long.cast(pa.float64()).cast(pa.string()).equals(long)
