"""Reading a job's inputs within its limits, and making sure its outputs will fit."""

import tempfile
from functools import partial
from pathlib import Path

from scalekpca.errors import InputError, LimitError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.readers import input_paths, open_input
from scalekpca.io.scratch import Scratch
from scalekpca.io.writers import Format
from scalekpca.rows.layout import Layout
from scalekpca.runtime.memory import format_size
from scalekpca.runtime.session import Session
from scalekpca.storage.paths import as_path, free_bytes

_COLUMN_BYTES = 35_000  # for each column of an output: its blocks, and Parquet's buffers
_LEAST_MEMORY = 2**20  # to read with, where the limit is so short that the fit will refuse it


def read(spec: Input, session: Session, trained: Layout | None = None) -> Dataset:
    def require_memory(what: str, size: float) -> None:
        session.resources().require(what, size, remedy="save the data as .npy or Zarr")

    def new_folder() -> Path:
        return Path(tempfile.mkdtemp(dir=session.work_dir.scratch()))

    memory = max(session.resources().memory, _LEAST_MEMORY)
    require_disk = partial(session.require_disk, "Unpacking the input")
    scratch = Scratch(new_folder, require_memory, require_disk, memory)
    dataset = open_input(spec, scratch, trained)
    session.release_unused()
    session.require_readable(dataset.rows)
    return dataset


def require_apart(source: str, folder: Path, replaced: set[str]) -> None:
    """Refuse results that would lie within the input, or take the place of any part of it."""
    given = as_path(source)
    if _within(folder, given) and (source.endswith(".zarr") or _within(given, folder)):
        raise InputError(
            f"The results would lie inside their input, {source}. Name another folder."
        )
    require_not_input(source, folder, replaced)


def _within(inner: Path, outer: Path) -> bool:
    return Path(str(as_path(inner))).is_relative_to(str(as_path(outer)))


def require_not_input(source: str, folder: Path, replaced: set[str]) -> None:
    for path in input_paths(source) if replaced else []:
        if any(_within(path, folder / name) for name in replaced):
            raise InputError(
                f"The results would replace their own input, {path}. Name another output."
            )


def require_memory_to_write(names: list[str], session: Session) -> None:
    what, remedy = f"Writing {len(names):,} columns", "ask for fewer, as without denoise"
    session.resources().require(what, _COLUMN_BYTES * len(names), remedy=remedy)


def require_room(
    folder: Path, datasets: list[Dataset], names: list[str], form: Format, model_bytes: int = 0
) -> None:
    for dataset in datasets:
        if clashes := set(dataset.carried_names) & set(names):
            raise InputError(
                f"The column {clashes.pop()!r} is copied to the output, where a result has that "
                "name. Rename it in the input."
            )
    n_scores = len(names) * sum(dataset.n_input_rows for dataset in datasets)
    size = model_bytes + n_scores * (21 if form == "csv" else 8)
    if size > (free := free_bytes(folder)):
        raise LimitError(
            f"The results need {format_size(size)} of disk, but {folder} has {format_size(free)} "
            "free. Make room, or name another output."
        )
