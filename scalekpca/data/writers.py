"""Writing scores as they arrive, laid out like the input's rows."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.data.columns import to_numpy
from scalekpca.data.dataset import Dataset
from scalekpca.errors import InputError
from scalekpca.storage.codecs import CHECKED

Format = Literal["zarr", "parquet", "csv", "npy"]
Write = Callable[[np.ndarray, dict[str, pa.Array]], None]
"""Takes the next rows' scores, and their id and label columns."""

_CHUNK_BYTES = 2**22
_FORMULA, _PLAIN_NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def output_bytes(n_rows: int, n_components: int, form: Format) -> int:
    return n_rows * n_components * (21 if form == "csv" else 8)


def score_names(count: int) -> list[str]:
    return [f"pc{index + 1}" for index in range(count)]


def require_distinct_names(dataset: Dataset, count: int) -> None:
    if clashes := set(dataset.carried_names) & set(score_names(count)):
        raise InputError(f"The id or label {clashes.pop()!r} has a component's name. Rename it.")


@contextmanager
def embedding_writer(
    path: Path, form: Format, dataset: Dataset, count: int
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function to call with the scores of `dataset.rows`, block after block."""
    with (
        _WRITERS[form](path, (dataset.n_input_rows, count)) as write,
        aligned(dataset, write) as put,
    ):
        yield put


@contextmanager
def aligned(dataset: Dataset, write: Write) -> Iterator[Callable[[np.ndarray], None]]:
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
def _npy(path: Path, shape: tuple[int, int]) -> Iterator[Write]:
    with path.open("wb") as file:
        header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda scores, _: scores.tofile(file)


@contextmanager
def _zarr(path: Path, shape: tuple[int, int]) -> Iterator[Write]:
    import zarr

    height = min(shape[0], max(1, _CHUNK_BYTES // (8 * shape[1])))
    array = zarr.create_array(
        path, shape=shape, chunks=(height, shape[1]), dtype="float64", **CHECKED
    )
    blocks, written, received = [], 0, 0

    def write(scores: np.ndarray, _: object) -> None:
        """Whole chunks only, so that none is read back and written twice."""
        nonlocal written, received
        blocks.append(scores)
        received += len(scores)
        end = received if received == shape[0] else received // height * height
        if end > written:
            array[written:end], blocks[:] = _split_off(blocks, end - written)
            written = end

    yield write


def _split_off(blocks: list[np.ndarray], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    joined = np.vstack(blocks)
    return joined[:count], [joined[count:].copy()]


@contextmanager
def _table(
    open_writer: Callable[[pa.Schema], AbstractContextManager],
    text: Callable[[pa.Array], pa.Array],
) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = None

        def write(scores: np.ndarray, carried: dict[str, pa.Array]) -> None:
            nonlocal writer
            empty = np.isnan(scores[:, 0])
            numbers = [pa.array(c, mask=empty if empty.any() else None) for c in scores.T.copy()]
            names = text(pa.array(carried, pa.string())).to_pylist() + score_names(len(numbers))
            batch = pa.record_batch([*map(text, carried.values()), *numbers], names)
            writer = writer or stack.enter_context(open_writer(batch.schema))
            writer.write(batch)

        yield write


def _parquet(path: Path, _: tuple[int, int]) -> AbstractContextManager[Write]:
    from pyarrow.parquet import ParquetWriter

    def open_writer(schema: pa.Schema) -> ParquetWriter:
        texts = [field.name for field in schema if field.type == pa.string()]
        return ParquetWriter(path, schema, use_dictionary=texts)  # scores never repeat

    return _table(open_writer, lambda cells: cells)


def _csv(path: Path, _: tuple[int, int]) -> AbstractContextManager[Write]:
    from pyarrow.csv import CSVWriter

    return _table(lambda schema: CSVWriter(str(path), schema), _defused)


def _defused(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = pc.and_not(*(pc.match_substring_regex(cells, p) for p in (_FORMULA, _PLAIN_NUMBER)))
    return pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)


_WRITERS = {"npy": _npy, "zarr": _zarr, "parquet": _parquet, "csv": _csv}
