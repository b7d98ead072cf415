"""A batch of a table's cells, and reading them as numbers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.tiling import spans

BATCH_CELLS = 2**19  # enough that the work for each column is small beside that for its cells
TRUE_OR_FALSE = "true or false"  # treated as a unit, of the numbers 1 and 0

_LONGEST_NUMBER = 400  # characters: float64 has no more digits, written out
_MISSING_WORDS = ["na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "none", "nil", "missing"]
_MISSING_SIGNS = ["", "?", "-", "--", ".", "\u2013", "\u2014", "\\n", "<na>", "#n/a", "#na"]
MISSING = frozenset(_MISSING_WORDS + _MISSING_SIGNS)
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_TEXT = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
_SPACE, _SIGN, _DIGIT = "[ \u00a0\u202f]", "[-+\u2212]", "[0-9.,'\u2019]"
_WITH_UNIT = (
    rf"^(?P<open>\(?)(?P<sign>{_SIGN}?)(?P<before>(?:{CURRENCY})?){_SPACE}*"
    rf"(?P<number>{_SIGN}?[0-9.,](?:{_DIGIT}|{_SPACE})*?(?:[eE][-+]?[0-9]+)?){_SPACE}*"
    r"(?P<after>(?:[\p{L}\p{Sc}%‰°][\p{L}\p{Sc}%°/²³.·]{0,11}[23]?)?)(?P<close>\)?)$"
)
_MAY_HAVE_UNIT = (
    rf"(?i:^(true|false)$)|^\(?{_SIGN}?(?:{CURRENCY})|"
    rf"^\(?{_SIGN}?{_SPACE}*{_SIGN}?(?:{_DIGIT}|{_SPACE})+"
    r"[\p{L}\p{Sc}%‰°]"
)
_NO_UNITS = ("", "st", "nd", "rd", "th")


@dataclass(frozen=True)
class Batch:
    cells: pa.RecordBatch
    source: str
    first_row: int  # counting rows of data from 1
    lines: np.ndarray | None = None  # of each row, in a text file
    decimal: str | None = None  # the mark, where the file shows it; the other then groups digits
    has_names: bool = True
    n_bare: int = 0  # rows of nothing but delimiters, which were skipped
    index: tuple[str, ...] = ()  # the columns that the format declares to be row labels
    not_features: Mapping[str, str] = field(default_factory=dict)  # others that it does, and what
    notes: tuple[str, ...] = ()
    times: frozenset[int] = frozenset()  # the columns in which a workbook has dates

    def place(self, index: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[index]})"
        return f"{self.source}, row {self.first_row + index}{line}"


def numbered(batches: Iterable[pa.RecordBatch], source: str, **declared: Any) -> Iterator[Batch]:
    row = 1
    for cells in batches:
        yield Batch(cells, source, row, **declared)
        row += len(cells)


def record_batches(array: Any, source: str) -> Iterator[Batch]:
    """An array of records as a table. A field that is itself a vector becomes a column of lists."""
    names, length = list(array.dtype.names), array.shape[0]

    def column(values: np.ndarray) -> pa.Array:
        if values.ndim == 1:
            return as_cells(values)
        return pa.FixedSizeListArray.from_arrays(as_cells(values.ravel()), values[0].size)

    parts = (array[span] for span in spans(length, max(1, 8 * BATCH_CELLS // array.dtype.itemsize)))
    return numbered((pa.record_batch([column(p[n]) for n in names], names) for p in parts), source)


def as_cells(values: np.ndarray) -> pa.Array:
    """Byte strings, and objects such as the times of an unusual calendar, become text."""
    if values.dtype.kind in "OS":
        return pa.array([x.decode() if isinstance(x, bytes) else str(x) for x in values])
    return pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))


def numeral_pattern(decimal: str | None) -> str:
    """A number with this decimal mark. If the mark is known, digits may be grouped in threes."""
    mark, other = (",", ".") if decimal == "," else (r"\.", ",")
    separator = f"[{other * bool(decimal)} '\u2019\u00a0\u202f]"
    plain = rf"([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
    grouped = rf"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+({mark}[0-9]*)?"
    # 1,234.5 shows its mark by itself.
    shown = "" if decimal else r"|[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]*"
    return f"^[-+\u2212]?({plain}|{grouped}{shown})$"


class Numbers(NamedTuple):
    values: np.ndarray  # float64, with NaN where there is no finite number
    words: np.ndarray  # which of those cells hold something else
    units: pa.Array | None = None  # beside each number, or null. None if no number has one.


def parse(cells: pa.Array, decimal: str | None, gaps: Sequence[float | str] = ()) -> Numbers:
    """`gaps` are more cells that count as missing."""
    cells, words, units = plain(cells), np.zeros(len(cells), bool), None
    if is_text(cells):
        if cells.nbytes > _LONGEST_NUMBER * len(cells):  # or each step would copy whole documents
            cells = pc.utf8_slice_codeunits(cells.cast(pa.string()), 0, _LONGEST_NUMBER)
        cells, words, units = _numerals(without_gaps(cells.cast(pa.string()), gaps), decimal)
    elif not is_numeric(cells.type):
        return Numbers(np.full(len(cells), np.nan), to_numpy(cells.is_valid()))
    elif pa.types.is_boolean(cells.type):
        units = pc.if_else(cells.is_valid(), TRUE_OR_FALSE, None)
    values = to_numpy(cells.cast(pa.float64(), safe=False))
    if (codes := gap_numbers(gaps)).size:
        values = np.where(np.isin(values, codes), np.nan, values)
    if (infinite := np.abs(values) > 1e140).any():
        values, words = np.where(infinite, np.nan, values), words | infinite
    return Numbers(values, words, units)


def gap_numbers(gaps: Sequence[float | str]) -> np.ndarray:
    """The numbers among them, also as float32 rounds them."""
    codes = np.array([code for code in gaps if not isinstance(code, str)], float)
    with np.errstate(over="ignore"):
        return np.r_[codes, codes.astype(np.float32)]


def without_gaps(text: pa.Array, gaps: Sequence[float | str]) -> pa.Array:
    if not (words := [code for code in gaps if isinstance(code, str)]):
        return text
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(text), _spellings(*words)), None, text)


def split_units(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell without its currency, percent sign or unit; and that, or null if it has none."""
    if not pc.match_substring_regex(text, _MAY_HAVE_UNIT).true_count:  # far sooner than extracting
        return text, pa.nulls(len(text), pa.string())
    parts = pc.extract_regex(text, _WITH_UNIT)
    open_, sign, before, number, after, close = (pc.struct_field(parts, i) for i in range(6))
    units = pc.binary_join_element_wise(before, after, "")
    bracketed = pc.equal(open_, "(")  # as accountants write a negative amount
    sound = pc.equal(bracketed, pc.equal(close, ")"))
    units = pc.if_else(pc.and_not(sound, pc.is_in(units, _spellings(*_NO_UNITS))), units, None)
    number = pc.binary_join_element_wise(pc.if_else(bracketed, "-", sign), number, "")
    truth = pc.index_in(pc.utf8_lower(text), _spellings("false", "true"))
    units = pc.if_else(truth.is_valid(), TRUE_OR_FALSE, units)
    number = pc.if_else(truth.is_valid(), truth.cast(pa.string()), number)
    return pc.if_else(units.is_valid(), number, text), units


def as_text(cells: pa.Array) -> pa.Array:
    cells = plain(cells)
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
        values = cells.to_pylist()
        spelled = [x.hex() if isinstance(x, bytes) else x if x is None else str(x) for x in values]
        return pa.array(spelled, pa.string())
    return cells.cast(pa.string())


def plain(cells: pa.Array) -> pa.Array:
    """Without the dictionary or the extension that its values are stored in."""
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    return cells.storage if isinstance(cells, pa.ExtensionArray) else cells


def is_text(cells: pa.Array) -> bool:
    return any(is_kind(cells.type) for is_kind in _TEXT)


def is_numeric(kind: pa.DataType) -> bool:
    return any(is_kind(kind) for is_kind in _NUMERIC)


def to_numpy(cells: pa.Array) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def _numerals(cells: pa.Array, decimal: str | None) -> tuple[pa.Array, np.ndarray, pa.Array | None]:
    if decimal != ",":
        # The usual case. A failing cast is slow, so it is tried on a few cells first.
        blank = pc.is_in(cells, _spellings("", "NA"))
        bare = pc.if_else(blank, None, cells) if blank.true_count else cells
        try:
            bare[:16].cast(pa.float64())
            return bare.cast(pa.float64()), np.zeros(len(cells), bool), None
        except pa.ArrowInvalid:
            pass

    encoded = cells.fill_null("").dictionary_encode()  # each distinct cell is judged once
    text, units = pc.utf8_trim(encoded.dictionary, ' \t"\u00a0'), None
    missing = pc.is_in(pc.utf8_lower(text), _spellings(*MISSING))
    numeral = pc.match_substring_regex(text, numeral_pattern(decimal))
    if pc.or_(numeral, missing).false_count and (split := split_units(text))[1].null_count < len(
        text
    ):
        text = split[0]
        numeral = pc.match_substring_regex(text, numeral_pattern(decimal))
        units = pc.if_else(numeral, split[1], None).take(encoded.indices)
    words = pc.invert(pc.or_(numeral, missing))
    digits = pc.replace_substring(pc.if_else(numeral, text, None), "\u2212", "-")
    digits = pc.replace_substring_regex(digits, f"[^-+0-9eE{decimal or '.'}]", "")
    values = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return values.take(encoded.indices), to_numpy(words.take(encoded.indices)), units


@cache
def _spellings(*words: str) -> pa.Array:
    return pa.array(words)
