"""Text tables, plain or compressed."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from scalekpca.io.formats.opening import Candidate, Contents, Opening
from scalekpca.io.locating import is_data_name
from scalekpca.io.table.cells import Batch
from scalekpca.io.text.reader import Opener, text_batches
from scalekpca.storage.paths import suffix

ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gct", ".xyz", ".pts")
_DATA_TOO = (".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat", ".h5", ".nc", ".mtx", ".arff")


def read_text(path: Path, opening: Opening) -> Iterator[Batch]:
    @contextmanager
    def open_bytes() -> Iterator[Any]:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if suffix(path) == ".gz" else file

    return _batches(open_bytes, opening)


def read_zip(path: Path, opening: Opening) -> Contents:
    def read(name: str) -> Iterator[Batch]:
        with zipfile.ZipFile(path) as archive:
            yield from _batches(partial(archive.open, name), opening)

    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if is_data_name(Path(name).name)]
    candidates, names = {}, [Path(member).name for member in members]
    for member, name in zip(members, names, strict=True):
        key = name if name == opening.spec.key and names.count(name) == 1 else member
        if name.lower().endswith(ENDINGS):
            candidates[key] = Candidate(partial(read, member), kind="a text table")
        elif name.lower().endswith(_DATA_TOO):
            line = f"zipfile.ZipFile({opening.source!r}).extract({member!r})"
            candidates[key] = opening.unread("a zipped file that is not text", f"in Python: {line}")
    return opening.choose(candidates)


def _batches(open_bytes: Opener, opening: Opening) -> Iterator[Batch]:
    usual_decimal = opening.trained.decimal if opening.trained else None
    return text_batches(open_bytes, opening.spec, usual_decimal, opening.source, opening.scratch)
