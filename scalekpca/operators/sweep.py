"""The kernel matrix of the training rows, applied one triangle of tiles at a time."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

import numpy as np

from scalekpca.operators.base import Operator, blas_width, side_by_side
from scalekpca.operators.tiles import Tile, TileSource, multiply
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import Executor
from scalekpca.tiling import spans, triangle


class TiledKernel(Operator):
    """A sweep is one task for each pair of panels of rows. With `hold`, its tiles are kept."""

    def __init__(
        self, rows: Rows, source: TileSource, panel: int, hold: bool, executor: Executor
    ) -> None:
        self.size, self._dtype, self._executor = len(rows), source.dtype, executor
        self._store = source.store
        self._panels = spans(len(rows), panel)
        self._pairs = triangle(len(self._panels))
        parts = [executor.broadcast(rows.part(span)) for span in self._panels]
        self._origins: list[tuple[Any, ...]] = [
            (source, parts[i], None if i == j else parts[j]) for i, j in self._pairs
        ]
        self._to_hold = hold

    def times(self, *blocks: np.ndarray) -> np.ndarray:
        label, width = self._next_sweep(), sum(block.shape[1] for block in blocks)
        sent = [
            self._executor.broadcast(side_by_side(blocks, span, self._padded(width), self._dtype))
            for span in self._panels
        ]
        product = np.zeros((self.size, width))

        def add(index: int, parts: list[np.ndarray]) -> None:
            for panel, part in zip(self._pairs[index], parts, strict=False):
                product[self._panels[panel]] += part[:, :width]

        tasks = [
            (*origin, sent[i], None if i == j else sent[j])
            for origin, (i, j) in zip(self._origins, self._pairs, strict=True)
        ]
        self._executor.each(label, self._task, tasks, add)
        return product

    def to_dense(self) -> np.ndarray:
        matrix = np.empty((self.size, self.size))

        def place(index: int, tiles: Iterable[Tile]) -> None:
            block = matrix[tuple(self._panels[panel] for panel in self._pairs[index])]
            mirror = matrix[tuple(self._panels[panel] for panel in self._pairs[index][::-1])]
            for rows, columns, tile in tiles:
                block[rows, columns], mirror[columns, rows] = tile, tile.T

        label = self._next_sweep()
        if self._executor.in_process:  # each task places its own
            tasks = list(enumerate(starmap(_tiles, self._origins)))
            self._executor.gather(label, place, tasks)
        else:
            self._executor.each(label, _hold, self._origins, place)
        return matrix

    def complete(self, row_means: np.ndarray) -> None:
        if self._store:
            if not self.n_sweeps:  # all came from checkpoints, but the store must be whole too
                self.times(row_means[:, None])
            self._store.write_vector("row_means", row_means)

    @property
    def _task(self) -> Callable[..., list[np.ndarray]]:
        return _product

    def _padded(self, width: int) -> int:
        return blas_width(width)

    def _next_sweep(self) -> str:
        """Before the first, tiles that are to be held are computed."""
        if self._to_hold:
            held = self._executor.keep("Computing the kernel", _hold, self._origins)
            self._origins, self._to_hold = [(tiles, None, None) for tiles in held], False
        return super()._next_sweep()


def _tiles(origin: TileSource | list[Tile], rows: Rows, columns: Rows | None) -> Iterable[Tile]:
    return origin.tiles(rows, columns) if isinstance(origin, TileSource) else origin


def _hold(origin: TileSource | list[Tile], rows: Rows, columns: Rows | None) -> list[Tile]:
    return list(origin.tiles(rows, columns, True)) if isinstance(origin, TileSource) else origin


def _product(
    origin: TileSource | list[Tile],
    rows: Rows,
    columns: Rows | None,
    row_vectors: np.ndarray,
    column_vectors: np.ndarray | None,
) -> list[np.ndarray]:
    """A pair of panels' share of K @ V: one part for a panel with itself, otherwise two."""
    vectors = [v for v in (row_vectors, column_vectors) if v is not None]
    parts = [np.zeros(block.shape) for block in vectors]
    # For a panel with itself, [0] and [-1] are one array, which marks the tiles as a triangle.
    multiply(_tiles(origin, rows, columns), vectors[-1], parts[0], (vectors[0], parts[-1]))
    return parts
