"""Writing scores as they arrive, laid out like the input's rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.io.dataset import Dataset
from scalekpca.io.table.cells import as_text, is_numeric, to_numpy
from scalekpca.storage.codecs import CHECKED, chunk_shape
from scalekpca.storage.paths import zarr_store

Format = Literal["zarr", "parquet", "csv", "npy"]
Shape = tuple[int, ...]
"""The number of rows, or the shape of a cube without its features."""
Write = Callable[[np.ndarray, dict[str, pa.Array]], object]
"""Takes the next rows' scores, and their copied columns."""

_LABEL: dict[str, Any] = {"format": "scalekpca-embedding", "version": 1}
_PARQUET_LABEL = {key.encode(): str(value).encode() for key, value in _LABEL.items()}
_FORMULA, _PLAIN_NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Column(NamedTuple):
    name: str
    levels: tuple[Any, ...] | None = None  # what its numbers stand for, in a table


def score_names(count: int) -> list[str]:
    return [f"pc{index + 1}" for index in range(count)]


@contextmanager
def embedding_writer(
    path: Path, form: Format, dataset: Dataset, columns: list[Column], watch: Write | None = None
) -> Iterator[Callable[[np.ndarray], object]]:
    """A function to call with the scores of `dataset.rows`, block after block."""
    with _WRITERS[form](path, dataset.shape, columns) as write:

        def write_and_show(scores: np.ndarray, carried: dict[str, pa.Array]) -> None:
            write(scores, carried)
            if watch:
                watch(scores, carried)

        with aligned(dataset, write_and_show) as put:
            yield put


@contextmanager
def aligned(dataset: Dataset, write: Write) -> Iterator[Callable[[np.ndarray], object]]:
    """Pass scores on with their ids and labels, and with NaN rows where input rows were dropped."""
    if dataset.carried is None:
        yield lambda scores: write(scores, {})
        return
    waiting = np.empty((0, 0))
    with closing(dataset.carried_batches()) as batches:
        batch = next(batches, None)

        def put(scores: np.ndarray) -> None:
            nonlocal waiting, batch
            waiting = np.vstack([waiting, scores]) if len(waiting) else scores
            while batch is not None and (kept := to_numpy(batch.column(0))).sum() <= len(waiting):
                block = np.full((len(kept), scores.shape[1]), np.nan)
                block[kept], waiting = np.split(waiting, [kept.sum()])
                write(block, dict(zip(batch.schema.names[1:], batch.columns[1:], strict=True)))
                batch = next(batches, None)

        yield put


@contextmanager
def _npy(path: Path, positions: Shape, columns: list[Column]) -> Iterator[Write]:
    shape = *positions, len(columns)
    with path.open("wb") as file:
        header = {"shape": shape, "fortran_order": False, "descr": np.dtype(float).str}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda scores, _: file.write(scores.tobytes())


def create_zarr(path: Path, positions: Shape, columns: list[Column], height: int) -> Any:
    import zarr

    shape, label = (*positions, len(columns)), _LABEL | {"columns": [c.name for c in columns]}
    layout: dict[str, Any] = {"shape": shape, "chunks": (height, *shape[1:]), "dtype": "float64"}
    return zarr.create_array(zarr_store(path), attributes=label, **layout, **CHECKED)


@contextmanager
def _zarr(path: Path, positions: Shape, columns: list[Column]) -> Iterator[Write]:
    n_rows, slab = math.prod(positions), math.prod(positions[1:])  # rows in all, and in one slice
    array = create_zarr(
        path, positions, columns, chunk_shape((positions[0], slab * len(columns)))[0]
    )
    height = slab * array.chunks[0]
    blocks, written, received = [], 0, 0

    def write(scores: np.ndarray, _: object) -> None:
        """Whole chunks only, so that none is read back and written twice."""
        nonlocal written, received
        blocks.append(scores)
        received += len(scores)
        end = received if received == n_rows else received // height * height
        if end > written:
            ready, blocks[:] = _split_off(blocks, end - written)
            array[written // slab : end // slab] = ready.reshape(-1, *array.shape[1:])
            written = end

    yield write


def _split_off(blocks: list[np.ndarray], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    joined = np.vstack(blocks)
    return joined[:count], [joined[count:].copy()]


@contextmanager
def _table(
    path: Path,
    columns: list[Column],
    open_writer: Callable[[IO[bytes], pa.Schema], AbstractContextManager],
    text: Callable[[pa.Array], pa.Array],
) -> Iterator[Write]:
    with ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None

        def write(scores: np.ndarray, carried: dict[str, pa.Array]) -> None:
            nonlocal writer
            empty = np.isnan(scores[:, 0])
            cells = list(map(text, carried.values()))
            for (_, levels), values in zip(columns, scores.T.copy(), strict=True):
                cells.append(pa.array(values, mask=empty if empty.any() else None))
                if levels:
                    meanings = pa.array(levels)
                    meanings = text(meanings) if meanings.type == pa.string() else meanings
                    cells[-1] = meanings.take(cells[-1].cast(pa.int32()))
            names = pa.array([*carried, *(column.name for column in columns)], pa.string())
            batch = pa.record_batch(cells, text(names).to_pylist())
            writer = writer or stack.enter_context(open_writer(file, batch.schema))
            writer.write(batch)

        yield write


def _parquet(path: Path, _: Shape, columns: list[Column]) -> AbstractContextManager[Write]:
    from pyarrow.parquet import ParquetWriter

    def open_writer(file: IO[bytes], schema: pa.Schema) -> ParquetWriter:
        texts = [field.name for field in schema if field.type == pa.string()]
        # Scores neither repeat nor compress.
        packing = {"use_dictionary": texts, "compression": dict.fromkeys(texts, "snappy")}
        return ParquetWriter(file, schema.with_metadata(_PARQUET_LABEL), **packing)

    return _table(path, columns, open_writer, lambda cells: cells)


def _csv(path: Path, _: Shape, columns: list[Column]) -> AbstractContextManager[Write]:
    from pyarrow.csv import CSVWriter

    return _table(path, columns, CSVWriter, _defused)


def _defused(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if is_numeric(cells.type) or pa.types.is_temporal(cells.type):
        return cells
    cells = as_text(cells)
    formula = pc.and_not(*(pc.match_substring_regex(cells, p) for p in (_FORMULA, _PLAIN_NUMBER)))
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)


_WRITERS = {"npy": _npy, "zarr": _zarr, "parquet": _parquet, "csv": _csv}
