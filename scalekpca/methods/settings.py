"""What to fit: the model parameters of the estimator and of a job's `model` section."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
)

from scalekpca.options import Options


def _points(value: object) -> np.ndarray:
    try:
        points = np.array(value, dtype=np.float64)
    except TypeError:
        raise ValueError from None
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError
    return points


Points = Annotated[
    np.ndarray, BeforeValidator(_points), PlainSerializer(lambda x: np.asarray(x).tolist())
]


class Settings(Options):
    n_components: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "cosine"] | Callable[..., Any] = Field(
        default="linear",
        description="'linear', 'poly', 'rbf', 'sigmoid' or 'cosine', or in Python a function",
    )
    gamma: PositiveFloat | Literal["median", "scale"] | None = Field(
        default=None, description="a positive number, 'median' or 'scale'"
    )
    degree: PositiveFloat = Field(default=3, description="a positive number")
    coef0: float = Field(default=1, description="a number")
    kernel_params: dict[str, Any] | None = Field(
        default=None, description="a dict of keyword arguments for a kernel function"
    )
    standardize: bool = Field(default=False, description="true or false")
    method: Literal["auto", "exact", "nystrom"] = Field(
        default="auto", description="'auto', 'exact' or 'nystrom'"
    )
    eigen_solver: Literal["auto", "block", "arpack", "dense", "randomized"] = Field(
        default="auto", description="'auto', 'block', 'arpack', 'dense' or 'randomized'"
    )
    tol: Annotated[float, Field(ge=0, le=0.1)] | Literal["auto"] = Field(
        default="auto", description="'auto' or a number from 0 to 0.1"
    )
    max_iter: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    n_landmarks: PositiveInt | Literal["auto"] = Field(
        default="auto", description="'auto' or a whole number, at least 1"
    )
    landmarks: Literal["auto", "uniform", "kmeans", "rpcholesky"] | Points = Field(
        default="auto",
        description="'auto', 'uniform', 'kmeans', 'rpcholesky', or rows of finite numbers",
    )
    approx_tol: float = Field(default=0.01, gt=0, lt=1, description="a number between 0 and 1")
    random_state: NonNegativeInt = Field(default=0, description="a whole number, at least 0")

    @property
    def fixed_landmarks(self) -> int | None:
        """How many landmarks the user chose, if they did."""
        if not isinstance(self.landmarks, str):
            return len(self.landmarks)
        return None if self.n_landmarks == "auto" else self.n_landmarks

    def tolerance(self, n_rows: int) -> float:
        if self.tol == "auto":
            return 0.0 if n_rows <= 2000 else 1e-4
        return self.tol
