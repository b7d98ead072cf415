"""From batches of a table to a matrix on disk, parsing each cell once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.data.cells import Batch
from scalekpca.data.columns import Column, Roles, find_column, listed
from scalekpca.data.dataset import Dataset, Input, Layout
from scalekpca.data.rows import FileArray, Rows
from scalekpca.errors import InputError

_SUMMARY_WORDS = ("total", "totals", "sum", "mean", "average", "median")


def spool(
    batches: Iterable[Batch],
    spec: Input,
    source: str,
    folder: Path,
    trained: Layout | None = None,
    point_cloud: bool = False,
) -> Dataset:
    """Features are chosen only when every row has been seen, so the row order cannot sway them."""
    parsed = _Parsed(batches, spec, trained, source, folder)
    used, left_out = _choose(parsed.columns, parsed.roles.definite, point_cloud, source)
    features = [parsed.columns[index] for index in used]
    if sum(column.ends_with_its_sum for column in features) >= max(2, len(features) / 2):
        raise InputError(f"The last row of {source} holds the sums of the rows above. Remove it.")
    fill = None
    if spec.missing == "error":
        _require_complete(features, source)
    elif spec.missing == "mean":
        fill = _fill(features, trained, source)

    n_kept, matrix, carried = 0, folder / "rows", folder / "carried"
    schema = pa.schema(
        [("kept", pa.bool_()), *((name, pa.string()) for name in parsed.roles.carried_names)]
    )
    with matrix.open("wb") as file, pa.ipc.new_stream(str(carried), schema) as stream:
        for values, texts in parsed.replay():
            block = np.ascontiguousarray(values[used].T)
            absent = np.isnan(block)
            if fill is not None:
                block, absent = np.where(absent, fill, block), np.zeros_like(absent)
            kept = ~absent.any(axis=1)
            (block if kept.all() else block[kept]).tofile(file)
            n_kept += int(kept.sum())
            stream.write(pa.record_batch([pa.array(kept), *texts], schema=schema))

    gappy = listed([f"{c.name} ({c.n_missing:,})" for c in features if c.n_missing])
    if not n_kept:
        raise InputError(
            f"Every row of {source} has a missing cell, in {gappy}. Set input.missing to 'mean', "
            "or list the emptiest columns in input.exclude."
        )
    notes = []
    if parsed.n_bare:
        notes.append(
            f"Rows of {source} that hold only delimiters were skipped ({parsed.n_bare:,})."
        )
    if n_kept < parsed.n_rows:
        notes.append(
            f"{parsed.n_rows - n_kept:,} of the {parsed.n_rows:,} rows of {source} have missing "
            f"cells, in {gappy}. They keep their places in the output, with empty scores."
        )
    elif gappy:
        notes.append(f"Missing cells of {source} were filled with the training mean, in {gappy}.")
    return Dataset(
        rows=Rows.of(FileArray(matrix, (n_kept, len(used)), np.dtype(np.float64))),
        n_input_rows=parsed.n_rows,
        is_table=spec.example is not None or bool(parsed.roles.carried),
        layout=Layout(
            [c.name for c in features],
            *parsed.roles.id_and_label,
            spec.missing,
            fill,
            parsed.decimal,
        ),
        left_out=left_out,
        carried=carried,
        notes=tuple(notes),
    )


class _Parsed:
    """Every column that might be a feature as numbers, and the id and label as text, on disk."""

    def __init__(
        self,
        batches: Iterable[Batch],
        spec: Input,
        trained: Layout | None,
        source: str,
        folder: Path,
    ) -> None:
        batches = (batch for batch in batches if len(batch.cells))
        if (first := next(batches, None)) is None:
            raise InputError(f"{source} is empty: it has no rows of data.")
        self.roles = roles = Roles.of(first, spec, trained)
        self.columns = [Column(roles.names[index]) for index in roles.candidates]
        self._numbers, self._texts = folder / "numbers", folder / "texts"
        self._heights: list[int] = []
        self.decimal, self.n_bare = first.decimal, 0
        schema = pa.schema([(name, pa.string()) for name in roles.carried_names])
        with self._numbers.open("wb") as file, pa.ipc.new_stream(str(self._texts), schema) as texts:
            for batch in chain([first], batches):
                cells = _in_order(batch, roles.names)
                for column, index in zip(self.columns, roles.candidates, strict=True):
                    file.write(column.read(cells[index], batch).data)
                texts.write(
                    pa.record_batch([_text(cells[i], batch) for i in roles.carried], schema)
                )
                self._heights.append(len(batch.cells))
                self.n_bare += batch.n_bare
        self.n_rows = sum(self._heights)
        _require_no_summary_row(batch)

    def replay(self) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Each batch once more, as (columns by rows) numbers and text columns."""
        with self._numbers.open("rb") as numbers, pa.OSFile(str(self._texts)) as texts:
            for height, batch in zip(self._heights, pa.ipc.open_stream(texts), strict=True):
                values = np.fromfile(numbers, count=height * len(self.columns))
                yield values.reshape(len(self.columns), height), batch.columns
        self._numbers.unlink()


def _text(cells: pa.Array, batch: Batch) -> pa.Array:
    if batch.lines is not None:  # spaces around a cell of a text file are layout
        return pc.ascii_trim_whitespace(cells)
    if pa.types.is_nested(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        return pa.array(
            [None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string()
        )
    return cells.cast(pa.string())


def _in_order(batch: Batch, names: list[str]) -> list[pa.Array]:
    """The batch's columns in the order of the first file's."""
    own = batch.cells.schema.names
    if own == names:
        return batch.cells.columns
    if len(own) > len(names):
        raise InputError(
            f"{batch.source} has the columns {listed(own)}, but the first file has "
            f"{listed(names)}. Give all files the same columns."
        )
    return [batch.cells[find_column(name, own, "the first file", batch.source)] for name in names]


def _require_no_summary_row(last: Batch) -> None:
    if last.lines is None:
        return
    starts = [cell.strip(" :").lower() for cell in last.cells[0][-200:].to_pylist()]
    for back, word in enumerate(starts[:-4:-1], 1):
        if word.removeprefix("grand ") in _SUMMARY_WORDS and starts.count(word) == 1:
            raise InputError(
                f"{last.place(len(last.cells) - back)} holds the {word} of other rows. Remove it."
            )


def _fill(features: list[Column], trained: Layout | None, source: str) -> np.ndarray:
    if trained is None:
        if empty := [column.name for column in features if not column.n_numbers]:
            raise InputError(
                f"{source} has no number in {listed(empty)}, so no mean. Leave it out."
            )
        return np.array([column.total / column.n_numbers for column in features])
    if trained.fill is None or len(trained.fill) != len(features):
        raise InputError(
            f"The model holds no means for the {len(features)} columns of {source}. Fit it with "
            "input.missing set to 'mean', or use 'drop'."
        )
    return trained.fill


def _choose(
    columns: list[Column], definite: bool, point_cloud: bool, source: str
) -> tuple[list[int], dict[str, str]]:
    reasons = [None if definite else c.reason_to_leave_out(point_cloud) for c in columns]
    if point_cloud and not definite:
        for index in [index for index, why in enumerate(reasons) if not why][3:]:
            reasons[index] = "not a coordinate"
    left_out = {c.name or "unnamed": why for c, why in zip(columns, reasons, strict=True) if why}
    used = [index for index, why in enumerate(reasons) if not why]
    if not used:
        found = listed([f"{name} ({why})" for name, why in left_out.items()]) or "no others"
        raise InputError(
            f"{source} has no numeric column to use. It has {found}. Check the file, or name the "
            "features in input.columns."
        )
    places = {(columns[index].first_word or [""])[0] for index in used}
    if len(used) > 1 and len(places) == 1 and (place := places.pop()):
        raise InputError(
            f"{place} holds words in every feature, such as units or names. Remove it."
        )
    for index in used:
        columns[index].require_numeric()
    name, count = Counter(columns[index].name for index in used).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source} has {count} columns named {name!r}. Rename all but one.")
    return used, left_out


def _require_complete(features: list[Column], source: str) -> None:
    if gappy := [column for column in features if column.n_missing]:
        counts = listed([f"{column.name} ({column.n_missing:,})" for column in gappy])
        raise InputError(
            f"{source} has missing cells in {counts}; one is at {gappy[0].first_missing}. Set "
            "input.missing to 'drop' or 'mean', or list those columns in input.exclude."
        )
