"""AnnData, in .h5ad files and Zarr stores: cells in rows, with their names and annotations."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from scalekpca.io.formats.numpy_files import compressed
from scalekpca.io.formats.opening import Axis, Candidate, Contents, Opening, Stored

_NAME_BYTES = 200  # for one cell's name, as a Python string on its way to Arrow


def is_anndata(root: Any) -> bool:
    declared = root.attrs.get("encoding-type") in ("anndata", "MuData")
    return declared or all(name in root for name in ("obs", "var", "X"))


def is_sparse(node: Any) -> bool:
    kind = node.attrs.get("encoding-type")
    return kind in ("csr_matrix", "csc_matrix") or "h5sparse_format" in node.attrs


def sparse_candidate(node: Any, opening: Opening) -> Candidate:
    def read() -> Stored:
        matrix = opening.extra("anndata", "anndata").io.sparse_dataset(node)
        parts = [opening.scratch.copy(node[name]) for name in ("data", "indices", "indptr")]
        return Stored(compressed(parts, matrix.shape, matrix.format == "csc", opening))

    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    return Candidate(read, tuple(map(int, shape)), "sparse")


def read_anndata(
    root: Any, nodes: Mapping[str, Any], dense: Callable[..., Stored], opening: Opening
) -> Contents:
    """`nodes` is all that lies below the root, and `dense` opens an array among them."""
    candidates = {}
    for name, node in nodes.items():
        *folders, last = name.split("/")
        if last != "X" and folders[-1:] not in (["layers"], ["obsm"]):
            continue
        if hasattr(node, "dtype"):
            plain = Candidate(partial(dense, node, name=name, opening=opening), node.shape)
        elif node is not None and is_sparse(node):
            plain = sparse_candidate(node, opening)
        else:
            continue
        candidates[name] = plain._replace(read=partial(_with_axes, plain, root, name, opening))
    return opening.choose(candidates, usual="X")


def _with_axes(plain: Candidate, root: Any, name: str, opening: Opening) -> Stored:
    stored, folders = plain.read(), name.split("/")[:-1]
    assert isinstance(stored, Stored)
    own = folders if name.endswith("/X") and folders[-1] not in ("layers", "obsm") else folders[:-1]
    cells = own[:-1] if own[-1:] == ["raw"] else own  # raw has its own genes, but the same cells
    size = _NAME_BYTES * stored.array.shape[0]
    opening.scratch.require_memory(f"Reading the cell names of {opening.source}", size)
    spec, trained = opening.spec, opening.trained
    wanted = spec.annotations + (trained.annotations if trained else [])
    rows = _axis(root["/".join([*cells, "obs"])], "obs_names", bool(wanted), opening)
    if folders[-1:] == ["obsm"]:
        return stored._replace(axes=(rows, Axis()))
    genes = _axis(root["/".join([*own, "var"])], "var_names", False, opening)
    return stored._replace(axes=(rows, genes))


def _axis(node: Any, usual_name: str, annotated: bool, opening: Opening) -> Axis:
    """The file is closed before annotations are asked for, so they are read now if any is."""
    read = opening.extra("anndata", "anndata").io.read_elem
    if hasattr(node, "dtype"):  # before AnnData 0.7, one array of records
        records, index = read(node), node.dtype.names[0]
        columns = {name: pa.array(records[name]) for name in node.dtype.names}
        columns[index] = columns[index].cast(pa.string())
    else:
        index = node.attrs["_index"]
        names = [index, *node.attrs["column-order"]] if annotated else [index]
        columns = {str(name): pa.array(read(node[name])) for name in names}
    labels = columns.pop(index)
    getters = {name: partial(columns.__getitem__, name) for name in columns}
    return Axis(usual_name if index in ("_index", "index") else index, labels, getters)
