"""The tiles of a rectangle of the kernel matrix, wherever they come from, and their products."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.kernels import Kernel
from scalekpca.storage.kernel_store import KernelStore
from scalekpca.tiling import spans

Tile = tuple[slice, slice, np.ndarray]
"""A tile's rows and columns within its rectangle, and its values, valid until the next tile."""


@dataclass(frozen=True)
class TileSource:
    """How tiles are made, and the store that keeps them, if any."""

    kernel: Kernel
    dtype: str
    size: int = 512
    store: KernelStore | None = None

    def tiles(self, rows: Rows, columns: Rows | None = None) -> Iterator[Tile]:
        """The tiles of K(rows, columns), or the upper triangle of K(rows, rows)."""
        rectangle = _Rectangle(self, rows, rows if columns is None else columns)
        for i, row_span in enumerate(spans(len(rows), self.size)):
            for column_span in rectangle.column_spans[i if columns is None else 0 :]:
                yield row_span, column_span, rectangle.tile(row_span, column_span)


class _Rectangle:
    """Reads rows and makes operands only once a tile must be computed."""

    def __init__(self, source: TileSource, rows: Rows, columns: Rows) -> None:
        self.source, self.rows, self.columns = source, rows, columns
        self.column_spans = spans(len(columns), source.size)
        self._left_span: slice | None = None

    def tile(self, row_span: slice, column_span: slice) -> np.ndarray:
        store = self.source.store
        if store is None:
            return self._compute(row_span, column_span)
        corner = self.rows.start + row_span.start, self.columns.start + column_span.start
        tile = store.read_tile(*corner)
        if tile is None:
            tile = self._compute(row_span, column_span)
            store.write_tile(*corner, tile)
        return tile

    def _compute(self, row_span: slice, column_span: slice) -> np.ndarray:
        kernel, dtype = self.source.kernel, self.source.dtype
        if self._left_span is None:
            self._prepare()
        if self._left_span != row_span:
            self._left = kernel.left(self.rows.scaling(self._raw[row_span]), dtype)
            self._left_span = row_span
        height, width = row_span.stop - row_span.start, column_span.stop - column_span.start
        tile = self._buffer[: height * width].reshape(height, width)
        kernel.fill(self._left, self._right[column_span.start], tile)
        return tile

    def _prepare(self) -> None:
        kernel, dtype, size = self.source.kernel, self.source.dtype, self.source.size
        raw, scaling = self.columns.read(), self.columns.scaling
        self._right = {s.start: kernel.right(scaling(raw[s]), dtype) for s in self.column_spans}
        self._raw = raw if self.columns is self.rows else self.rows.read()
        area = min(size, len(self.rows)) * min(size, len(raw))
        self._buffer = np.empty(area, dtype)


def multiply(
    tiles: Iterable[Tile],
    vectors: np.ndarray,
    out: np.ndarray,
    mirror: tuple[np.ndarray, np.ndarray] | None = None,
) -> None:
    """Add K @ vectors to `out`. With `mirror = (u, w)`, use each tile twice to add K.T @ u to w.

    When w is `out`, the tiles are one triangle of a symmetric K.
    """
    for rows, columns, tile in tiles:
        out[rows] += tile @ vectors[columns]
        if mirror and not (mirror[1] is out and rows == columns):
            mirror[1][columns] += tile.T @ mirror[0][rows]
