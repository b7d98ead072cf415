"""KernelPCA, with scikit-learn's interface."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from scalekpca.analyses.monitoring.residual import reconstruction_error
from scalekpca.analyses.preimage import FAR, denoiser, needs_inverse
from scalekpca.decomposition.fit import fit
from scalekpca.decomposition.inverse import (
    exact_inverse,
    learn_inverse,
    loadings,
    require_invertible,
)
from scalekpca.errors import InputError
from scalekpca.estimators.base import Estimator, is_precomputed, seed, warn
from scalekpca.estimators.inputs import column_names, described
from scalekpca.estimators.lazy import UNORDERED, as_dask, is_lazy, shuffles
from scalekpca.kernels import Kernel
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Projection
from scalekpca.prepare.problem import with_block_form
from scalekpca.prepare.settings import Settings
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import Session

_DEFAULTS = Settings()


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Kernel PCA for data whose kernel matrix, or whose rows, do not fit in memory.

    `X` is an array, a memmap, a sparse matrix, a data frame of any library, an AnnData or an
    xarray. Zarr and Dask input is streamed, and gives Dask arrays back.

    Parameters
    ----------
    n_components : int, float or None
        A fraction keeps the fewest that hold that share of the total variance. None keeps all
        that are not zero, which needs the whole kernel or covariance matrix in memory.
    kernel : str, a function of two rows, or an object from scalekpca.kernels
        "linear", "cosine", "poly", "rbf", "exponential", "laplacian", "sigmoid", "logistic" or
        "precomputed".
    gamma : float, "median", "scale" or None
        None is 1 / n_features. "median" is 1 / the median of the kernel's own distance, and
        "scale" is 1 / (n_features * X.var()). Both are computed after standardizing.
    degree, coef0 : float
        Of the poly kernel; `coef0` also of the sigmoid and logistic ones.
    kernel_params : dict or None
        Keyword arguments for a kernel function.
    standardize : bool
        Z-score each column with the training mean and deviation.
    method : "auto", "exact" or "nystrom"
        Auto is exact up to 100,000 rows and Nyström above, unless other settings imply one.
    eigen_solver : "auto", "block", "arpack", "dense" or "randomized"
    tol : "auto" or float
        Each component has `|Kc v - lambda v| <= tol * lambda`. 0 means as far as float64 goes.
        Auto is 0 up to 2,000 rows and 1e-4 above.
    max_iter : int or None
        The most sweeps of the block solver, or restarts of ARPACK.
    n_landmarks : "auto" or int
        Auto grows the set until `approx_tol` is met.
    landmarks : "auto", "uniform", "kmeans", "rpcholesky" or an array of points
    approx_tol : float
        Nyström's target for the estimated relative error of each eigenvalue.
    random_state : int, RandomState or None
    alpha : "auto" or float
        The ridge of the learned inverse. Auto picks it, and a width, on held-out rows.
    fit_inverse_transform, remove_zero_eig, copy_X, n_jobs
        As in scikit-learn, but the default of `n_jobs` is all cores.
    iterated_power
        Has no effect: every solver runs until it meets `tol`.
    compute : Compute or None
        How the work runs: memory limit, kernel storage, scheduler.

    Attributes
    ----------
    eigenvalues_, eigenvectors_
        Of the centred kernel matrix, descending. Each vector's largest entry is positive.
    explained_variance_, explained_variance_ratio_
        The eigenvalues over n_samples - 1, and over the trace of the whole centred kernel.
    residuals_, eigenvalue_error_
        Each component's relative residual, and the estimated relative error of its eigenvalue.
    method_, n_components_, n_passes_, gamma_, X_fit_
        What ran, and on what. `n_passes_` counts sweeps over the kernel matrix.
    components_
        The loadings, for the linear kernel.
    X_transformed_fit_, dual_coef_
        The basis and weights of the inverse.
    n_landmarks_, worst_rows_
        Nyström: how many landmarks, and the training rows that they explain worst.
    """

    def __init__(
        self,
        n_components: float | None = _DEFAULTS.n_components,
        *,
        kernel: str | Kernel | Callable[..., float] = _DEFAULTS.kernel,
        gamma: float | str | None = _DEFAULTS.gamma,
        degree: float = _DEFAULTS.degree,
        coef0: float = _DEFAULTS.coef0,
        kernel_params: dict[str, Any] | None = _DEFAULTS.kernel_params,
        standardize: bool = _DEFAULTS.standardize,
        method: str = _DEFAULTS.method,
        eigen_solver: str = _DEFAULTS.eigen_solver,
        tol: float | str = _DEFAULTS.tol,
        max_iter: int | None = _DEFAULTS.max_iter,
        n_landmarks: int | str = _DEFAULTS.n_landmarks,
        landmarks: Any = _DEFAULTS.landmarks,
        approx_tol: float = _DEFAULTS.approx_tol,
        random_state: int | np.random.RandomState | None = _DEFAULTS.random_state,
        alpha: float | str = _DEFAULTS.alpha,
        fit_inverse_transform: bool = _DEFAULTS.fit_inverse_transform,
        remove_zero_eig: bool = _DEFAULTS.remove_zero_eig,
        copy_X: bool = _DEFAULTS.copy_X,
        n_jobs: int | None = _DEFAULTS.n_jobs,
        iterated_power: int | str = _DEFAULTS.iterated_power,
        compute: Compute | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.standardize = standardize
        self.method = method
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.approx_tol = approx_tol
        self.random_state = random_state
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.remove_zero_eig = remove_zero_eig
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.iterated_power = iterated_power
        self.compute = compute

    def fit(self, X: Any, y: Any = None) -> Self:
        settings = self._settings()
        with self._session() as session:
            self._fit(X, self._training(X, None, session)[0], settings, session)
        if (settings.remove_zero_eig or not settings.n_components) and not self.eigenvalues_.any():
            self._describe(replace(self._saved, fitted=self._model.first(0)), by_name=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the training scores: eigenvectors times root eigenvalues."""
        model, rows = self.fit(X)._model, self._rows()
        warn([UNORDERED] if shuffles(X) else [])
        if model.spectrum.eigenvectors is None:
            return self._values(model.projection, rows, self._lazy, self._dtype(rows))
        scores = as_dask(model.spectrum.scores()) if self._lazy else model.spectrum.scores()
        return scores.astype(self._dtype(rows), copy=False)

    def transform(self, X: Any) -> Any:
        """The scores of any rows, scaled and centred as the training rows were."""
        rows = self._new_rows(X)
        return self._values(
            self._with_gaps(self._model.projection), rows, is_lazy(X), self._dtype(rows)
        )

    def inverse_transform(self, X: Any) -> Any:
        """Rows in the input's units, from their scores.

        It is exact for the linear kernel. Others need `fit_inverse_transform=True`.
        """
        inverse, scores = self._inverse(), self._as_rows(X)
        if scores.n_features != self.n_components_:
            raise InputError(
                f"X has {scores.n_features} columns, but the model has {self.n_components_} "
                "components. Give the scores that `transform` returned."
            )
        return self._values(inverse, scores, is_lazy(X), self._dtype(scores))

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from the components' subspace, in feature space (SPE).

        It cannot compare kernels or widths: it falls with gamma.
        """
        check_is_fitted(self)
        return self._evaluate(reconstruction_error(self._model), X)[:, 0]

    def denoise(self, X: Any, return_far: bool = False) -> Any:
        """Project the rows onto the components, and return to the input's units.

        With `return_far`, also whether each row lay far from all training rows.
        """
        rows, model = self._new_rows(X), self._model
        has_rows, settings = self._training_rows or self._source is not None, self._saved.settings
        if needs_inverse(model.projection.kernel) and not model.inverse and has_rows:
            with self._session() as session:
                training = self._training_rows or self._training(self._source, None, session)[0]
                training = with_block_form(training, settings)
                require_invertible(training, settings, session)
                model = replace(model, inverse=learn_inverse(model, training, settings, session))
            self._saved = replace(self._saved, fitted=model)
        values = self._values(self._with_gaps(denoiser(model)), rows, is_lazy(X), self._dtype(rows))
        denoised, far = values[:, :-1], values[:, -1] > 0
        if not return_far and not is_lazy(X) and far.any():
            warn([FAR.format(count=far.sum()) + " Pass return_far=True to see which."])
        return (denoised, far) if return_far else denoised

    @property
    def eigenvectors_(self) -> Any:
        vectors, values = self._model.spectrum.eigenvectors, self.eigenvalues_
        if vectors is None:
            scores = self._values(self._model.projection, self._rows(), self._lazy)
            return scores / np.sqrt(np.where(values > 0, values, np.inf))
        return as_dask(vectors) if self._lazy else vectors

    @property
    def X_fit_(self) -> Any:
        array = self._rows().array
        return as_dask(array) if self._lazy else array

    @property
    def X_transformed_fit_(self) -> np.ndarray:
        return self._inverse().basis.array

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._inverse().weights

    @property
    def components_(self) -> np.ndarray:
        if not self._model.projection.kernel.is_linear:
            raise AttributeError("Only the linear kernel has components_ in the input's space.")
        return loadings(self._model.projection)

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        if (ratio := self._model.spectrum.explained_variance_ratio) is None:
            raise AttributeError(
                "explained_variance_ratio_ has no meaning here: the kernel is indefinite, so its "
                "trace is not a total of variances."
            )
        return ratio

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, X: Any, rows: Rows, settings: Settings, session: Session) -> None:
        model = fit(rows, settings, session, settings.copy_X and not isinstance(X, np.memmap))
        validate_data(self, described(X, rows.n_features), skip_check_array=True)
        self._adopt(SavedModel(settings, model, Layout(column_names(X))), by_name=False)
        self._lazy = is_lazy(X)
        if not (self._training_rows and self._training_rows.in_memory):
            self._training_rows: Rows | None = rows
        if is_dask(X) and model.holds_rows and not model.projection.kernel.is_precomputed:
            self._training_rows = model.projection.basis
        elif is_dask(X) and not rows.in_memory:  # our copy of them is let go
            self._training_rows, self._source = None, X
        warn(model.report.notes)

    def _adopt(self, saved: SavedModel, by_name: bool) -> None:
        self._describe(saved, by_name)
        model, basis = saved.model, saved.model.projection.basis
        is_input = model.holds_rows and not model.projection.kernel.is_precomputed
        self._training_rows = basis if is_input else None
        self._lazy, self._source = is_input and not basis.in_memory, None

    def _describe(self, saved: SavedModel, by_name: bool) -> None:
        super()._adopt(saved, by_name)
        model = saved.model
        self.method_, self.gamma_, self.n_passes_ = (
            model.report.method,
            model.report.gamma,
            model.report.n_passes,
        )
        self.n_components_ = self._n_features_out = len(model.spectrum.eigenvalues)
        self.eigenvalues_ = model.spectrum.eigenvalues
        self.explained_variance_ = model.spectrum.eigenvalues / max(model.report.n_samples - 1, 1)
        self.residuals_, self.eigenvalue_error_ = (
            model.spectrum.residuals,
            model.spectrum.eigenvalue_error,
        )
        self.n_landmarks_ = model.report.details.get("n_landmarks")
        self.worst_rows_ = np.array(list(model.report.worst_rows), dtype=int)

    def _rows(self) -> Rows:
        if self._training_rows is None and self._source is not None:
            self._training_rows = self._as_rows(self._source)
        if self._training_rows is None:
            raise AttributeError("This saved model holds no training rows: it needs none.")
        return self._training_rows

    def _inverse(self) -> Projection:
        check_is_fitted(self)
        if self._model.projection.kernel.is_linear:
            return exact_inverse(self._model)
        if self._model.inverse is None:
            raise NotFittedError(
                "The inverse was not learned. Set fit_inverse_transform=True, and fit again."
            )
        return self._model.inverse

    def _dtype(self, rows: Rows) -> type:
        """float32 gives float32, unless the scores would leave its range."""
        values = self.eigenvalues_[self.eigenvalues_ > 0]
        fits = rows.array.dtype == np.float32 and ((values > 1e-50) & (values < 1e60)).all()
        return np.float32 if fits else np.float64

    def _settings(self) -> Settings:
        values = {name: getattr(self, name) for name in Settings.model_fields}
        return Settings(**values | {"random_state": seed(self.random_state)})

    def _compute(self) -> Compute:
        return super()._compute().with_jobs(self.n_jobs)
