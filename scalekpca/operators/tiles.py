"""The tiles of a rectangle of the kernel matrix, wherever they come from, and their products."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from scalekpca.kernels import Kernel
from scalekpca.rows.source import Rows
from scalekpca.storage.kernel_store import KernelStore
from scalekpca.tensors import empty
from scalekpca.tiling import spans

Tile = tuple[slice, slice, np.ndarray]
"""A tile's rows and columns within its rectangle, and its values."""

Operands = dict[int, Any]
"""Operands by the number of their first row."""


@dataclass(frozen=True)
class TileSource:
    """How tiles are made, and the store that keeps them, if any.

    `lefts` and `rights` keep operands from one rectangle to the next. They suit one set of rows.
    """

    kernel: Kernel
    dtype: str
    size: int = 512
    store: KernelStore | None = None
    lefts: Operands | None = field(default=None, compare=False)
    rights: Operands | None = field(default=None, compare=False)

    def tiles(self, rows: Rows, columns: Rows | None = None, last: bool = False) -> Iterator[Tile]:
        """The tiles of K(rows, columns), or the upper triangle of K(rows, rows).

        Each is valid until the next, unless they are to `last`. Rows on a device give tiles there.
        """
        read = cache(rows.read)
        down = _Side(rows, read, self.kernel.left, self.dtype, self.lefts)
        rights = {} if self.rights is None else self.rights
        others = (rows, read) if columns is None else (columns, cache(columns.read))
        across = _Side(*others, self.kernel.right, self.dtype, rights)
        places = [
            (row_span, column_span)
            for row_span in spans(len(rows), self.size)
            for column_span in spans(len(across.rows), self.size)
            if columns is not None or row_span.start <= column_span.start
        ]
        shapes = [(i.stop - i.start, j.stop - j.start) for i, j in places]
        # One slab for lasting tiles, which the system can back with huge pages.
        room = empty((sum if last else max)(map(math.prod, shapes)), self.dtype, like=rows.array)
        for (i, j), shape in zip(places, shapes, strict=True):
            corner = rows.start + i.start, across.rows.start + j.start
            tile = self.store.read_tile(*corner) if self.store else None
            if tile is None:
                tile = room[: math.prod(shape)].reshape(shape)
                self.kernel.fill(down.operand(i), across.operand(j), tile)
                if self.store:
                    self.store.write_tile(*corner, tile)
                room = room[math.prod(shape) * last :]
            yield i, j, tile


class _Side:
    """Reads rows and makes an operand only once a tile must be computed."""

    def __init__(
        self,
        rows: Rows,
        read: Callable[[], Any],
        make: Callable[..., Any],
        dtype: str,
        kept: Operands | None,
    ):
        self.rows, self._read, self._make, self._dtype = rows, read, make, dtype
        self._kept, self._keeps_all = {} if kept is None else kept, kept is not None

    def operand(self, span: slice) -> Any:
        if (first := self.rows.start + span.start) not in self._kept:
            if not self._keeps_all:
                self._kept.clear()
            self._kept[first] = self._make(self.rows.scaling(self._read()[span]), self._dtype)
        return self._kept[first]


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
