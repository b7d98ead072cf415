"""Reading a table's columns as numbers, and deciding which of them are features."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.errors import InputError, suggestion

_MISSING_WORDS = ["na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "#n/a"]
_MISSING = pa.array([*_MISSING_WORDS, "#na", "<na>", "\\n", "", "?", "-", "--", ".", "\u2014"])
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_ID_NAME = re.compile(r"(?i:^(id|index|idx|row|rowid|no\.?|#)$|[\s_.-]id$|^id[\s_.-])|[a-z]I[Dd]$")
_INDEX_NAME = re.compile(r"(?i)^(|unnamed: ?\d+|__index_level_\d+__|__null_dask_index__)$")


def name_key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return "_".join(name.casefold().replace("_", " ").split())


def find_column(name: str, names: list[str], purpose: str, source: str) -> int:
    matches = [i for i, other in enumerate(names) if other == name] or [
        i for i, other in enumerate(names) if name_key(other) == name_key(name)
    ]
    if len(matches) > 1:
        raise InputError(f"{source} has {len(matches)} columns named {name!r}. Rename all but one.")
    if not matches:
        hint = suggestion(name, names) or f" Its columns are {listed(names)}."
        raise InputError(f"{source} has no column {name!r}, which {purpose} names.{hint}")
    return matches[0]


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@dataclass
class Column:
    """What has been seen of one column so far."""

    name: str
    n_numbers: int = 0
    n_words: int = 0
    n_missing: int = 0
    total: float = 0.0
    first_word: tuple[str, str] | None = None  # its place and its text
    first_missing: str = ""
    whole: bool = True  # all numbers are whole
    counts_up: bool = True  # each is one more than the last
    last: float | None = None

    def read(self, cells: pa.Array, place: "Place") -> np.ndarray:
        """The cells as float64, with NaN for those that are missing or no number."""
        values, words = _parse(cells)
        absent = np.isnan(values)
        n_absent, n_words = int(absent.sum()), int(words.sum())
        if n_words and not self.first_word:
            self.first_word = place(int(words.argmax())), str(cells[int(words.argmax())])
        if n_absent > n_words and not self.first_missing:
            self.first_missing = place(int((absent & ~words).argmax()))
        numbers = values[~absent] if n_absent else values
        self.n_numbers += len(numbers)
        self.n_words += n_words
        self.n_missing += n_absent - n_words
        if len(numbers):
            self.total += numbers.sum()
            self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
            before = numbers[0] - 1 if self.last is None else self.last
            self.counts_up = self.counts_up and bool((np.diff(numbers, prepend=before) == 1).all())
            self.last = numbers[-1]
        return values

    def reason_to_leave_out(self) -> str | None:
        if not self.n_numbers or self.n_words > self.n_numbers:
            return "text" if self.n_words else "empty"
        if self.whole and (_INDEX_NAME.match(self.name) or _ID_NAME.search(self.name)):
            return "an id"
        if self.whole and self.counts_up and self.n_numbers >= 8 and not self.n_missing:
            return "a row number"
        return None

    def require_numeric(self) -> None:
        if self.first_word:
            place, word = self.first_word
            others = f" (and {self.n_words - 1:,} more such cells)" if self.n_words > 1 else ""
            raise InputError(
                f"{place}, column {self.name!r}: {word!r:.60} is not a number{others}. Correct "
                "it or leave it empty, or list the column in input.exclude."
            )


@dataclass(frozen=True)
class Place:
    """Names a row of a batch, as the user would look for it."""

    source: str
    first_row: int

    def __call__(self, row: int) -> str:
        return f"{self.source}, row {self.first_row + row:,}"


def _parse(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in the cells, and which cells hold something else."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind, words = cells.type, np.zeros(len(cells), bool)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        cells, words = _numerals(cells.cast(pa.string()))
    elif not any(is_kind(kind) for is_kind in _NUMERIC_KINDS):
        return np.full(len(cells), np.nan), to_numpy(cells.is_valid())
    values = to_numpy(cells.cast(pa.float64(), safe=False))
    if (infinite := np.abs(values) > 1e140).any():
        values, words = np.where(infinite, np.nan, values), words | infinite
    return values, words


_NUMERIC_KINDS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
)


def _numerals(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Text cells with everything but numerals set to null, and which of those were words."""
    try:  # the usual case, tried on a few cells first because a failing cast is slow
        cells[:64].cast(pa.float64())
        return cells.cast(pa.float64()), np.zeros(len(cells), bool)
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
    numeral = pc.match_substring_regex(cells, _NUMBER)
    missing = pc.is_in(pc.utf8_lower(cells), _MISSING)
    words = pc.invert(pc.or_(numeral, missing)).fill_null(False)
    return pc.if_else(numeral, cells, None), to_numpy(words)


def to_numpy(cells: pa.Array) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)
