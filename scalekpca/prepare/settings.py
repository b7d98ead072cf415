"""What to fit: the model parameters of the estimator and of a job's `model` section."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
)

from scalekpca.errors import SettingError
from scalekpca.kernels import Kernel
from scalekpca.kernels.custom import as_kernel, require_hooks_are_used
from scalekpca.kernels.specs import from_spec, kind_named, parameter_names, to_spec
from scalekpca.options import Options
from scalekpca.points import as_points
from scalekpca.tiling import FEW_ROWS

_COUNT_FOR_A_SHARE = 10  # components to plan for, until the spectrum is known
_USUAL_TOL = 1e-4  # for tol="auto". Few rows are solved as far as float64 goes.


def _a_kernel(kernel: Any) -> Any:
    kernel = from_spec(kernel) if isinstance(kernel, dict) else kernel
    if isinstance(kernel, type):
        raise SettingError((), f"must be an object, such as {kernel.__name__}(), not its class.")
    if isinstance(kernel, Kernel):
        require_hooks_are_used(kernel)
        if any(part.is_precomputed for part in list(kernel.walk())[1:]):
            raise SettingError((), "cannot be made of a precomputed one. Combine the matrices.")
    elif not callable(kernel):
        kind_named(kernel)
    return kernel


def _plain(kernel: Any) -> Any:
    if isinstance(kernel, str):
        return kernel
    return to_spec(as_kernel(kernel))


def _not_zero(count: int) -> int:
    if not count:
        raise ValueError
    return count


AnyKernel = Annotated[Any, AfterValidator(_a_kernel), PlainSerializer(_plain)]
Gamma = NonNegativeFloat | Literal["median", "scale"] | None
Points = Annotated[
    np.ndarray, BeforeValidator(as_points), PlainSerializer(lambda x: np.asarray(x).tolist())
]


class KernelSettings(Options):
    """What kernel PCA and Fisher's analysis have in common."""

    kernel: AnyKernel = Field(default="linear", description="a kernel")
    gamma: Gamma = Field(default=None, description="a number, at least 0, or 'median' or 'scale'")
    degree: NonNegativeFloat = Field(default=3, description="a number, at least 0")
    coef0: float = Field(default=1, description="a number")
    kernel_params: dict[str, Any] | None = Field(
        default=None, description="a dict of keyword arguments for a kernel function"
    )
    standardize: bool = Field(default=False, description="true or false")
    method: Literal["auto", "exact", "nystrom"] = Field(
        default="auto", description="'auto', 'exact' or 'nystrom'"
    )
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
    def formula(self) -> Kernel:
        """The kernel as an object, before it has seen any rows."""
        if isinstance(self.kernel, str):
            kind = kind_named(self.kernel)
            return kind(**{name: getattr(self, name) for name in parameter_names(kind)})
        return as_kernel(self.kernel, self.kernel_params)

    @property
    def kernel_name(self) -> str:
        spec = to_spec(self.formula)
        return spec.get("name") or spec.get("own") or type(self.formula).__name__.lower()

    @property
    def fixed_landmarks(self) -> int | None:
        """How many landmarks the user chose, if they did."""
        if not isinstance(self.landmarks, str):
            return len(self.landmarks)
        return None if self.n_landmarks == "auto" else self.n_landmarks


class Settings(KernelSettings):
    n_components: PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="a whole number, at least 1, or a share between 0 and 1"
    )
    eigen_solver: Literal["auto", "block", "arpack", "dense", "randomized"] = Field(
        default="auto", description="'auto', 'block', 'arpack', 'dense' or 'randomized'"
    )
    tol: Annotated[float, Field(ge=0, le=0.1)] | Literal["auto"] = Field(
        default="auto", description="'auto' or a number from 0 to 0.1"
    )
    max_iter: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    alpha: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="'auto' or a number, at least 0"
    )
    fit_inverse_transform: bool = Field(default=False, description="true or false")
    remove_zero_eig: bool = Field(default=False, description="true or false")
    copy_X: bool = Field(default=True, description="true or false")
    n_jobs: Annotated[int, AfterValidator(_not_zero)] | None = Field(
        default=None, description="a number of threads, or -1 for all cores"
    )
    iterated_power: NonNegativeInt | Literal["auto"] = Field(
        default="auto", description="'auto' or a whole number, at least 0"
    )

    @property
    def variance_share(self) -> float | None:
        """Of the variance, if that decides the number of components."""
        return self.n_components if isinstance(self.n_components, float) else None

    def first_count(self, most: int) -> int:
        """The number of components to plan for. A share may turn out to take more."""
        return min(
            most, _COUNT_FOR_A_SHARE if self.variance_share else int(self.n_components or most)
        )

    def tolerance(self, n_rows: int) -> float:
        if self.tol == "auto":
            return 0.0 if n_rows <= FEW_ROWS else _USUAL_TOL
        return self.tol
