"""Kernels that users supply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.kernels.base import Kernel
from scalekpca.points import is_sparse


@dataclass(frozen=True)
class Pairwise(Kernel):
    """function(x, y, **parameters) of two rows, as scikit-learn takes it."""

    function: Callable[..., float]
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def positive(self) -> bool:
        return False  # it may well be, but nothing may rely on that

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [rows[[i]] for i in range(len(rows))] if is_sparse(rows) else list(rows)

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for index, x in enumerate(left):
            out[index] = [self.function(x, y, **self.parameters) for y in right]

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.array(
            [self.function(x, x, **self.parameters) for x in self.left(rows, float)], float
        )
