"""HDF5 files and Zarr stores: trees of groups, which may follow another library's conventions."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from scalekpca.errors import InputError
from scalekpca.io.formats import annotated, labelled
from scalekpca.io.formats.opening import Candidate, Contents, Opening, Stored
from scalekpca.io.table.cells import record_batches
from scalekpca.rows.arrays import HDF5Array
from scalekpca.storage.paths import is_http, zarr_store

_SPARSE_PARTS = ("data", "indices", "indptr")


def read_hdf5(path: Path, opening: Opening) -> Contents:
    with opening.extra("h5py", "hdf5").File(path, "r") as file:
        if "_NCProperties" not in file.attrs:
            return _read_tree(file, path, opening)
    return labelled.read_netcdf(path, opening)


def read_zarr(path: Path, opening: Opening) -> Contents:
    import zarr

    # Consolidated metadata may be out of date, but a web server cannot list a folder.
    node = zarr.open(zarr_store(path), mode="r", use_consolidated=None if is_http(path) else False)
    if isinstance(node, zarr.Group):
        return _read_tree(node, path, opening)
    if labelled.names_its_dimensions(node) and _is_zarr_group(path.parent):
        return labelled.read_zarr_variable(path.parent, path.name, node, opening)
    return _dense(node, path, "", opening)


def _walk(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every array and group below this one, through HDF5's links too. A broken link gives None."""
    for name, node in sorted(group.members() if hasattr(group, "members") else group.items()):
        yield prefix + name, node
        is_group = node is not None and not hasattr(node, "dtype")
        if is_group and not any(_same(node, other) for other in (group, *above)):
            yield from _walk(node, f"{prefix}{name}/", (group, *above))


def _read_tree(root: Any, path: Path, opening: Opening) -> Contents:
    nodes = dict(_walk(root))
    if annotated.is_anndata(root):
        return annotated.read_anndata(root, nodes, partial(_dense, path=path), opening)
    arrays = {name: node for name, node in nodes.items() if hasattr(node, "dtype")}
    if arrays and all(map(labelled.names_its_dimensions, arrays.values())):
        return labelled.read_zarr_groups(path, arrays, opening)

    candidates: dict[str, Candidate] = {}
    wholes: list[str] = []  # groups that are one thing, whose members are no candidates
    seen: set[Any] = set()
    for name, node in nodes.items():
        is_alias = getattr(node, "id", name) in seen and name != (opening.spec.key or "").strip("/")
        if is_alias or name.startswith(tuple(wholes)):
            continue
        if candidate := _candidate(name, node, path, opening):
            candidates[name] = candidate
            wholes += [f"{name}/"] if name not in arrays else []
            seen.add(getattr(node, "id", name))
    return opening.choose(candidates)


def _candidate(name: str, node: Any, path: Path, opening: Opening) -> Candidate | None:
    source = opening.source
    if node is None:
        return Candidate(partial(_broken_link, name), kind="a broken link")
    if hasattr(node, "dtype"):
        if node.shape and node.dtype.names:
            return Candidate(partial(_records, node, path, name, opening), kind="a table")
        if node.shape is None or node.dtype.kind not in "biufc":
            return None
        return Candidate(partial(_dense, node, path, name, opening), node.shape)
    if "pandas_type" in node.attrs:
        line = f"pandas.read_hdf({source!r}, {name!r}).to_parquet('table.parquet')"
        return opening.unread("a pandas HDF store", f"in Python: {line}")
    if annotated.is_sparse(node):
        return annotated.sparse_candidate(node, opening)
    if all(part in node for part in (*_SPARSE_PARTS, "barcodes")):
        line = f"scanpy.read_10x_h5({source!r}).write_h5ad('cells.h5ad')"
        return opening.unread("a 10x Genomics matrix", f"in Python: {line}")
    if all(part in node for part in _SPARSE_PARTS):
        line = (
            "scipy.sparse.save_npz('matrix.npz', scipy.sparse.csr_array((data, indices, indptr)))"
        )
        return opening.unread("a sparse matrix of unknown layout", f"in Python, if CSR: {line}")
    return None


def _dense(node: Any, path: Path, name: str, opening: Opening) -> Stored:
    if getattr(node, "is_virtual", False):
        _require_sources(node, path, opening)
    array = node if hasattr(node, "store") else HDF5Array.of(node, path, name)
    return Stored(labelled.unpacked(array, node.attrs, opening))


def _records(node: Any, path: Path, name: str, opening: Opening) -> Contents:
    array = node if hasattr(node, "store") else HDF5Array.of(node, path, name)
    return record_batches(array, opening.source)


def _require_sources(node: Any, path: Path, opening: Opening) -> None:
    """HDF5 reads a virtual dataset's missing parts as its fill value, with no error."""
    for part in node.virtual_sources():
        if part.file_name != "." and not (path.parent / part.file_name).exists():
            raise InputError(
                f"{opening.source} takes some of its rows from {part.file_name}, which is not "
                "there. Put that file beside it."
            )


def _broken_link(name: str) -> Contents:
    raise ValueError(f"the link {name!r} leads to nothing, or to a file that is not there")


def _same(a: Any, b: Any) -> bool:
    return hasattr(a, "id") and a.id == b.id


def _is_zarr_group(path: Path) -> bool:
    return (path / ".zgroup").exists() or (path / "zarr.json").exists()
