"""Computing a Dask array once, since it need not give the same rows each time.

On threads its chunks are kept in memory, or else on disk. On a cluster they stay on the workers,
and each is checked against its first checksum in case a lost one had to be computed again.
"""

import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.core
import dask.optimization
import dask.threaded
import numpy as np

from scalekpca.errors import InputError
from scalekpca.points import is_sparse, stack
from scalekpca.rows.arrays import Stack
from scalekpca.rows.source import FileArray, Rows, as_block, futures_client
from scalekpca.runtime.executor import identity
from scalekpca.runtime.session import Session
from scalekpca.storage.paths import temporary_folder
from scalekpca.storage.sealed import checksum

# Rows are held up to this size and share of the memory. Joining their chunks takes as much again.
_HELD_BYTES, _HELD_SHARE = 32_000_000, 0.1
_SHUFFLE_STEPS = ("zpartd-", "shuffle-barrier-")  # through local files, and between workers
_MANY_DEPENDENTS = 8  # from which a task may be a reduction that every chunk waits for


class _Chunk(NamedTuple):
    """What is known of a chunk that stays on a worker."""

    shape: tuple[int, ...]
    dtype: np.dtype
    checksum: int


def computed_once(
    pairs: list[Any], session: Session, expected_bytes: float = 0
) -> tuple[Any, list[Any]]:
    """From delayed pairs of a chunk and its labels: one array of all rows, and the labels."""
    if client := futures_client(pairs) or session.executor.client:
        return _on_a_cluster(client.persist(pairs, optimize_graph=False), client, session)
    spool = Spool(session, expected_bytes)
    tasks = [dask.delayed(spool.keep_pair, pure=False)(pair) for pair in pairs]
    chunks, labels = zip(*_on_threads(tasks, session.executor.n_threads), strict=True)
    return spool.joined(list(chunks)), list(labels)


def fetched_rows(rows: Rows, session: Session) -> Rows:
    """Rows that lie on a cluster, as rows of this process, which outlast it."""
    spool, chunks = Spool(session, rows.nbytes), []
    session.stream("Reading", Rows.read, rows, (), lambda _, x: chunks.append(spool.keep(x)))
    return rows.holding(spool.joined(chunks))


class Spool:
    """Keeps chunks in memory while they are few, and the others in files."""

    def __init__(self, session: Session, expected_bytes: float) -> None:
        self._session, self._lock, self._cleanup = session, Lock(), ExitStack()
        self._room = min(_HELD_BYTES, _HELD_SHARE * session.resources().memory)
        self._folder: Path | None = None
        weakref.finalize(self, self._cleanup.close)
        if expected_bytes > self._room:
            self._room = 0
            self._require_disk(expected_bytes)

    def keep(self, chunk: Any) -> Any:
        size = chunk.data.nbytes + chunk.indices.nbytes if is_sparse(chunk) else chunk.nbytes
        with self._lock:
            self._room -= size
            if self._room >= 0 or not size:
                return chunk
            if is_sparse(chunk):
                remedy = "save it with scipy.sparse.save_npz for a job, which streams that"
                what = "Holding the chunks of this sparse Dask array"
                self._session.resources().require(what, -2 * self._room, remedy=remedy)
                return chunk
            # A RAM disk counts against the limit with all that it holds.
            self._require_disk(-self._room if self._session.work_dir.is_in_memory else size)
            if self._folder is None:
                parent = self._session.work_dir.local_parent()
                self._folder = self._cleanup.enter_context(temporary_folder(parent))
        chunk.tofile(path := self._folder / uuid.uuid4().hex)
        return FileArray(path, chunk.shape, chunk.dtype)

    def keep_pair(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return self.keep(as_block(pair[0])), pair[1]

    def joined(self, chunks: list[Any]) -> Any:
        _require_one_width([chunk.shape for chunk in chunks])
        if self._folder:
            return Spooled(chunks, self)
        sparse = [chunk for chunk in chunks if is_sparse(chunk)]
        return stack([chunk[:0] for chunk in sparse[:1]] + chunks)

    def _require_disk(self, size: float) -> None:
        self._session.require_disk(
            "Keeping the rows of the Dask input",
            size,
            remedy="write it with to_zarr and pass the Zarr array, which is read in place",
        )


class Spooled(Stack):
    """Chunks whose files last as long as this does. It is pickled as a plain array."""

    def __init__(self, chunks: list[Any], spool: Spool) -> None:
        super().__init__(chunks)
        self.path, self._spool = None, spool

    def __reduce__(self) -> Any:
        return np.asarray, (self[0 : self.shape[0]],)


def _on_threads(tasks: list[Any], n_threads: int) -> list[Any]:
    """Results that many chunks need, such as a mean, come first, or all chunks would be held."""
    graph = dict(dask.delayed(tasks).dask)
    get = partial(dask.threaded.get, num_workers=n_threads, callbacks=())
    dependents = dask.core.get_deps(graph)[1]
    many = max(_MANY_DEPENDENTS, len(tasks) // 2)
    # A shuffle's steps append to files, so they must not run twice.
    for key in [] if shuffle_steps(graph) else dask.core.toposort(graph):
        if len(dependents[key]) >= many:
            graph[key] = (partial(identity, get(graph, key)),)
    return get(graph, [task.key for task in tasks])


def gives_the_same_twice(chunk: Any, shared: Any) -> bool:
    """Whether a delayed chunk does, once the tasks that are in the graph `shared` have run."""
    graph, needs = dask.optimization.cull(dict(chunk.dask), [chunk.key])
    own = graph.keys() - shared.keys()
    known = list({key for task in own for key in needs[task]} - own)
    for key, value in zip(known, dask.get(graph, known), strict=True):
        graph[key] = (partial(identity, value),)
    first, second = (np.asarray(dask.get(graph, chunk.key)).astype(str) for _ in range(2))
    return not own or np.array_equal(first, second)


def shuffle_steps(graph: Any) -> set[str]:
    """The steps of a Dask graph that deliver rows in the order in which they arrive."""
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    return {name for name in names if str(name).startswith(_SHUFFLE_STEPS)}


def _on_a_cluster(pairs: list[Any], client: Any, session: Session) -> tuple[Any, list[Any]]:
    delayed: Callable[..., Any] = partial(dask.delayed, pure=False)
    futures = client.compute([delayed(_described)(pair) for pair in pairs], optimize_graph=False)
    chunks, labels = zip(*session.executor.wait_for(futures), strict=True)
    _require_one_width([chunk.shape for chunk in chunks])
    dtype = np.result_type(*(chunk.dtype for chunk in chunks))
    starts = accumulate((chunk.shape[0] for chunk in chunks), initial=0)
    parts = [
        da.from_delayed(delayed(_unchanged)(pair, c.checksum, start, dtype), c.shape, dtype)
        for pair, c, start in zip(pairs, chunks, starts, strict=False)
    ]
    return da.concatenate(parts), list(labels)


def _dense(chunk: Any) -> np.ndarray:
    return block.toarray() if is_sparse(block := as_block(chunk)) else block


def _described(pair: tuple[Any, Any]) -> tuple[_Chunk, Any]:
    chunk = _dense(pair[0])
    return _Chunk(chunk.shape, chunk.dtype, checksum(chunk)), pair[1]


def _unchanged(pair: tuple[Any, Any], expected: int, start: int, dtype: np.dtype) -> np.ndarray:
    if checksum(chunk := _dense(pair[0])) != expected:
        raise InputError(
            f"A worker was lost, and the Dask input gave other rows from row {start:,} on when "
            "they were computed again. Run the fit again, or write the input to a file first."
        )
    return chunk.astype(dtype, copy=False)


def _require_one_width(shapes: list[tuple[int, ...]]) -> None:
    if len({shape[1:] for shape in shapes}) > 1 or len(shapes[0]) != 2:
        found = " and ".join(map(str, list({s[1:]: s for s in shapes}.values())[:2]))
        raise InputError(
            f"The Dask input must give chunks of rows with the same columns, but gave {found}."
        )
