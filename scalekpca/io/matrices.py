"""From the arrays in files to a data set: which axis has the features, and what names the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from scalekpca.errors import InputError, suggestion
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.formats.opening import Axis, Opening, Stored
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import BATCH_CELLS, Batch, as_cells, as_text, numbered
from scalekpca.io.table.copied import copied_columns
from scalekpca.io.table.roles import Roles
from scalekpca.io.table.spool import spool
from scalekpca.rows.arrays import Stack
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import Names, default_names, listed, made_unique
from scalekpca.rows.source import Rows

_PLACE_AXES = {"x", "y", "lon", "lat", "longitude", "latitude"}
_COPIED_ROWS = 2**16  # in one batch


@dataclass(frozen=True)
class Matrix:
    """One file's rows."""

    rows: Rows
    source: str
    names: list[str] | None  # of the features
    row_axis: Axis
    positions: tuple[int, ...] | None  # of a cube
    feature_axis: int | str | None  # its name, or in a cube its number
    notes: tuple[str, ...] = ()
    transposed: bool = False

    @classmethod
    def of(cls, stored: Stored, opening: Opening) -> "Matrix":
        array, shape, source = stored.array, tuple(stored.array.shape), opening.source
        if len(shape) < 2 or 0 in shape or array.dtype.kind not in "biuf":
            Rows.of(array, source)  # which says what is wrong
        axes = stored.axes or (Axis(),) * len(shape)
        axis, asked = _feature_axis(axes, opening)
        if axis != 1 or len(shape) > 2:
            array = opening.scratch.with_last_axis(array, axis)
        rows, names = Rows.of(array, source), _names(axes[axis].labels)
        if len(shape) == 2:
            return cls(
                rows, source, names, axes[1 - axis], None, axes[axis].name, transposed=axis == 0
            )
        notes: tuple[str, ...] = ()
        if not asked and str(axes[axis].name).lower() in _PLACE_AXES:
            others = " or ".join(str(other.name) for other in axes[:-1])
            notes = (
                f"The features of {source} were taken to lie along its last axis, "
                f"{axes[axis].name}. If they lie along {others}, set input.feature_axis to that.",
            )
        positions = shape[:axis] + shape[axis + 1 :]
        return cls(rows, source, names, Axis(), positions, axes[axis].name or axis, notes)

    def with_features(self, wanted: list[str], purpose: str, scratch: Scratch) -> "Matrix":
        names = self.names or default_names(self.rows.n_features)
        lookup = Names(names, self.source)
        places = [lookup.find(name, purpose) for name in wanted]
        if places == list(range(len(names))):
            return self
        rows = Rows.of(scratch.with_columns(self.rows.array, places))
        return replace(self, rows=rows, names=[names[place] for place in places])

    def annotations(self, wanted: list[str]) -> tuple[dict[str, pa.Array], tuple[str, ...]]:
        """The row labels and the wanted annotations; and the name of the former, if any."""
        axis, columns = self.row_axis, {}
        if axis.labels is not None and _names(axis.labels[:_COPIED_ROWS], times=True):
            columns[axis.name or ""] = axis.labels
        index, known = tuple(columns), list(axis.columns)
        lookup = Names(known, self.source)
        for place in (place for name in wanted for place in lookup.matching(name)):
            columns[known[place]] = axis.columns[known[place]]()
        return columns, index


def from_matrices(
    parts: list[Matrix], spec: Input, source: str, trained: Layout | None, scratch: Scratch
) -> Dataset:
    """They are used in place, unless their cells must be looked at one by one."""
    first = parts[0]
    parts = [first, *(_like_the_first(part, first, scratch) for part in parts[1:])]
    if _needs_table(first, spec, trained):
        batches = (batch for part in parts for batch in _batches(part, spec, trained))
        if first.names or first.positions:  # so none is taken for an id or a row number
            spec = _with_all_features(first, spec, trained)
        dataset = spool(batches, spec, source, scratch, trained)
    else:
        dataset = _in_place(parts, spec, trained, scratch)
    alike = first.positions and all((p.positions or (0,))[1:] == first.positions[1:] for p in parts)
    if first.positions and alike:
        length = sum((part.positions or (0,))[0] for part in parts)
        dataset = replace(dataset, positions=(length, *first.positions[1:]))
    layout = replace(dataset.layout, feature_axis=first.feature_axis)
    return replace(dataset, layout=layout, notes=first.notes + dataset.notes)


def _feature_axis(axes: tuple[Axis, ...], opening: Opening) -> tuple[int, bool]:
    """Its number, and whether a setting chose it."""
    spec, count, names = opening.spec, len(axes), [axis.name for axis in axes]
    wanted = spec.feature_axis
    usual = opening.trained.feature_axis if opening.trained else None
    if wanted is None and (count > 2 or usual in names):
        wanted = usual
    if spec.transpose and count > 2:
        raise InputError(
            f"{opening.source} has {count} dimensions, so it has no transpose. Set "
            "input.feature_axis instead."
        )
    if wanted is None:
        return 0 if spec.transpose else count - 1, spec.transpose
    if isinstance(wanted, int) and -count <= wanted < count:
        return wanted % count, True
    if wanted in names:
        return names.index(wanted), True
    known = [name or str(place) for place, name in enumerate(names)]
    raise InputError(
        f"{opening.source} has no axis {wanted!r}.{suggestion(wanted, known)} Set "
        f"input.feature_axis to one of {listed(known)}."
    )


def _names(labels: pa.Array | None, times: bool = False) -> list[str] | None:
    """None if they only count the positions. Times name rows, but never features."""
    if labels is None or (pa.types.is_temporal(labels.type) and not times):
        return None
    names = as_text(labels).fill_null("").to_pylist()
    return None if names == list(map(str, range(len(names)))) else made_unique(names)


def _like_the_first(part: Matrix, first: Matrix, scratch: Scratch) -> Matrix:
    if part.rows.n_features != first.rows.n_features:
        raise InputError(
            f"{part.source} has {part.rows.n_features} columns, but {first.source} has "
            f"{first.rows.n_features}. Give all files the same columns."
        )
    named = first.names and part.names
    return part.with_features(first.names or [], "the first file", scratch) if named else part


def _needs_table(first: Matrix, spec: Input, trained: Layout | None) -> bool:
    annotations = Names([first.row_axis.name or "", *first.row_axis.columns], first.source)
    own = [name for name in spec.annotations if not annotations.matching(name)]
    encodes = spec.categorical or (trained and trained.categories and first.names)
    by_cell = spec.missing != "error" or spec.missing_values or encodes
    if first.rows.is_sparse:
        if own and first.row_axis.columns:  # which says what the annotations are
            Names(list(first.row_axis.columns), first.source).find(own[0], "the job")
        if by_cell or own:
            raise InputError(
                f"{first.source} is a sparse matrix, whose columns can only be features. Remove "
                "input.id, label, keep, categorical and missing_values, and set input.missing to "
                "'error'."
            )
    picks = spec.columns or spec.exclude or (trained and trained.is_part_of_array)
    plain = not (first.names or first.rows.is_sparse or first.positions or first.row_axis.labels)
    return bool(by_cell or own or (picks and plain))


def _with_all_features(first: Matrix, spec: Input, trained: Layout | None) -> Input:
    if spec.columns or (trained and trained.columns and bool(first.names) == trained.has_names):
        return spec
    names = first.names or default_names(first.rows.n_features)
    lookup = Names(names, first.source)
    others = {place for name in spec.annotations for place in lookup.matching(name)}
    return spec.model_copy(update={"columns": [n for i, n in enumerate(names) if i not in others]})


def _batches(part: Matrix, spec: Input, trained: Layout | None) -> Iterator[Batch]:
    rows, names = part.rows, part.names or default_names(part.rows.n_features)
    more, index = part.annotations(spec.annotations + (trained.annotations if trained else []))

    def cells(span: slice) -> pa.RecordBatch:
        own = list(map(as_cells, np.ascontiguousarray(rows.part(span).read().T)))
        return pa.record_batch([*own, *(more[name][span] for name in more)], [*names, *more])

    batches = map(cells, rows.spans(max(256, BATCH_CELLS // len(names))))
    others = dict.fromkeys(more, "an annotation")
    return numbered(
        batches, part.source, has_names=bool(part.names), index=index, not_features=others
    )


def _in_place(
    parts: list[Matrix], spec: Input, trained: Layout | None, scratch: Scratch
) -> Dataset:
    first, wanted, purpose = parts[0], spec.columns, "input.columns"
    if wanted is None and trained and trained.columns and bool(first.names) == trained.has_names:
        wanted, purpose = trained.columns, "the model"
    if spec.exclude:
        names = first.names or default_names(first.rows.n_features)
        lookup = Names(names, first.source)
        barred = {lookup.find(name, "input.exclude") for name in spec.exclude}
        wanted = [name for name in wanted or names if lookup.find(name, purpose) not in barred]
    if wanted is not None:
        parts = [part.with_features(wanted, purpose, scratch) for part in parts]
    rows = parts[0].rows if len(parts) == 1 else Rows.of(Stack([p.rows.array for p in parts]))
    dataset = Dataset(
        rows, len(rows), layout=Layout(parts[0].names, missing_values=spec.missing_values)
    )
    return _with_copies(dataset, parts, spec, trained, scratch)


def _with_copies(
    dataset: Dataset, parts: list[Matrix], spec: Input, trained: Layout | None, scratch: Scratch
) -> Dataset:
    """The row labels and annotations that go to the output."""
    wanted = spec.annotations + (trained.annotations if trained else [])
    found = [part.annotations(wanted) for part in parts]
    (columns, index), path = found[0], scratch.new_folder() / "carried"
    if not columns:
        return dataset
    if any(other.keys() != columns.keys() for other, _ in found):
        raise InputError(f"Not all files beside {parts[0].source} have {listed(list(columns))}.")
    tables = [pa.record_batch({name: own[name] for name in columns}) for own, _ in found]
    first = Batch(tables[0], parts[0].source, 1, index=index)
    only_copies = spec.model_copy(update={"columns": [], "exclude": []})
    roles = Roles.of(first, only_copies, trained)
    copies = copied_columns(roles)
    names = [copy.name for copy in copies.values()]
    batches = []
    for table, part in zip(tables, parts, strict=True):
        cells = [
            copy.read(table[i], replace(first, source=part.source)) for i, copy in copies.items()
        ]
        batches.append(pa.record_batch([pa.repeat(True, len(table)), *cells], ["kept", *names]))
    with pa.ipc.new_stream(str(path), batches[0].schema) as stream:
        stream.write_table(pa.Table.from_batches(batches), _COPIED_ROWS)
    layout = replace(dataset.layout, **roles.remembered(dict(zip(copies, names, strict=True))))
    return replace(dataset, is_table=True, layout=layout, carried=path, carried_names=tuple(names))
