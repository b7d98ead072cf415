"""Kernels made of other kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import InputError, SettingError
from scalekpca.kernels.base import Data, Kernel
from scalekpca.kernels.custom import as_kernel
from scalekpca.kernels.factors import product
from scalekpca.points import SparseRows, as_points, is_sparse, squared_norms
from scalekpca.tensors import cast, library, moved


@dataclass(frozen=True)
class _OfParts(Kernel):
    parts: tuple[Kernel, ...]
    takes_tensors = True

    def __post_init__(self) -> None:
        if not self.parts or not all(isinstance(part, Kernel) for part in self.parts):
            raise SettingError(("parts",), "must be one or more kernels.")

    @property
    def stationary(self) -> bool:
        return all(part.stationary for part in self.parts)

    @property
    def positive(self) -> bool:
        return all(part.positive for part in self.parts)

    def resolved(self, data: Data) -> Self:
        return replace(self, parts=tuple(part.resolved(data) for part in self.parts))

    def walk(self) -> Iterator[Kernel]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [part.left(rows, dtype) for part in self.parts]

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [part.right(rows, dtype) for part in self.parts]

    def _tiles(self, left: list[Any], right: list[Any], out: np.ndarray) -> Iterator[np.ndarray]:
        """Each part's tile: the first in `out`, and the others in turn in one spare array."""
        tile = out
        for index, part in enumerate(self.parts):
            tile = library(out).empty_like(out) if index == 1 else tile
            part.fill(left[index], right[index], tile)
            yield tile


@dataclass(frozen=True)
class Sum(_OfParts):
    """What `a + b` and `2 * a` give."""

    weights: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.weights or (1,) * len(self.parts)
        if not all(isinstance(w, Real) and 0 < float(w) < np.inf for w in weights):
            raise SettingError(
                ("weight",), "must be a positive number, or the result is no kernel."
            )
        object.__setattr__(self, "weights", tuple(map(float, weights)))

    @property
    def shift_invariant(self) -> bool:
        return all(part.shift_invariant for part in self.parts)

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for weight, tile in zip(self.weights, self._tiles(left, right, out), strict=True):
            if weight != 1:
                tile *= weight
            if tile is not out:
                out += tile

    def diagonal(self, rows: np.ndarray) -> Any:
        return sum(
            w * part.diagonal(rows) for w, part in zip(self.weights, self.parts, strict=True)
        )

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> Any:
        return sum(w * p.lift(rows, shift) for w, p in zip(self.weights, self.parts, strict=True))


@dataclass(frozen=True)
class Product(_OfParts):
    """What `a * b` gives."""

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for tile in self._tiles(left, right, out):
            if tile is not out:
                out *= tile

    def diagonal(self, rows: np.ndarray) -> Any:
        return prod(part.diagonal(rows) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Constructed(Kernel):
    """The sum of similarity(a, x) similarity(a, y) over anchor rows a.

    It is positive semi-definite whatever the similarity: a function of two rows, or a kernel
    object. The anchors are rows in the input's units, or how many to draw from the training rows.
    """

    similarity: Any
    anchors: Any
    columns: Any = field(init=False, repr=False)  # of the anchors, if they were a data frame
    takes_tensors = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", list(getattr(self.anchors, "columns", [])))
        if callable(self.similarity):
            object.__setattr__(self, "similarity", as_kernel(self.similarity))
        if not isinstance(self.similarity, Kernel):
            raise SettingError(("similarity",), "must be a function of two rows, or a kernel.")
        try:
            if not isinstance(self.anchors, Integral) or not 0 < int(self.anchors) <= 1000:
                object.__setattr__(self, "anchors", as_points(self.anchors))
        except ValueError:
            problem = "must be rows of finite numbers, or a count from 1 to 1,000."
            raise SettingError(("anchors",), problem) from None

    def resolved(self, data: Data) -> Self:
        if isinstance(self.anchors, Integral):
            anchors = data.sample[: int(self.anchors)]
        elif (width := self.anchors.shape[1]) == data.sample.shape[1]:
            anchors = data.scaled(self.anchors)
        else:
            raise InputError(
                f"The anchors have {width} features, but the rows have {data.sample.shape[1]}."
            )
        return replace(self, similarity=self.similarity.resolved(data), anchors=anchors)

    def walk(self) -> Iterator[Kernel]:
        yield self
        yield from self.similarity.walk()

    def _features(self, rows: np.ndarray) -> np.ndarray:
        anchors = SparseRows(self.anchors) if is_sparse(rows) else moved(self.anchors, to=rows)
        return self.similarity.tile(anchors, rows).T

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return cast(self._features(rows), dtype)

    def fill(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        product(left, right, out)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return squared_norms(self._features(rows))
