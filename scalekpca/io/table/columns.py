"""The kinds of column that give features: numbers, lists of numbers, and categories.

Each reads its cells batch by batch, and remembers what decides later whether it is a feature.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.errors import InputError
from scalekpca.io.labels import class_names
from scalekpca.io.table.cells import (
    CURRENCY,
    TRUE_OR_FALSE,
    Batch,
    as_text,
    gap_numbers,
    is_numeric,
    is_text,
    parse,
    plain,
    to_numpy,
    without_gaps,
)
from scalekpca.io.table.roles import UNNAMED
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import listed

ID_NAME = re.compile(r"(?i:^(id|index|idx|row|rowid|no\.?|#)$|[\s_.-]id$|^id[\s_.-])|[a-z]I[Dd]$")
MOST_CATEGORIES = 1000  # in one column. More are ids or free text.

_WORDS_PER_NUMBER = 5  # from which a column is text. With fewer, its words are errors.
_USUAL_UNIT_SHARE = 0.8  # of the cells with a unit, from which the others are errors
_MOST_UNITS = 20  # that are told apart in one column
_FIRST_CELLS = 8  # among which a column of written lists must show one
_BITS = "^[01]{16,}$"  # a fingerprint, written as one word
_WRITTEN_LIST = re.compile(r"\s*\[\s*[-+.\deE]+([\s,]+[-+.\deE]+)+\s*\]\s*")


@dataclass
class Column:
    """Numbers, which may all have one currency, percent sign or unit."""

    name: str
    gaps: Sequence[float | str] = ()  # more cells that count as missing
    n_numbers: int = 0
    n_words: int = 0
    n_missing: int = 0
    total: float = 0.0
    of_totals: float = 0.0  # the part of that in rows that are named like totals
    first_word: tuple[str, str] | None = None  # its place and its text
    first_missing: str = ""
    whole: bool = True  # all numbers are whole
    counts_up: bool = True  # each is one more than the last
    last: float | None = None
    units: Counter[str] = field(default_factory=Counter)  # "" counts bare numbers other than zero
    first_in_unit: dict[str, tuple[str, str]] = field(default_factory=dict)
    height = 1  # how many numbers `read` gives for each cell

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    @property
    def means(self) -> np.ndarray:
        return np.array([self.total / self.n_numbers])

    @property
    def unit(self) -> str | None:
        """The commonest, if there is one."""
        return next((unit for unit, _ in self.units.most_common() if unit), None)

    def read(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        """The cells as float64, with NaN for those that are missing or no number."""
        values, words, units = parse(cells, batch.decimal, self.gaps)
        absent = np.isnan(values)
        self._count(absent, words, cells, batch)
        self._count_units(values, units, cells, batch)
        if len(numbers := values[~absent] if absent.any() else values):
            self.total += numbers.sum()
            self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
            before = numbers[0] - 1 if self.last is None else self.last
            self.counts_up = self.counts_up and bool((np.diff(numbers, prepend=before) == 1).all())
            self.last = numbers[-1]
        return values

    def features(self, values: np.ndarray) -> np.ndarray:
        """From what `read` gave, one feature in each row."""
        return values

    def reason_to_leave_out(self, point_cloud: bool) -> str | None:
        in_units = self.units.total() - self.units[""]
        scattered = in_units and self.units[self.unit or ""] < _USUAL_UNIT_SHARE * in_units
        n_odd = in_units if scattered else 0
        if self.n_words + n_odd >= _WORDS_PER_NUMBER * (self.n_numbers - n_odd):
            return "text" if self.n_words else "several units" if n_odd else "empty"
        if self.unit == TRUE_OR_FALSE and not self.units[""]:
            return TRUE_OR_FALSE
        if self.whole and (UNNAMED.match(self.name) or ID_NAME.search(self.name)):
            return "an id"
        counts_up = self.whole and self.counts_up and self.n_numbers >= 8 and not self.n_missing
        if counts_up and not point_cloud:
            return "a row number"
        return None

    @property
    def ends_with_its_sum(self) -> bool:
        if not self.last or self.n_numbers < 5 or self.unit == TRUE_OR_FALSE:
            return False
        return abs(self.total - 2 * self.last) <= 1e-4 * abs(self.last)

    @property
    def has_totals(self) -> bool:
        """Whether those rows sum the others: once, or also as subtotals."""
        rest = self.total - self.of_totals
        return any(abs(self.of_totals - n * rest) < 1e-4 * abs(self.of_totals) for n in (1, 2, 3))

    def require_numeric(self) -> None:
        if self.first_word:
            place, word = self.first_word
            mark = " If the comma is a decimal mark or groups digits, set input.decimal."
            mark = mark if re.search(r"\d,\d", word) else ""
            others = f" (and {self.n_words - 1:,} more such cells)" if self.n_words > 1 else ""
            raise InputError(
                f"{place}, column {self.name!r}: {word!r:.60} is not a number{others}. Correct "
                "it, or list it in input.missing_values, or list the column in input.exclude or "
                f"input.categorical.{mark}"
            )
        units = [unit for unit, count in self.units.most_common() if count]
        # A bare amount is in the currency of the others, but 0.05 beside 5% is in doubt.
        if (
            "" in units
            and self.unit
            and pc.match_substring_regex(self.unit, f"^({CURRENCY})$").as_py()
        ):
            units.remove("")
        if len(units) > 1:
            (place, odd), (_, usual) = self.first_in_unit[units[1]], self.first_in_unit[units[0]]
            raise InputError(
                f"{place}, column {self.name!r}: {odd!r:.60} is not a number in the unit of the "
                f"others, such as {usual!r:.60}. Correct it, or list the column in input.exclude."
            )

    def _count(self, absent: np.ndarray, words: np.ndarray, cells: pa.Array, batch: Batch) -> None:
        n_absent, n_words = int(absent.sum()), int(words.sum())
        if n_words and not self.first_word:
            self.first_word = _shown(words, cells, batch)
        if n_absent > n_words and not self.first_missing:
            self.first_missing = batch.place(int((absent & ~words).argmax()))
        self.n_numbers += len(absent) - n_absent
        self.n_words += n_words
        self.n_missing += n_absent - n_words

    def _count_units(
        self, values: np.ndarray, units: pa.Array | None, cells: pa.Array, batch: Batch
    ) -> None:
        if not (is_text(plain(cells)) or units):
            return
        bare = np.abs(values) > 0
        members = {"": bare if units is None else bare & to_numpy(units.is_null())}
        for unit in [] if units is None else units.drop_null().unique()[:_MOST_UNITS].to_pylist():
            members[unit] = to_numpy(pc.equal(units, unit).fill_null(False)) & ~np.isnan(values)
        for unit, chosen in members.items():
            if count := int(chosen.sum()):
                self.units[unit] += count
                if unit not in self.first_in_unit:
                    self.first_in_unit[unit] = _shown(chosen, cells, batch)


@dataclass
class ListColumn(Column):
    """Lists of numbers of one length, such as embeddings. In text they are written as [1, 2]."""

    height: int = 0
    totals: np.ndarray | float = 0.0
    counts: np.ndarray | int = 0

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.height)]

    @property
    def means(self) -> np.ndarray:
        return np.divide(self.totals, self.counts)

    def read(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        lists = _as_lists(cells)
        right = to_numpy(pc.equal(pc.list_value_length(lists), self.height).fill_null(False))
        flat = (lists if right.all() else lists.filter(right)).flatten()
        numbers, words, _ = parse(flat, ".", self.gaps)
        values = np.full((len(lists), self.height), np.nan)
        values[right] = numbers.reshape(-1, self.height)
        odd = to_numpy(lists.is_valid()) & ~right
        odd[right] = words.reshape(-1, self.height).any(axis=1)
        absent = np.isnan(values)
        self._count(absent.any(axis=1), odd, cells, batch)
        self.totals += (np.where(absent, 0, values) if absent.any() else values).sum(axis=0)
        self.counts += len(values) - absent.sum(axis=0)
        return np.ascontiguousarray(values.T)

    def reason_to_leave_out(self, point_cloud: bool) -> str | None:
        """A few lists of another length are errors."""
        return "lists of many lengths" if 10 * self.n_words > self.n_numbers else None

    def require_numeric(self) -> None:
        if self.first_word:
            place, word = self.first_word
            raise InputError(
                f"{place}, column {self.name!r}: {word:.60} is not a list of {self.height:,} "
                "numbers. Correct it, or list the column in input.exclude."
            )


@dataclass
class CategoryColumn(Column):
    """One indicator for each category. With a model's own `known` ones, others give all zeros."""

    known: list[str] | None = None
    codes: dict[str, int] = field(default_factory=dict)  # in the order in which they came
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def categories(self) -> list[str]:
        return sorted(self.codes) if self.known is None else self.known

    @property
    def unseen(self) -> list[str]:
        return sorted(self.codes.keys() - set(self.categories))

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    @property
    def means(self) -> np.ndarray:
        return np.array([self.counts[name] for name in self.categories]) / self.n_numbers

    def read(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        text = class_names(pc.utf8_trim_whitespace(without_gaps(as_text(cells), self.gaps)))
        encoded = text.dictionary_encode()
        names, places = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
        is_gap = np.isin(parse(encoded.dictionary, batch.decimal).values, gap_numbers(self.gaps))
        if is_numeric(plain(cells).type):
            is_gap |= np.isin(names, ["nan"])
        codes = np.full(len(names), np.nan)
        for place, (name, count) in enumerate(zip(names, np.bincount(places), strict=True)):
            if name and not is_gap[place]:
                codes[place] = self.codes.setdefault(name, len(self.codes))
                self.counts[name] += int(count)
        if self.known is None and len(self.codes) > MOST_CATEGORIES:
            raise InputError(
                f"{batch.source}, column {self.name!r} has more than {MOST_CATEGORIES:,} "
                f"categories, such as {listed(names, 3):.80}. If they are ids, name it in input.id."
            )
        values = codes[places]
        self._count(np.isnan(values), np.zeros(len(values), bool), cells, batch)
        return values

    def features(self, values: np.ndarray) -> np.ndarray:
        codes = np.array([self.codes.get(name, -1) for name in self.categories])
        return np.where(np.isnan(values), np.nan, values == codes[:, None])

    def reason_to_leave_out(self, point_cloud: bool) -> str | None:
        return None if self.codes else "empty"


def new_column(
    name: str,
    cells: pa.Array,
    categorical: bool,
    gaps: Sequence[float | str],
    trained: Layout | None,
) -> Column:
    """The kind of column that these first cells belong to. `name` is the model's, if it has one."""
    if categorical:
        return CategoryColumn(name, gaps, known=trained.categories.get(name) if trained else None)
    if length := (trained.lengths.get(name) if trained else 0) or _usual_length(plain(cells)):
        return ListColumn(name, gaps, height=length)
    return Column(name, gaps)


def _usual_length(cells: pa.Array) -> int:
    """Of the lists of numbers in these cells, or zero if they hold none."""
    if is_text(cells):
        starts = [cell for cell in cells[:_FIRST_CELLS].to_pylist() if cell]
        if not (starts and (_WRITTEN_LIST.fullmatch(starts[0]) or _are_bits(starts))):
            return 0
    elif pa.types.is_struct(cells.type) and {"indices", "values"} <= {f.name for f in cells.type}:
        raise InputError(
            "The table has a column of Spark ML vectors, which scalekpca does not read. Convert it "
            "in Spark with pyspark.ml.functions.vector_to_array, or list it in input.exclude."
        )
    elif not (hasattr(cells, "value_lengths") and is_numeric(cells.type.value_type)):
        return 0
    lengths = pc.list_value_length(_as_lists(cells)).drop_null()
    return pc.mode(lengths)[0]["mode"].as_py() if len(lengths) else 0


def _are_bits(cells: list[str]) -> bool:
    return len(set(map(len, cells))) == 1 and all(re.match(_BITS, cell) for cell in cells)


def _as_lists(cells: pa.Array) -> pa.Array:
    if hasattr(cells := plain(cells), "value_lengths"):
        return cells
    text = pc.utf8_trim(pc.replace_substring(as_text(cells), ",", " "), "[] \t\r\n")
    if (bits := pc.match_substring_regex(text, _BITS)).true_count:
        text = pc.if_else(
            bits, pc.utf8_rtrim(pc.replace_substring_regex(text, "(.)", r"\1 "), " "), text
        )
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))


def _shown(chosen: np.ndarray, cells: pa.Array, batch: Batch) -> tuple[str, str]:
    """The place and the text of the first chosen cell."""
    first = int(chosen.argmax())
    return batch.place(first), str(cells[first])[:100]
