"""Finished pieces of work, kept so that a rerun need not do them again."""

import hashlib
import io
import uuid
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scalekpca.storage.paths import is_url, make_folder


def digest(*parts: object) -> str:
    """A short name for these arrays and plain values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(f"{part!r},".encode())
    return hasher.hexdigest()[:32]


@dataclass(frozen=True)
class Checkpoints:
    """Named groups of arrays, as .npz files, whose checksums show damage. No folder keeps none."""

    folder: Path | None

    def load(self, name: str) -> list[np.ndarray] | None:
        if self.folder is None:
            return None
        try:
            with (self.folder / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
                return [arrays[f"arr_{index}"] for index in range(int(arrays["count"]))]
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        if self.folder is None:
            return
        path = self.folder / f"{name}.npz"
        make_folder(self.folder)
        if is_url(path):  # an object appears whole or not at all
            np.savez(buffer := io.BytesIO(), *arrays, count=len(arrays))
            path.write_bytes(buffer.getvalue())
            return
        unfinished = path.with_name(f"unfinished-{uuid.uuid4().hex}.npz")
        try:
            np.savez(unfinished, *arrays, count=len(arrays))
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def remember(self, name: str, compute: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """What was saved under this name, or else what `compute` gives, saved."""
        arrays = self.load(name)
        if arrays is None:
            arrays = list(compute())
            self.save(name, arrays)
        return arrays
