"""From batches of a table to a matrix on disk."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from scalekpca.errors import InputError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import TRUE_OR_FALSE, Batch
from scalekpca.io.table.columns import CategoryColumn, Column, ListColumn
from scalekpca.io.table.features import choose_features
from scalekpca.io.table.parsed import Parsed
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import listed
from scalekpca.rows.source import FileArray, Rows


def spool(
    batches: Iterable[Batch],
    spec: Input,
    source: str,
    scratch: Scratch,
    trained: Layout | None = None,
    point_cloud: bool = False,
    keep_gaps: bool = False,
) -> Dataset:
    """Features are chosen only when every row has been seen, so the row order cannot sway them.

    With `keep_gaps`, missing cells stay as NaN, whatever `spec` says.
    """
    parsed = Parsed(batches, spec, trained, source, scratch)
    used, left_out = choose_features(parsed.columns, parsed.roles.definite, point_cloud, source)
    features = [parsed.columns[index] for index in used]
    if 2 * sum(column.has_totals for column in features) > len(features):
        raise InputError(
            f"{parsed.first_total} holds the sums of other rows. Remove all such rows."
        )
    layout = _layout(parsed, features, spec)
    notes = parsed.notes + (differences(features, trained, source) if trained else [])
    if spec.missing == "error" and not keep_gaps:
        _require_complete(features, source)
    elif spec.missing == "mean" and not keep_gaps:
        layout = replace(layout, fill=_fill(features, trained, source))

    scratch.require_disk(8 * parsed.n_rows * len(layout.columns or []))
    folder = scratch.new_folder()
    n_kept, matrix, carried = 0, folder / "rows", folder / "carried"
    names, stream = tuple(parsed.copied_names.values()), None
    with matrix.open("wb") as file, ExitStack() as stack:
        for block, copies in parsed.replay(used):
            if layout.fill is not None:
                block = np.where(np.isnan(block), layout.fill, block)
            kept = ~np.isnan(block).any(axis=1) | keep_gaps
            (block if kept.all() else block[kept]).tofile(file)
            n_kept += int(kept.sum())
            batch = pa.record_batch([pa.array(kept), *copies], ["kept", *names])
            stream = stream or stack.enter_context(pa.ipc.new_stream(str(carried), batch.schema))
            stream.write(batch)

    if not keep_gaps:
        notes += _on_gaps(features, parsed.n_rows, n_kept, source)
    if parsed.n_bare:
        notes.append(
            f"Rows of {source} that hold only delimiters were skipped ({parsed.n_bare:,})."
        )
    declared = {
        name or "unnamed": why
        for name, why in parsed.roles.left_out.items()
        if parsed.roles.names.index(name) not in parsed.copied_names
    }
    rows = Rows.of(FileArray(matrix, (n_kept, len(layout.columns or [])), np.dtype(np.float64)))
    return Dataset(
        rows=replace(rows, indicators=_indicators(features)),
        n_input_rows=parsed.n_rows,
        is_table=spec.example is not None or bool(names),
        layout=layout,
        left_out=declared | left_out,
        carried=carried,
        carried_names=names,
        notes=tuple(notes),
    )


def differences(features: list[Column], trained: Layout, source: str) -> list[str]:
    """Warnings about new rows that are written unlike the model's own. Another unit is an error."""
    notes = []
    for column in features:
        usual, unit = trained.units.get(column.name), column.unit
        if usual and unit not in (None, usual):
            raise InputError(
                f"{source} has {column.name!r} in {unit}, but the model has it in {usual}. Convert "
                "the column."
            )
        if usual and not unit and usual != TRUE_OR_FALSE:
            notes.append(f"{column.name!r} has no unit in {source}, and is taken to be in {usual}.")
        if isinstance(column, CategoryColumn) and (unseen := column.unseen):
            notes.append(
                f"{sum(column.counts[name] for name in unseen):,} rows of {source} have a "
                f"{column.name!r} that the model has not seen: {listed(unseen, 5):.200}. They are "
                "scored as belonging to no category."
            )
    return notes


def _layout(parsed: Parsed, features: list[Column], spec: Input) -> Layout:
    inputs = [column.name for column in features]
    columns = [name for column in features for name in column.feature_names]
    return Layout(
        columns=columns,
        **parsed.roles.remembered(parsed.copied_names),
        missing=spec.missing,
        missing_values=spec.missing_values,
        decimal=parsed.decimal,
        inputs=None if inputs == columns else inputs,
        lengths={c.name: c.height for c in features if isinstance(c, ListColumn)},
        categories={c.name: c.categories for c in features if isinstance(c, CategoryColumn)},
        units={column.name: column.unit for column in features if column.unit},
    )


def _indicators(features: list[Column]) -> tuple[int, ...]:
    edges = list(accumulate((len(column.feature_names) for column in features), initial=0))
    chosen = [i for i, column in enumerate(features) if isinstance(column, CategoryColumn)]
    return tuple(place for i in chosen for place in range(edges[i], edges[i + 1]))


def _on_gaps(features: list[Column], n_rows: int, n_kept: int, source: str) -> list[str]:
    gappy = listed([f"{c.name} ({c.n_missing:,})" for c in features if c.n_missing])
    if not n_kept:
        raise InputError(
            f"Every row of {source} has a missing cell, in {gappy}. Set input.missing to 'mean', "
            "or list the emptiest columns in input.exclude."
        )
    if n_kept < n_rows:
        return [
            f"{n_rows - n_kept:,} of the {n_rows:,} rows of {source} have missing cells, in "
            f"{gappy}. They keep their places in the output, with empty scores."
        ]
    if gappy:
        return [f"Missing cells of {source} were filled with the training mean, in {gappy}."]
    return []


def _fill(features: list[Column], trained: Layout | None, source: str) -> np.ndarray:
    if trained is None:
        if empty := [column.name for column in features if not column.n_numbers]:
            raise InputError(
                f"{source} has no number in {listed(empty)}, so no mean. Leave it out."
            )
        return np.concatenate([column.means for column in features])
    width = sum(len(column.feature_names) for column in features)
    if trained.fill is None or len(trained.fill) != width:
        raise InputError(
            f"The model holds no means for the {width} columns of {source}. Fit it with "
            "input.missing set to 'mean', or use 'drop'."
        )
    return trained.fill


def _require_complete(features: list[Column], source: str) -> None:
    if gappy := [column for column in features if column.n_missing]:
        counts = listed([f"{column.name} ({column.n_missing:,})" for column in gappy])
        raise InputError(
            f"{source} has missing cells in {counts}; one is at {gappy[0].first_missing}. Set "
            "input.missing to 'drop' or 'mean', or list those columns in input.exclude."
        )
