"""AnnData and xarray objects: the matrix within them, and the names of its columns."""

from pathlib import Path
from typing import Any

from scalekpca.errors import InputError, LimitError
from scalekpca.rows.arrays import HDF5Array, SparseArray
from scalekpca.rows.names import Names, listed, made_unique


def axis_names(X: Any) -> list[Any]:
    """Of the features. Names that only count them are none."""
    if _is(X, "anndata") and hasattr(X, "var_names"):
        names = made_unique(list(X.var_names))
        return [] if names == list(map(str, range(len(names)))) else names
    if _is(X, "xarray") and getattr(X, "ndim", 0) == 2:
        return list(X.indexes.get(X.dims[1], []))
    return list(getattr(X, "columns", []))


def with_features(X: Any, wanted: list[str]) -> Any:
    given = axis_names(X)
    lookup = Names(list(map(str, given)), "X")
    places = [lookup.find(name, "the model") for name in wanted]
    return X if places == list(range(len(given))) else X[:, places]


def part_of(X: Any, key: str) -> Any:
    """If X is an AnnData, its part that a job's `input.key` named, with the genes' names."""
    if key == "X" or not (_is(X, "anndata") and hasattr(X, "obs")):
        return X
    folder, _, name = key.rpartition("/")
    holder = getattr(X, folder, None)
    if holder is None or (folder != "raw" and name not in holder):
        raise InputError(f"The model was fitted on {key}, which this AnnData does not have.")
    if folder == "obsm":
        return holder[name]
    cells, genes = (holder.X, holder.var) if folder == "raw" else (holder[name], X.var)
    return type(X)(cells, var=genes[[]])


def cells_of(X: Any, room: float) -> tuple[Any, bool]:
    """The matrix within X, and whether it is one of ours, which stays on disk."""
    if _is(X, "xarray"):
        return _of_xarray(X, room), False
    if _is(X, "anndata") and hasattr(X, "var_names"):
        if X.X is None:
            parts = [f"layers[{n!r}]" for n in X.layers] + [f"obsm[{n!r}]" for n in X.obsm]
            raise InputError(f"The AnnData has no X. Pass one of its parts: {listed(parts)}.")
        X = X.X
    if _is(X, "h5py") and X.file.driver in ("sec2", "windows"):
        return _on_disk(X), True
    if not (_is(X, "anndata") and hasattr(X, "group")):  # a sparse matrix in a file
        return X, False
    if X.format == "csr":
        data, indices, indptr = (_on_disk(X.group[n]) for n in ("data", "indices", "indptr"))
        return SparseArray(data, indices, indptr, X.shape), True
    if 3 * X.group["data"].nbytes > room:
        raise LimitError(
            "This matrix is stored by columns, and is too large to turn in memory. Raise "
            "memory_limit, or give its file to `scalekpca fit`, which turns it on disk."
        )
    return X.to_memory(), False


def _of_xarray(X: Any, room: float) -> Any:
    if hasattr(X, "data_vars"):
        names = listed([f"X[{name!r}]" for name in X.data_vars])
        raise InputError(f"X is an xarray Dataset. Pass one of its variables: {names}.")
    if X.ndim > 2:
        raise InputError(
            f"X has the dimensions {X.dims}, but needs two, rows by features. For features along "
            f"{X.dims[-1]!r}, pass X.stack(row={X.dims[:-1]}).transpose('row', ...)."
        )
    is_large_file = X.chunks is None and "source" in X.encoding and X.nbytes > room
    return (X.chunk({X.dims[0]: max(1, len(X) * 2**24 // X.nbytes)}) if is_large_file else X).data


def _on_disk(node: Any) -> Any:
    if not _is(node, "h5py"):
        return node
    return HDF5Array.of(node, Path(node.file.filename).resolve(), node.name)


def _is(X: Any, library: str) -> bool:
    """Without importing it."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(X).__mro__)
