"""A batch of a table's cells, and reading them as numbers."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MISSING_WORDS = ["na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "none", "nil", "missing"]
_MISSING_SIGNS = ["", "?", "-", "--", ".", "\u2013", "\u2014", "\\n", "<na>", "#n/a", "#na"]
MISSING = frozenset(_MISSING_WORDS + _MISSING_SIGNS)
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_TEXT = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)


@dataclass(frozen=True)
class Batch:
    cells: pa.RecordBatch
    source: str
    first_row: int  # counting rows of data from 1
    lines: np.ndarray | None = None  # of each row, in a text file
    decimal: str | None = None  # the mark, where the file shows it; the other then groups digits
    has_names: bool = True
    n_bare: int = 0  # rows of nothing but delimiters, which were skipped

    def place(self, index: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[index]})"
        return f"{self.source}, row {self.first_row + index}{line}"


def default_names(count: int) -> list[str]:
    return [f"column{index + 1}" for index in range(count)]


def numeral_pattern(decimal: str | None) -> str:
    """A number with this decimal mark. If the mark is known, digits may be grouped in threes."""
    mark, other = (",", ".") if decimal == "," else (r"\.", ",")
    separator = f"[{other * bool(decimal)} '\u2019\u00a0\u202f]"
    plain = rf"([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
    grouped = rf"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+({mark}[0-9]*)?"
    return f"^[-+\u2212]?({plain}|{grouped})$"


def parse(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The cells as float64, NaN where there is no finite number; and which of those are words."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    words = np.zeros(len(cells), bool)
    if any(is_kind(cells.type) for is_kind in _TEXT):
        cells, words = _numerals(cells.cast(pa.string()), decimal)
    elif not any(is_kind(cells.type) for is_kind in _NUMERIC):
        return np.full(len(cells), np.nan), to_numpy(cells.is_valid())
    values = to_numpy(cells.cast(pa.float64(), safe=False))
    if (infinite := np.abs(values) > 1e140).any():
        values, words = np.where(infinite, np.nan, values), words | infinite
    return values, words


def to_numpy(cells: pa.Array) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def _numerals(cells: pa.Array, decimal: str | None) -> tuple[pa.Array, np.ndarray]:
    if decimal != ",":
        # The usual case. A failing cast is slow, so it is tried on a few cells first.
        blank = pc.is_in(cells, _spellings("", "NA"))
        plain = pc.if_else(blank, None, cells) if blank.true_count else cells
        try:
            plain[:16].cast(pa.float64())
            return plain.cast(pa.float64()), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            pass

    encoded = cells.fill_null("").dictionary_encode()  # each distinct cell is judged once
    text = pc.utf8_trim(encoded.dictionary, ' \t"\u00a0')
    numeral = pc.match_substring_regex(text, numeral_pattern(decimal))
    words = pc.invert(pc.or_(numeral, pc.is_in(pc.utf8_lower(text), _spellings(*MISSING))))
    digits = pc.replace_substring(pc.if_else(numeral, text, None), "\u2212", "-")
    digits = pc.replace_substring_regex(digits, f"[^-+0-9eE{decimal or '.'}]", "")
    values = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return values.take(encoded.indices), to_numpy(words.take(encoded.indices))


@cache
def _spellings(*words: str) -> pa.Array:
    return pa.array(words)
