"""Some spans of the rows, as rows of their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scalekpca.points import stack
from scalekpca.rows.source import Rows, is_dask


@dataclass(frozen=True)
class Selection:
    """An array that reads its rows only when it is sliced."""

    rows: Rows
    starts: np.ndarray  # of each span in `rows`
    edges: np.ndarray  # of the spans here

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.edges[-1]), self.rows.n_features

    @property
    def dtype(self) -> np.dtype:
        return self.rows.array.dtype

    @property
    def chunks(self) -> tuple[int]:
        return (self.rows.chunk_rows,)

    @property
    def path(self) -> Any:
        return self.rows.path

    def __getitem__(self, span: slice) -> Any:
        wanted = np.arange(span.start, span.stop)
        which = np.searchsorted(self.edges, wanted, "right") - 1
        places, blocks = self.starts[which] + wanted - self.edges[which], []
        # Long gaps are passed over, and short ones are read through.
        window = places // max(len(places), 4096, self.rows.chunk_rows)
        for run in np.split(places, np.flatnonzero(np.diff(window)) + 1):
            blocks.append(self.rows.part(slice(int(run[0]), int(run[-1]) + 1)).read()[run - run[0]])
        return stack(blocks)


def select(rows: Rows, spans: list[slice], room: float) -> Rows:
    """Sparse rows are copied, and so are dense ones in memory if they take under `room` bytes."""
    spans = [span for span in spans if span.stop > span.start]
    if is_dask(rows.array):
        return rows.like(np.concatenate([rows.part(span).array for span in spans]))
    edges = np.cumsum([0, *(span.stop - span.start for span in spans)])
    selection = Selection(rows, np.array([span.start for span in spans]), edges)
    copied = hasattr(rows.array, "nnz") or (rows.in_memory and rows.nbytes < room)
    return rows.like(selection[0 : edges[-1]] if copied else selection)
