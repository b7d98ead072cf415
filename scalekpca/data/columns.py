"""Finding a table's columns by name, and deciding which of them are features."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalekpca.data.cells import Batch, parse
from scalekpca.data.dataset import Input, Layout
from scalekpca.errors import InputError, suggestion

_ID_NAME = re.compile(r"(?i:^(id|index|idx|row|rowid|no\.?|#)$|[\s_.-]id$|^id[\s_.-])|[a-z]I[Dd]$")
_INDEX_NAME = re.compile(r"(?i)^(|unnamed: ?\d+|__index_level_\d+__|__null_dask_index__)$")


def name_key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return "_".join(name.casefold().replace("_", " ").split())


def matching(name: str, names: list[str]) -> list[int]:
    exact = [index for index, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if name_key(other) == name_key(name)]


def find_column(name: str, names: list[str], purpose: str, source: str) -> int:
    matches = matching(name, names)
    if len(matches) > 1:
        raise InputError(f"{source} has {len(matches)} columns named {name!r}. Rename all but one.")
    if not matches:
        hint = suggestion(name, names) or f" Its columns are {listed(names)}."
        hint = f" Write a list as [{name}]." if "," in name else hint
        raise InputError(f"{source} has no column {name!r}, which {purpose} names.{hint}")
    return matches[0]


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@dataclass(frozen=True)
class Roles:
    """Which of a table's columns may be features, and which are copied to the output."""

    names: list[str]
    candidates: list[int]
    definite: bool  # the candidates were named, so all are features
    id: int | None
    label: int | None

    @classmethod
    def of(cls, batch: Batch, spec: Input, trained: Layout | None) -> "Roles":
        names, source = batch.cells.schema.names, batch.source

        def find(name: str, purpose: str) -> int:
            return find_column(name, names, purpose, source)

        def role(key: str) -> int | None:
            if (given := getattr(spec, key)) is not None:
                return find(given, f"input.{key}")
            remembered = getattr(trained, key, None)  # new rows often have no label
            return None if remembered is None else next(iter(matching(remembered, names)), None)

        wanted, purpose = spec.columns, "input.columns"
        if wanted is None and trained and trained.columns and batch.has_names == trained.has_names:
            wanted, purpose = trained.columns, "the model"
        id_, label = role("id"), role("label")
        barred = {find(name, "input.exclude") for name in spec.exclude}
        if wanted is None:
            candidates = [i for i in range(len(names)) if i not in barred | {id_, label}]
        else:
            found = dict.fromkeys(find(name, purpose) for name in wanted)
            candidates = [index for index in found if index not in barred]
            if not batch.has_names and not trained:  # so that a like array lines up with them
                candidates.sort()
        return cls(names, candidates, wanted is not None, id_, label)

    @property
    def carried(self) -> list[int]:
        return [index for index in dict.fromkeys([self.id, self.label]) if index is not None]

    @property
    def carried_names(self) -> list[str]:
        return [self.names[index] for index in self.carried]

    @property
    def id_and_label(self) -> tuple[str | None, str | None]:
        id_, label = (None if i is None else self.names[i] for i in (self.id, self.label))
        return id_, label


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
    boolean: bool = False
    whole: bool = True  # all numbers are whole
    counts_up: bool = True  # each is one more than the last
    last: float | None = None

    def read(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        """The cells as float64, with NaN for those that are missing or no number."""
        values, words = parse(cells, batch.decimal)
        self.boolean = pa.types.is_boolean(cells.type)
        absent = np.isnan(values)
        n_absent, n_words = int(absent.sum()), int(words.sum())
        if n_words and not self.first_word:
            self.first_word = batch.place(int(words.argmax())), str(cells[int(words.argmax())])
        if n_absent > n_words and not self.first_missing:
            self.first_missing = batch.place(int((absent & ~words).argmax()))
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

    def reason_to_leave_out(self, point_cloud: bool) -> str | None:
        # A column with more than a few numbers is numeric, and its words are errors.
        if self.n_words >= 5 * self.n_numbers:
            return "text" if self.n_words else "empty"
        if self.boolean:
            return "true or false"
        if self.whole and (_INDEX_NAME.match(self.name) or _ID_NAME.search(self.name)):
            return "an id"
        counts_up = self.whole and self.counts_up and self.n_numbers >= 8 and not self.n_missing
        if counts_up and not point_cloud:
            return "a row number"
        return None

    @property
    def ends_with_its_sum(self) -> bool:
        if not self.last or self.n_numbers < 5:
            return False
        return abs(self.total - 2 * self.last) <= 1e-4 * abs(self.last)

    def require_numeric(self) -> None:
        if self.first_word:
            place, word = self.first_word
            others = f" (and {self.n_words - 1:,} more such cells)" if self.n_words > 1 else ""
            raise InputError(
                f"{place}, column {self.name!r}: {word!r:.60} is not a number{others}. Correct "
                "it or leave it empty, or list the column in input.exclude."
            )
