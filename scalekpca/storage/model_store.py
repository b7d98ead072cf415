"""A saved model as a Zarr group: JSON attributes and checksummed arrays. See docs/formats.md."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scalekpca.errors import InputError
from scalekpca.storage.codecs import CHECKED, chunk_shape
from scalekpca.storage.labels import MODEL_FORMAT, read_label
from scalekpca.storage.paths import is_litter, zarr_store
from scalekpca.storage.sealed import Sealed
from scalekpca.tiling import spans

_VERSION = 3
_REPLACED = (
    "The model in {} was replaced or removed after it was loaded, and its rows were too large to "
    "hold. Load it again, or with a higher memory_limit."
)


def write_model(path: Path, facts: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Arrays need only a shape, a dtype and slicing by rows, and are copied a chunk at a time."""
    import zarr

    shapes = {name: list(array.shape) for name, array in arrays.items()}
    label: dict[str, Any] = {
        "format": MODEL_FORMAT,
        "version": _VERSION,
        "model": facts,
        "arrays": shapes,
    }
    group = zarr.open_group(
        zarr_store(path), mode="w-", attributes=label | {"sha256": _digest(label)}
    )
    for name, array in arrays.items():
        dtype = np.dtype(array.dtype).newbyteorder("=")
        chunks = chunk_shape(array.shape, dtype.itemsize)
        codecs = CHECKED if dtype.kind == "f" else {**CHECKED, "fill_value": 0}
        stored = group.create_array(
            name,
            shape=array.shape,
            chunks=chunks,
            dtype=dtype,
            config={"write_empty_chunks": True},
            **codecs,
        )
        height = max(1, getattr(array, "chunk_rows", 1) // chunks[0]) * chunks[0]
        for span in spans(array.shape[0], height):
            stored[span] = array[span]


def read_model(path: Path, most_bytes: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """The facts and the arrays, all checked. Basis arrays above `most_bytes` stay on disk."""
    import zarr

    label = read_label(path, MODEL_FORMAT, _VERSION)
    if label is None:
        raise InputError(
            f"{path} is not a scalekpca model, or its zarr.json is damaged. Give the model.zarr "
            "folder that a job or `save` wrote."
        )
    if label.pop("sha256", None) != _digest(label):
        raise _damaged(path, "its zarr.json has been changed")
    arrays: dict[str, Any] = {}
    for name, shape in label["arrays"].items():
        try:
            array = zarr.open_array(zarr_store(path / name), mode="r")
            if list(array.shape) != shape or (
                array.size and array.nchunks_initialized != array.nchunks
            ):
                raise _damaged(path, f"a part of {name} is missing")
            if array.nbytes > most_bytes and name.startswith("basis"):
                arrays[name] = Sealed.of(array, _REPLACED.format(path))  # which reads it all
            else:
                arrays[name] = array[...]
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise _damaged(path, f"{name} cannot be read") from None
    if _digest(label) != (read_label(path, MODEL_FORMAT) or {}).get("sha256"):
        raise InputError(f"The model in {path} was replaced while it was loaded. Load it again.")
    return label["model"], arrays


def is_only_a_model(path: Path) -> bool:
    """Whether the folder holds a saved model, and nothing that its label does not list."""
    if not (label := read_label(path, MODEL_FORMAT)):
        return False
    own = {"zarr.json", "fisher", *label.get("arrays", ())}
    return all(entry.name in own or is_litter(entry.name) for entry in path.iterdir())


def _damaged(path: Path, how: str) -> InputError:
    return InputError(f"The model {path} is damaged: {how}. Copy it again, whole, or fit it again.")


def _digest(label: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(label, sort_keys=True).encode()).hexdigest()
