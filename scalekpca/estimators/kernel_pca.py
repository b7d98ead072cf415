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

    It has the interface of `sklearn.decomposition.KernelPCA`. `X` is an array, a memmap, a sparse
    matrix, a data frame of any library, an AnnData or an xarray. Zarr and Dask input is streamed,
    and gives lazy Dask arrays back.

    Parameters
    ----------
    n_components : int, float or None, default=None
        The number of components. A fraction keeps the fewest that hold that share of the total
        variance. None keeps all that are not zero, which needs the whole kernel or covariance
        matrix in memory.
    kernel : str, callable or Kernel, default="linear"
        One of "linear", "cosine", "poly", "rbf", "exponential", "laplacian", "sigmoid", "logistic"
        and "precomputed", a function of two rows, or an object from `scalekpca.kernels` or
        `sklearn.gaussian_process.kernels`.
    gamma : float, {"median", "scale"} or None, default=None
        The coefficient of a named kernel. None is 1 / n_features, and "scale" is 1 / (n_features *
        X.var()). "median" is 1 / the median of the kernel's own distance, and means "scale" for
        kernels of the dot product. Both rules apply after standardizing.
    degree : float, default=3
        The degree of the poly kernel.
    coef0 : float, default=1
        The constant term of the poly, sigmoid and logistic kernels.
    kernel_params : dict, default=None
        Keyword arguments for a kernel given as a function.
    standardize : bool, default=False
        Whether to z-score each column with the training mean and standard deviation.
    method : {"auto", "exact", "nystrom"}, default="auto"
        Whether to use the whole kernel matrix, or to approximate it by comparing each row with a
        few landmark points (Nyström). "auto" is exact up to 100,000 rows and Nyström above, unless
        the kernel or other settings imply one.
    eigen_solver : {"auto", "block", "arpack", "dense", "randomized"}, default="auto"
        The solver of the exact method. "block" iterates on many vectors at once, and "randomized"
        does so from a random start. "auto" is usually "dense" up to 2,000 rows or for n_samples / 8
        components or more, and otherwise "block".
    tol : float or "auto", default="auto"
        The accuracy of the exact method, from 0 to 0.1. Each component has
        `|Kc v - lambda v| <= tol * lambda`, where Kc is the centred kernel matrix. 0 means as far
        as float64 goes. "auto" is 0 up to 2,000 rows and 1e-4 above.
    max_iter : int, default=None
        The most sweeps of the block solver over the kernel matrix, or restarts of ARPACK. None
        means 1,000.
    n_landmarks : int or "auto", default="auto"
        The number of Nyström landmarks. "auto" grows the set until `approx_tol` is met.
    landmarks : {"auto", "uniform", "kmeans", "rpcholesky"} or array-like, default="auto"
        How the landmarks are chosen, or the points themselves, of shape (n_landmarks, n_features)
        and in the input's units. "auto" mixes k-means centres with randomly pivoted Cholesky draws
        ("rpcholesky").
    approx_tol : float, default=0.01
        Nyström's target for the estimated relative error of each eigenvalue.
    random_state : int, RandomState instance or None, default=0
        The seed of all random choices. With an int, the same call gives the same result.
    alpha : float or "auto", default="auto"
        The ridge of the learned inverse. "auto" picks it, and a width, on held-out rows.
    fit_inverse_transform : bool, default=False
        Whether to learn the map that `inverse_transform` uses. The linear kernel needs none.
    remove_zero_eig : bool, default=False
        Whether to drop components whose eigenvalue is zero.
    copy_X : bool, default=True
        Whether a model that needs its training rows copies an in-memory array that takes under a
        fifth of the memory limit. Otherwise it refers to your rows, and using the model after they
        change is an error.
    n_jobs : int, default=None
        The number of workers, unless `compute` sets it. Unlike in scikit-learn, None is all cores.
    iterated_power : int or "auto", default="auto"
        It has no effect, because every solver runs until it meets `tol`.
    compute : Compute, default=None
        How the work runs: memory limit, kernel storage, scheduler. None means `Compute()`.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues of the centred kernel matrix, in descending order.
    eigenvectors_ : ndarray or Dask array of shape (n_samples, n_components)
        Its unit eigenvectors. Each vector's largest entry is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The eigenvalues divided by n_samples - 1.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The eigenvalues divided by the trace of the whole centred kernel matrix.
    residuals_ : ndarray of shape (n_components,)
        Each component's relative residual, which `tol` bounds. Under Nyström it is an estimate.
    eigenvalue_error_ : ndarray of shape (n_components,)
        The estimated relative error of each eigenvalue.
    method_ : {"exact", "nystrom"}
        The method that ran.
    n_components_ : int
        The number of components kept.
    n_passes_ : int
        The number of sweeps over the kernel matrix, or under Nyström of passes over all rows.
    gamma_ : float or None
        The gamma that was used. It is None for a sum or product of kernels.
    X_fit_ : array-like of shape (n_samples, n_features)
        The training rows.
    components_ : ndarray of shape (n_components, n_features)
        The loadings, for the linear kernel only.
    X_transformed_fit_ : ndarray of shape (n_basis, n_components)
        The basis of the inverse.
    dual_coef_ : ndarray of shape (n_basis, n_features)
        The weights of the inverse.
    n_landmarks_ : int or None
        The number of landmarks that Nyström used.
    worst_rows_ : ndarray of shape (n_worst,)
        Under Nyström, the indices of up to ten training rows that the landmarks explain worst.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is defined only if `X` had names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> X = load_iris().data
    >>> model = KernelPCA(2, kernel="rbf", gamma="median")
    >>> model.fit_transform(X).shape
    (150, 2)
    >>> model.method_
    'exact'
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
        """Find the components of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, or the square kernel matrix if the kernel is "precomputed".
        y : None
            It is ignored, and is accepted for use in pipelines.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(0.95).fit(X).n_components_
        2
        """
        settings = self._settings()
        with self._session() as session:
            self._fit(X, self._training(X, None, session)[0], settings, session)
        if (settings.remove_zero_eig or not settings.n_components) and not self.eigenvalues_.any():
            self._describe(replace(self._saved, fitted=self._model.first(0)), by_name=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the training scores: eigenvectors times root eigenvalues.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, or the square kernel matrix if the kernel is "precomputed".
        y : None
            It is ignored, and is accepted for use in pipelines.

        Returns
        -------
        scores : ndarray or Dask array of shape (n_samples, n_components)
            The coordinates of the training rows on the components.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(2, kernel="rbf").fit_transform(X).shape
        (150, 2)
        """
        model, rows = self.fit(X)._model, self._rows()
        warn([UNORDERED] if shuffles(X) else [])
        if model.spectrum.eigenvectors is None:
            return self._values(model.projection, rows, self._lazy, self._dtype(rows))
        scores = as_dask(model.spectrum.scores()) if self._lazy else model.spectrum.scores()
        return scores.astype(self._dtype(rows), copy=False)

    def transform(self, X: Any) -> Any:
        """Project rows onto the components, scaled and centred as the training rows were.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".

        Returns
        -------
        scores : ndarray or Dask array of shape (n_samples, n_components)
            The coordinates of the rows. They are float32 for float32 input, unless they would leave
            its range, and otherwise float64.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(2, kernel="rbf").fit(X).transform(X[:5]).shape
        (5, 2)
        """
        rows = self._new_rows(X)
        return self._values(
            self._with_gaps(self._model.projection), rows, is_lazy(X), self._dtype(rows)
        )

    def inverse_transform(self, X: Any) -> Any:
        """Map scores back to rows in the input's units.

        It is exact for the linear kernel. Others need `fit_inverse_transform=True`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            The scores, as `transform` returns them.

        Returns
        -------
        rows : ndarray or Dask array of shape (n_samples, n_features)
            The reconstructed rows, with any standardizing undone.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(2).fit(X).inverse_transform([[0.0, 0.0]]).round(1)
        array([[5.8, 3.1, 3.8, 1.2]])
        """
        inverse, scores = self._inverse(), self._as_rows(X)
        if scores.n_features != self.n_components_:
            raise InputError(
                f"X has {scores.n_features} columns, but the model has {self.n_components_} "
                "components. Give the scores that `transform` returned."
            )
        return self._values(inverse, scores, is_lazy(X), self._dtype(scores))

    def reconstruction_error(self, X: Any) -> Any:
        """Compute each row's squared distance from the components' subspace, in feature space.

        This is the squared prediction error (SPE). It cannot compare kernels or widths, because it
        falls with gamma. It is refused for indefinite and precomputed kernels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns that `fit` saw.

        Returns
        -------
        errors : ndarray or Dask array of shape (n_samples,)
            The squared distances.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(2, kernel="rbf").fit(X).reconstruction_error(X[:5]).shape
        (5,)
        """
        check_is_fitted(self)
        return self._evaluate(reconstruction_error(self._model), X)[:, 0]

    def denoise(self, X: Any, return_far: bool = False) -> Any:
        """Project rows onto the components, and return to the input's units.

        It is exact for the linear kernel, and a fixed-point search for "rbf". Other kernels use the
        learned inverse, which is learned on first use if the model has its training rows. Wide
        sparse rows and precomputed kernels cannot be denoised.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns that `fit` saw.
        return_far : bool, default=False
            Whether to return `far` too. Otherwise far rows in memory draw a warning.

        Returns
        -------
        denoised : ndarray or Dask array of shape (n_samples, n_features)
            The denoised rows.
        far : ndarray or Dask array of shape (n_samples,)
            True where a row lay far from all training rows, so that its result is only a guess. It
            is returned only if `return_far` is True.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelPCA
        >>> X = load_iris().data
        >>> KernelPCA(8, kernel="rbf").fit(X).denoise(X[:5] + 0.1).shape
        (5, 4)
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
        """The centred kernel matrix's unit eigenvectors, of shape (n_samples, n_components).

        They are a Dask array if the input was lazy. A loaded model that holds no training rows,
        such as a Nyström one, does not have them.
        """
        vectors, values = self._model.spectrum.eigenvectors, self.eigenvalues_
        if vectors is None:
            scores = self._values(self._model.projection, self._rows(), self._lazy)
            return scores / np.sqrt(np.where(values > 0, values, np.inf))
        return as_dask(vectors) if self._lazy else vectors

    @property
    def X_fit_(self) -> Any:
        """The training rows, of shape (n_samples, n_features).

        They are a Dask array if the input was lazy. A loaded model has them only if it needs them
        to project new rows.
        """
        array = self._rows().array
        return as_dask(array) if self._lazy else array

    @property
    def X_transformed_fit_(self) -> np.ndarray:
        """The scores that are the basis of the inverse, of shape (n_basis, n_components).

        A learned inverse uses all training rows up to 2,000, and 1,000 of them above that. Kernels
        other than the linear one need `fit_inverse_transform=True`.
        """
        return self._inverse().basis.array

    @property
    def dual_coef_(self) -> np.ndarray:
        """The inverse's weights on `X_transformed_fit_`, of shape (n_basis, n_features)."""
        return self._inverse().weights

    @property
    def components_(self) -> np.ndarray:
        """The linear kernel's loadings, of shape (n_components, n_features).

        They are in standardized units if the rows were standardized. Other kernels raise
        AttributeError.
        """
        if not self._model.projection.kernel.is_linear:
            raise AttributeError("Only the linear kernel has components_ in the input's space.")
        return loadings(self._model.projection)

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each component's share of the variance in feature space, of shape (n_components,).

        The total is the trace of the whole centred kernel matrix. An indefinite kernel has no such
        total, and raises AttributeError.
        """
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
