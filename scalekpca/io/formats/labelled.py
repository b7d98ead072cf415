"""NetCDF, and Zarr as xarray writes it. xarray says what the values and the gaps are."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scalekpca.io.formats.opening import Axis, Candidate, Contents, Opening, Stored
from scalekpca.io.table.cells import BATCH_CELLS, Batch, as_cells, numbered
from scalekpca.storage.paths import is_http, zarr_store
from scalekpca.tiling import spans

_PACKING = ("scale_factor", "add_offset", "missing_value", "_FillValue", "_Unsigned")
_BOUNDS = ("valid_range", "valid_min", "valid_max")
_UNWRITTEN = 9.9e36  # NetCDF leaves 9.97e36 in a cell of floats that was never written
_ROUNDING = 1e-6  # of a bound that was stored in float32
_DECODING: dict[str, Any] = {"decode_coords": "all", "decode_timedelta": False, "cache": False}

Reopen = Callable[[], Any]
"""Opens one group as an xarray.Dataset."""


def names_its_dimensions(node: Any) -> bool:
    """Whether a Zarr array is one of xarray's. An OME image's levels, 0, 1, ..., are not."""
    if not hasattr(node, "store"):
        return False
    named = getattr(node.metadata, "dimension_names", None) or not node.shape
    return "_ARRAY_DIMENSIONS" in node.attrs or (bool(named) and not node.basename.isdigit())


def read_netcdf(path: Path, opening: Opening) -> Contents:
    xarray = opening.extra("xarray", "netcdf")
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    if classic:
        return _choose(
            {"": partial(xarray.open_dataset, path, engine="scipy", **_DECODING)}, opening
        )
    with opening.extra("h5netcdf", "netcdf").File(path, "r", phony_dims="access") as file:
        names = list(_group_names(file))
    reopen = partial(xarray.open_dataset, path, engine="h5netcdf", phony_dims="access", **_DECODING)
    return _choose({name: partial(reopen, group=name or None) for name in names}, opening)


def read_zarr_groups(path: Path, arrays: Mapping[str, Any], opening: Opening) -> Contents:
    folders = sorted({name.rpartition("/")[0] for name in arrays})
    return _choose({name: _zarr_opener(path, name, opening) for name in folders}, opening, arrays)


def read_zarr_variable(path: Path, name: str, node: Any, opening: Opening) -> Contents:
    return _variable(_zarr_opener(path, "", opening), name, node, opening)


def unpacked(array: Any, attributes: Mapping[str, Any], opening: Opening) -> Any:
    """A plain HDF5 or Zarr array, decoded if its attributes say that it is packed."""
    if not (packing := {name: attributes[name] for name in _PACKING if name in attributes}):
        return array
    xarray, axes = opening.extra("xarray", "netcdf"), [f"axis{i}" for i in range(len(array.shape))]
    packing = {name: np.squeeze(value)[()] for name, value in packing.items()}

    def decoded(span: slice) -> np.ndarray:
        return xarray.decode_cf(xarray.Dataset({"x": (axes, array[span], packing)}))["x"].values

    return opening.scratch.copy(array, decoded)


def _zarr_opener(path: Path, group: str, opening: Opening) -> Reopen:
    options = {"engine": "zarr", "group": group or None, "consolidated": is_http(path) and None}
    return partial(
        opening.extra("xarray", "netcdf").open_dataset, zarr_store(path), **options, **_DECODING
    )


def _group_names(group: Any) -> Iterator[str]:
    yield group.name.strip("/")
    for member in group.groups.values():
        yield from _group_names(member)


def _choose(
    groups: Mapping[str, Reopen], opening: Opening, in_place: Mapping[str, Any] | None = None
) -> Contents:
    """Coordinates and their bounds are no candidates. Vectors along one dimension are a table."""
    candidates = {}
    for group, reopen in groups.items():
        prefix, vectors = f"{group}/".lstrip("/"), dict[str, list[str]]()
        with reopen() as dataset:
            for name, variable in dataset.data_vars.items():
                if variable.ndim == 1:
                    vectors.setdefault(variable.dims[0], []).append(name)
                elif variable.ndim and variable.dtype.kind in "biufc":
                    node = (in_place or {}).get(prefix + name)
                    read = partial(_variable, reopen, name, node, opening)
                    kind = " x ".join(variable.dims)
                    candidates[prefix + name] = Candidate(read, variable.shape, kind)
            for dimension, names in vectors.items():
                is_table = sum(dataset[name].dtype.kind in "biuf" for name in names) > 1
                if is_table:
                    read_table = partial(_table, reopen, dimension, opening.source)
                    kind = f"a table of {len(names)} variables"
                    candidates[prefix + dimension] = Candidate(read_table, kind=kind)
    return opening.choose(candidates)


def _variable(reopen: Reopen, name: str, node: Any, opening: Opening) -> Stored:
    """`node` is its Zarr array, if it has one. That is read in place unless it is packed."""

    def decoded(span: slice) -> np.ndarray:
        with reopen() as dataset:  # each time, since a classic file is mapped while it is open
            return _valid(dataset[name].variable, span)

    def column(other: str) -> pa.Array:
        with reopen() as dataset:
            return as_cells(dataset[other].values)

    with reopen() as dataset:
        variable, axes = dataset[name], []
        for dimension in variable.dims:
            along = [n for n, v in dataset.variables.items() if v.dims == (dimension,)]
            labels = as_cells(dataset[dimension].values) if dimension in along else None
            others = {other: partial(column, other) for other in along if other != dimension}
            axes.append(Axis(dimension, labels, others))
    packing = [variable.encoding[key] for key in _PACKING if key in variable.encoding]
    is_bounded = any(key in variable.attrs for key in _BOUNDS)
    if (
        node is not None
        and not is_bounded
        and all(value is None or np.all(value != value) for value in packing)
    ):
        return Stored(node, tuple(axes))
    shape = _Shape(variable.shape, tuple(variable.encoding.get("preferred_chunks", {}).values()))
    return Stored(opening.scratch.copy(shape, decoded), tuple(axes))


def _valid(variable: Any, span: slice) -> np.ndarray:
    """NetCDF's conventions also make gaps of invalid and unwritten cells, which xarray leaves."""
    values, given, packing = variable[span].values, variable.attrs, variable.encoding
    if values.dtype.kind not in "iuf":
        return values
    usual = given.get("valid_min", -np.inf), given.get("valid_max", np.inf)
    bounds, step = np.ravel(given.get("valid_range", usual)).astype(float), 0
    declared = [np.asarray(given[key]).dtype.kind for key in _BOUNDS if key in given]
    if "scale_factor" in packing and "f" not in declared:  # then they are in packed units
        step = packing["scale_factor"]
        bounds = np.sort(bounds * step + packing.get("add_offset", 0))
    slack = abs(step) / 2 + _ROUNDING * abs(bounds)
    low, high = max(bounds[0] - slack[0], -_UNWRITTEN), min(bounds[1] + slack[1], _UNWRITTEN)
    if not declared and values.dtype.kind != "f":
        return values
    return np.where((values < low) | (values > high), np.nan, values)


class _Shape(NamedTuple):
    shape: tuple[int, ...]
    chunks: tuple[int, ...]


def _table(reopen: Reopen, dimension: str, source: str) -> Iterator[Batch]:
    with reopen() as dataset:
        names = [name for name, v in dataset.variables.items() if v.dims == (dimension,)]
        length, coordinates = dataset.sizes[dimension], [n for n in names if n in dataset.coords]

    def cells(span: slice) -> pa.RecordBatch:
        with reopen() as dataset:
            return pa.record_batch(
                [as_cells(_valid(dataset[n].variable, span)) for n in names], names
            )

    batches = map(cells, spans(length, math.ceil(4 * BATCH_CELLS / len(names))))
    index = (dimension,) if dimension in names else ()
    return numbered(
        batches, source, index=index, not_features=dict.fromkeys(coordinates, "a coordinate")
    )
