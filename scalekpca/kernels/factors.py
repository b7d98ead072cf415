"""Operands whose product is a tile, from dense or sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.kernels.loops import add_shared_terms
from scalekpca.points import is_sparse
from scalekpca.tensors import empty, library

_FILLED_FROM = 1 / 14  # a column this full is sooner worked through whole, in vector registers


@dataclass
class SparseFactor:
    rows: Any
    columns: np.ndarray

    @cached_property
    def by_column(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As CSC parts, with the zeros of common columns written out."""
        matrix, height = self.rows.tocsc(), self.rows.shape[0]
        counts = np.diff(matrix.indptr)
        filled = counts > _FILLED_FROM * height
        starts = np.zeros(len(counts) + 1, np.uint32)
        np.cumsum(np.where(filled, height, counts), out=starts[1:])
        column = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(matrix.nnz) - matrix.indptr[column]
        slots = starts[column] + np.where(filled[column], matrix.indices, rank)
        places, values = np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], matrix.dtype)
        places[slots], values[slots] = matrix.indices, matrix.data
        return starts, places, values


def factor(
    rows: Any, scale: float | np.ndarray, columns: list[np.ndarray | float], dtype: DTypeLike
) -> Any:
    """`scale * rows` with extra columns, which let one matmul add terms as well.

    It is always a copy, since BLAS takes a slower path for X @ X.T on one buffer.
    """
    width = 0 if is_sparse(rows) else rows.shape[1]
    matrix = empty((len(rows), width + len(columns)), dtype, like=rows)
    for index, column in enumerate(columns, width):
        matrix[:, index] = column
    if is_sparse(rows):
        scales = np.repeat(scale, np.diff(rows.indptr)) if np.ndim(scale) else scale
        parts = (rows.data * scales).astype(dtype), rows.indices, rows.indptr
        return SparseFactor(type(rows)(parts, shape=rows.shape), matrix)
    library(rows).multiply(rows, scale, out=matrix[:, :width])
    return matrix


def product(left: Any, right: Any, out: np.ndarray, overlap: bool = False) -> None:
    """Write `left @ right.T` of two factors into `out`.

    With `overlap`, two sparse entries give |x - y| - |x| - |y| in place of x y.
    """
    if isinstance(left, SparseFactor):
        np.matmul(left.columns, right.columns.T, out=out)
        rows = left.rows
        add_shared_terms[overlap](rows.indptr, rows.indices, rows.data, *right.by_column, out)
    else:
        library(out).matmul(left, right.T, out=out)
