"""The first pass over a table: each cell is parsed once, and kept on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.errors import InputError, LimitError
from scalekpca.io.dataset import Input
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import BATCH_CELLS, Batch, to_numpy
from scalekpca.io.table.columns import Column, new_column
from scalekpca.io.table.copied import copied_columns
from scalekpca.io.table.roles import Roles
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import Names, listed
from scalekpca.tiling import spans

MOST_COLUMNS = 200_000
_COLUMN_BYTES = 11_000  # to parse one column and keep what is known of it, as measured
TOTAL = r"(?i)total|^\s*(sum|all)\s*$"  # in the name of a row or column that may sum others
_SUMMARY_WORDS = ("total", "totals", "sum", "mean", "average", "median")


class Parsed:
    """Every column that might be a feature as numbers, and the copied columns as they are."""

    def __init__(
        self,
        batches: Iterable[Batch],
        spec: Input,
        trained: Layout | None,
        source: str,
        scratch: Scratch,
    ) -> None:
        batches = (batch for batch in batches if len(batch.cells))
        if (first := next(batches, None)) is None:
            raise InputError(f"{source} is empty: it has no rows of data.")
        self.roles = roles = Roles.of(first, spec, trained)
        self.columns = candidate_columns(first, roles, spec, trained)
        self._copied = copied_columns(roles, first.times)
        folder = scratch.new_folder()
        self._numbers, self._copies = folder / "numbers", folder / "copies"
        self._heights: list[int] = []
        self.first_total = ""  # the place of the first row that is named like one
        usual_decimal = spec.decimal or (trained.decimal if trained else None)
        self.decimal, self.n_bare, self.notes = first.decimal or spec.decimal, 0, list[str]()
        with self._numbers.open("wb") as file, self._copies.open("wb") as copies:
            for batch in chain([first], batches):
                cells = _in_order(batch, roles.names)
                scratch.require_disk(8 * len(batch.cells) * sum(c.height for c in self.columns))
                batch = replace(batch, decimal=batch.decimal or usual_decimal)
                totals = self._rows_named_total(cells[0], batch)
                for column, place in zip(self.columns, roles.candidates, strict=True):
                    file.write((values := column.read(cells[place], batch)).data)
                    if totals.size and values.ndim == 1:
                        column.of_totals += np.nansum(values[totals])
                arrays = [copy.read(cells[place], batch) for place, copy in self._copied.items()]
                kept = pa.record_batch(arrays, [copy.name for copy in self._copied.values()])
                with pa.ipc.new_stream(copies, kept.schema) as stream:
                    stream.write(kept)
                self._heights.append(len(batch.cells))
                self.n_bare += batch.n_bare
                self.notes += batch.notes
        self.n_rows = sum(self._heights)
        _require_no_summary_row(batch)

    def _rows_named_total(self, names: pa.Array, batch: Batch) -> np.ndarray:
        if batch.lines is None:
            return np.empty(0, int)
        rows = np.flatnonzero(to_numpy(pc.match_substring_regex(names, TOTAL)))
        if rows.size and not self.first_total:
            self.first_total = batch.place(rows[0])
        return rows

    @property
    def copied_names(self) -> dict[int, str]:
        """By their places in the table."""
        return {place: c.name for place, c in self._copied.items() if not c.says_nothing}

    def replay(self, used: list[int]) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """The features of the `used` columns, rows by features, and the copied columns."""
        edges = list(accumulate((column.height for column in self.columns), initial=0))
        width = sum(len(self.columns[index].feature_names) for index in used)
        with self._numbers.open("rb") as numbers, pa.OSFile(str(self._copies)) as copies:
            for height in self._heights:
                values = np.fromfile(numbers, count=height * edges[-1]).reshape(-1, height)
                (batch,) = pa.ipc.open_stream(copies)
                pairs = zip(self._copied.values(), batch.columns, strict=True)
                typed = [copy.typed(cells) for copy, cells in pairs if not copy.says_nothing]
                # Categories can make a batch far wider than it was.
                for span in spans(height, max(256, 4 * BATCH_CELLS // width)):
                    parts = [
                        self.columns[i].features(values[edges[i] : edges[i + 1], span])
                        for i in used
                    ]
                    yield np.ascontiguousarray(np.vstack(parts).T), [cells[span] for cells in typed]
        self._numbers.unlink()


def require_width(n_columns: int, source: str, scratch: Scratch) -> None:
    if n_columns > MOST_COLUMNS:
        raise LimitError(
            f"{source} has about {n_columns:,} columns, and a table may have {MOST_COLUMNS:,}. If "
            "its rows share one line, break it. Otherwise save the data as .npy or Zarr."
        )
    scratch.require_memory(
        f"Reading the {n_columns:,} columns of {source}", _COLUMN_BYTES * n_columns
    )


def candidate_columns(
    first: Batch, roles: Roles, spec: Input, trained: Layout | None
) -> list[Column]:
    """For a model, they take its names for them, under which it knows their categories."""
    known = (trained.inputs or trained.columns or []) if trained else []
    by_model = roles.definite and spec.columns is None and len(known) == len(roles.candidates)
    names = known if by_model else [roles.names[place] for place in roles.candidates]
    gaps = spec.missing_values or ()
    return [
        new_column(name, first.cells[place], place in roles.categorical, gaps, trained)
        for name, place in zip(names, roles.candidates, strict=True)
    ]


def _in_order(batch: Batch, names: list[str]) -> list[pa.Array]:
    """The batch's columns in the order of the first file's. An index of its own is dropped."""
    own = batch.cells.schema.names
    if own == names:
        return batch.cells.columns
    if len([name for name in own if name in names or name not in batch.index]) > len(names):
        raise InputError(
            f"{batch.source} has the columns {listed(own)}, but the first file has "
            f"{listed(names)}. Give all files the same columns."
        )
    lookup = Names(own, batch.source)
    return [batch.cells[lookup.find(name, "the first file")] for name in names]


def _require_no_summary_row(last: Batch) -> None:
    if last.lines is None:
        return
    starts = [cell.strip(" :").lower() for cell in last.cells[0][-200:].to_pylist()]
    for back, word in enumerate(starts[:-4:-1], 1):
        if word.removeprefix("grand ") in _SUMMARY_WORDS and starts.count(word) == 1:
            raise InputError(
                f"{last.place(len(last.cells) - back)} holds the {word} of other rows. Remove it."
            )
