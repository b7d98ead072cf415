"""The centred kernel matrix of the training rows, applied one triangle of tiles at a time."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

import numpy as np

from scalekpca.centering import center_block, center_product
from scalekpca.errors import InputError
from scalekpca.operators.tiles import Tile, TileSource, multiply
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import Executor
from scalekpca.tiling import round_up, spans, triangle


class CenteredKernel:
    """A sweep is one task for each pair of panels of rows. The first also finds the row means."""

    def __init__(
        self, rows: Rows, source: TileSource, panel: int, hold: bool, executor: Executor
    ) -> None:
        self.n_sweeps = 0
        self.row_means = np.empty(0)
        self._size, self._dtype, self._executor = len(rows), source.dtype, executor
        self._store = source.store
        self._panels = spans(len(rows), panel)
        self._pairs = triangle(len(self._panels))
        parts = [executor.broadcast(rows.part(span)) for span in self._panels]
        self._origins: list[tuple[Any, ...]] = [
            (source, parts[i], None if i == j else parts[j]) for i, j in self._pairs
        ]
        self._to_hold = hold

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Kc @ vectors."""
        label = self._next_sweep()
        width, first = vectors.shape[1], not self.row_means.size
        blocks = []
        for span in self._panels:
            # Spare columns are ones, which give the row sums.
            block = np.ones((span.stop - span.start, self._padded(width + first)), self._dtype)
            block[:, :width] = vectors[span]
            blocks.append(self._executor.broadcast(block))
        product = np.zeros((self._size, width + first))

        def add(index: int, parts: list[np.ndarray]) -> None:
            for panel, part in zip(self._pairs[index], parts, strict=False):
                product[self._panels[panel]] += part[:, : width + first]

        tasks = [
            (*origin, blocks[i], None if i == j else blocks[j])
            for origin, (i, j) in zip(self._origins, self._pairs, strict=True)
        ]
        self._executor.each(label, self._task, tasks, add)
        del blocks, tasks
        if first:
            self._set_row_means(product[:, width] / self._size)
        return center_product(product[:, :width], vectors, self.row_means)

    def to_dense(self) -> np.ndarray:
        matrix = np.empty((self._size, self._size))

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
        self._set_row_means(means := matrix.mean(axis=1))
        return center_block(matrix, means, means, means.mean())

    def finish(self, vectors: np.ndarray) -> None:
        """Complete the store, if there is one."""
        if self._store:
            if not self.n_sweeps:  # all came from checkpoints, but the store must be whole too
                self(vectors[:, :1])
            self._store.write_vector("row_means", self.row_means)

    @property
    def _task(self) -> Callable[..., list[np.ndarray]]:
        return _product

    def _padded(self, width: int) -> int:
        """BLAS is fastest on multiples of 8."""
        return 1 if width == 1 else round_up(width, 8)

    def _next_sweep(self) -> str:
        if self._to_hold:
            held = self._executor.keep("Computing the kernel", _hold, self._origins)
            self._origins, self._to_hold = [(tiles, None, None) for tiles in held], False
        self.n_sweeps += 1
        return f"Sweep {self.n_sweeps}"

    def _set_row_means(self, means: np.ndarray) -> None:
        require_finite_kernel(means)
        self.row_means = means


def require_finite_kernel(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            "The kernel overflows or is undefined on these rows. Standardize them, or lower gamma "
            "or degree. A fractional degree needs gamma x.y + coef0 >= 0 for all rows."
        )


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
    multiply(_tiles(origin, rows, columns), vectors[-1], parts[0], (vectors[0], parts[-1]))
    return parts
