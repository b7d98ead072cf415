"""What to fit: the model parameters of the estimator and of a job's `model` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from scalekpca.options import Options


class Settings(Options):
    n_components: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "cosine"] = Field(
        default="linear", description="'linear', 'poly', 'rbf', 'sigmoid' or 'cosine'"
    )
    gamma: PositiveFloat | Literal["median", "scale"] | None = Field(
        default=None, description="a positive number, 'median' or 'scale'"
    )
    degree: PositiveFloat = Field(default=3, description="a positive number")
    coef0: float = Field(default=1, description="a number")
    standardize: bool = Field(default=False, description="true or false")
    method: Literal["auto", "exact"] = Field(default="auto", description="'auto' or 'exact'")
    eigen_solver: Literal["auto", "block", "arpack", "dense", "randomized"] = Field(
        default="auto", description="'auto', 'block', 'arpack', 'dense' or 'randomized'"
    )
    tol: Annotated[float, Field(ge=0, le=0.1)] | Literal["auto"] = Field(
        default="auto", description="'auto' or a number from 0 to 0.1"
    )
    max_iter: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    random_state: NonNegativeInt = Field(default=0, description="a whole number, at least 0")

    def tolerance(self, n_rows: int) -> float:
        if self.tol == "auto":
            return 0.0 if n_rows <= 2000 else 1e-4
        return self.tol
