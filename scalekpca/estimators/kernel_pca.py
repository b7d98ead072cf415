"""KernelPCA, with scikit-learn's interface."""

import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from scalekpca.data.columns import find_column
from scalekpca.data.dataset import Layout
from scalekpca.data.rows import Rows
from scalekpca.errors import InputError, ScaleKPCAWarning, SettingError
from scalekpca.estimators.inputs import (
    as_dask,
    as_rows,
    column_names,
    described,
    is_lazy,
    lazy_values,
)
from scalekpca.methods.fit import fit
from scalekpca.methods.saved import Saved
from scalekpca.methods.settings import Settings
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.labels import read_label
from scalekpca.storage.model_store import FORMAT
from scalekpca.storage.paths import as_path
from scalekpca.storage.results import staged

_LIBRARIES = ("scalekpca.", "sklearn.")


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Kernel PCA for data whose kernel matrix, or whose rows, do not fit in memory.

    `X` is an array, a memmap, a sparse matrix or a data frame. Zarr and Dask input is streamed,
    and gives Dask arrays back.

    Parameters
    ----------
    n_components : int or None
        None keeps all that are not zero, which needs the whole kernel matrix in memory.
    kernel : "linear", "poly", "rbf", "sigmoid", "cosine", or a function of two rows
    gamma : float, "median", "scale" or None
        None is 1 / n_features. "median" is 1 / the median squared distance between rows, and
        "scale" is 1 / (n_features * X.var()). Both are computed after standardizing.
    degree, coef0 : float
        Of the poly kernel; `coef0` also of the sigmoid.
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
    n_landmarks_, worst_rows_
        Nyström: how many landmarks, and the training rows that they explain worst.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        standardize: bool = False,
        method: str = "auto",
        eigen_solver: str = "auto",
        tol: float | str = "auto",
        max_iter: int | None = None,
        n_landmarks: int | str = "auto",
        landmarks: Any = "auto",
        approx_tol: float = 0.01,
        random_state: int | np.random.RandomState | None = 0,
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
        self.compute = compute

    def fit(self, X: Any, y: Any = None) -> Self:
        settings, rows = self._settings(), as_rows(X, self._room())
        with self._session() as session:
            model = fit(rows, settings, session, copy=not isinstance(X, np.memmap))
        validate_data(self, described(X), skip_check_array=True)
        copied = model.method == "exact" and not is_lazy(X)
        saved = Saved(settings, model, Layout(column_names(X)))
        self._adopt(saved, model.expansion.basis if copied else rows, is_lazy(X), by_name=False)
        for note in model.notes:
            warnings.warn(note, ScaleKPCAWarning, stacklevel=_callers_level())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the training scores: eigenvectors times root eigenvalues."""
        if self.fit(X)._model.eigenvectors is None:
            return self._project(self._rows(), self._lazy)
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def transform(self, X: Any) -> Any:
        """The scores of any rows, scaled and centred as the training rows were."""
        check_is_fitted(self)
        wanted, given = self._saved.layout.columns, column_names(X)
        if self._by_name and wanted and given and self._saved.layout.has_names:
            X = X[[given[find_column(name, given, "the model", "X")] for name in wanted]]
        elif not self._by_name and (wanted or given):
            validate_data(self, described(X), reset=False, skip_check_array=True)
        rows = as_rows(X, self._room())
        self._model.require_same_features(rows)
        return self._project(rows, is_lazy(X))

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model as a Zarr group, for `scalekpca.load` and `scalekpca transform`."""
        check_is_fitted(self)
        path = as_path(path)
        ours = {path.name} if read_label(path, FORMAT) else set()
        if ours and not overwrite:
            raise InputError(f"{path} already holds a model. Pass overwrite=True to replace it.")
        with staged(path.parent, ours, overwrite) as staging:
            self._saved.write(staging.claim(path.name))

    @property
    def eigenvectors_(self) -> Any:
        vectors, values = self._model.eigenvectors, self.eigenvalues_
        if vectors is None:
            scores = self._project(self._rows(), self._lazy)
            return scores / np.sqrt(np.where(values > 0, values, np.inf))
        return as_dask(vectors) if self._lazy else vectors

    @property
    def X_fit_(self) -> Any:
        return as_dask(self._rows().array) if self._lazy else self._rows().array

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        if (ratio := self._model.explained_variance_ratio) is None:
            raise AttributeError(
                "explained_variance_ratio_ has no meaning here: the kernel is indefinite, so its "
                "trace is not a total of variances."
            )
        return ratio

    def _adopt(self, saved: Saved, training_rows: Rows | None, lazy: bool, by_name: bool) -> None:
        self._saved, self._training_rows = saved, training_rows
        self._lazy, self._by_name = lazy, by_name
        model = self._model = saved.model
        if saved.layout.has_names and saved.layout.columns:
            self.feature_names_in_ = np.array(saved.layout.columns, dtype=object)
        self.n_features_in_ = model.expansion.basis.n_features
        self.method_, self.gamma_, self.n_passes_ = model.method, model.gamma, model.n_passes
        self.n_components_ = self._n_features_out = len(model.eigenvalues)
        self.eigenvalues_ = model.eigenvalues
        self.explained_variance_ = model.eigenvalues / max(model.n_samples - 1, 1)
        self.residuals_, self.eigenvalue_error_ = model.residuals, model.eigenvalue_error
        self.n_landmarks_ = model.details.get("n_landmarks")
        self.worst_rows_ = np.array(list(model.worst_rows), dtype=int)

    def _rows(self) -> Rows:
        if self._training_rows is None:
            raise AttributeError("A saved Nyström model holds no training rows or eigenvectors.")
        return self._training_rows

    def _project(self, rows: Rows, lazily: bool) -> Any:
        with self._session(lazily) as session:
            if lazily:
                return lazy_values(self._model.expansion, rows, session)
            session.reach(self._model.expansion.basis)
            return self._model.expansion.collect(rows, session)

    def _settings(self) -> Settings:
        values = {name: getattr(self, name) for name in Settings.model_fields}
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            values["random_state"] = check_random_state(self.random_state).randint(2**31)
        return Settings(**values)

    def _compute(self) -> Compute:
        if not isinstance(self.compute, Compute | None):
            raise SettingError(("compute",), f"must be a scalekpca.Compute, not {self.compute!r}.")
        return self.compute or Compute()

    def _room(self) -> float:
        """The memory that a copy of some rows may take."""
        return self._compute().limit_bytes / 8

    def _session(self, lazily: bool = False) -> AbstractContextManager[Session]:
        # A lazy result runs wherever it is computed, so no cluster is started for it.
        local = {"scheduler": "threads"} if lazily else {}
        return open_session(self._compute().model_copy(update=local))


def _callers_level() -> int:
    """The stack level of the first frame outside this package and scikit-learn."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        level, frame = level + 1, frame.f_back
    return level


def load(
    path: str | Path,
    *,
    kernel: Callable[..., float] | None = None,
    kernel_params: dict[str, Any] | None = None,
    compute: Compute | None = None,
) -> KernelPCA:
    """A model that `save` or a job wrote. It takes a data frame's columns by name.

    A model fitted with your own kernel function needs that `kernel` and its `kernel_params` again.
    """
    estimator = KernelPCA(compute=compute)
    saved = Saved.read(as_path(path), estimator._room(), kernel, kernel_params)
    basis = saved.model.expansion.basis if saved.model.method == "exact" else None
    lazy = basis is not None and is_lazy(basis.array)
    estimator.set_params(**dict(saved.settings))._adopt(saved, basis, lazy, by_name=True)
    return estimator
