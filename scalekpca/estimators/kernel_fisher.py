"""KernelFisher, with scikit-learn's interface."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from scalekpca.analyses.fisher.classifier import Fisher
from scalekpca.analyses.fisher.settings import FisherSettings
from scalekpca.errors import InputError
from scalekpca.estimators.base import Estimator, seed, warn
from scalekpca.estimators.inputs import VALIDATING, as_labels, column_names, described
from scalekpca.estimators.lazy import is_lazy
from scalekpca.kernels import Kernel
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Projection
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import is_dask
from scalekpca.runtime.compute import Compute

_DEFAULTS = FisherSettings()


class KernelFisher(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator):
    """Regularised multi-class kernel discriminant analysis.

    It is both a classifier and a transformer, and takes the same kinds of `X` as `KernelPCA`.

    Parameters
    ----------
    kernel : str, callable or Kernel, default="rbf"
        The kernel, as for `KernelPCA`. The linear kernel gives linear discriminant analysis.
    gamma : float, {"median", "scale"} or None, default="median"
        The coefficient of a named kernel, or a rule for it, as for `KernelPCA`.
    degree : float, default=3
        The degree of the poly kernel.
    coef0 : float, default=1
        The constant term of the poly, sigmoid and logistic kernels.
    kernel_params : dict, default=None
        Keyword arguments for a kernel given as a function.
    standardize : bool, default=False
        Whether to z-score each column with the training mean and standard deviation.
    method : {"auto", "exact", "nystrom"}, default="auto"
        Whether to use the whole kernel matrix, or to approximate it through landmark points
        (Nyström). "auto" is exact up to 2,000 rows and for the linear and cosine kernels, and
        otherwise Nyström.
    n_landmarks : int or "auto", default="auto"
        The number of landmarks. "auto" is 40 for each feature, from 500 to 2,200.
    landmarks : {"auto", "uniform", "kmeans", "rpcholesky"} or array-like, default="auto"
        How the landmarks are chosen, or the points themselves, of shape (n_landmarks, n_features).
        "auto" takes k-means centres, found within each class.
    approx_tol : float, default=0.01
        Nyström's target for the relative error of each eigenvalue, if kernel PCA runs first.
    n_kpca_components : int or float, default=None
        If it is given, kernel PCA runs first and keeps this many components, or this share of the
        variance. It uses `method`, the landmark settings and `approx_tol`.
    n_components : int, default=None
        How many coordinates `transform` gives. None gives all, which is n_classes - 1.
    alpha : float or "auto", default="auto"
        The ridge on the within-class scatter. "auto" picks it by leaving rows out.
    priors : {"observed", "uniform"}, default="observed"
        Whether classes are weighted by their frequency in `y`, or equally.
    random_state : int, RandomState instance or None, default=0
        The seed of all random choices. With an int, the same call gives the same result.
    compute : Compute, default=None
        How the work runs: memory limit, kernel storage, scheduler. None means `Compute()`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    alpha_ : float
        The ridge that was used.
    gamma_ : float or None
        The gamma that was used.
    method_ : {"exact", "nystrom"}
        The method that ran.
    n_landmarks_ : int or None
        The number of landmarks that Nyström used.
    eigenvalues_ : ndarray of shape (n_components,)
        Each coordinate's between-class variance divided by its within-class variance.
    held_out_accuracy_ : float
        The accuracy on up to 4,000 training rows, each classified by a fit without it. Classes are
        weighted by their frequency in `y`.
    confusion_matrix_ : ndarray of shape (n_classes, n_classes)
        The counts of those rows, with true classes in rows and predicted ones in columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is defined only if `X` had names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelFisher
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KernelFisher().fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> model.confusion_matrix_.shape
    (3, 3)
    """

    def __init__(
        self,
        kernel: str | Kernel | Callable[..., float] = _DEFAULTS.kernel,
        gamma: float | str | None = _DEFAULTS.gamma,
        *,
        degree: float = _DEFAULTS.degree,
        coef0: float = _DEFAULTS.coef0,
        kernel_params: dict[str, Any] | None = _DEFAULTS.kernel_params,
        standardize: bool = _DEFAULTS.standardize,
        method: str = _DEFAULTS.method,
        n_landmarks: int | str = _DEFAULTS.n_landmarks,
        landmarks: Any = _DEFAULTS.landmarks,
        approx_tol: float = _DEFAULTS.approx_tol,
        n_kpca_components: float | None = _DEFAULTS.n_kpca_components,
        n_components: int | None = _DEFAULTS.n_components,
        alpha: float | str = _DEFAULTS.alpha,
        priors: str = _DEFAULTS.priors,
        random_state: int | np.random.RandomState | None = _DEFAULTS.random_state,
        compute: Compute | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.standardize = standardize
        self.method = method
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.approx_tol = approx_tol
        self.n_kpca_components = n_kpca_components
        self.n_components = n_components
        self.alpha = alpha
        self.priors = priors
        self.random_state = random_state
        self.compute = compute

    def fit(self, X: Any, y: Any) -> Self:
        """Find the coordinates that best separate the classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, or the square kernel matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            Each row's class, as text or a whole number.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelFisher
        >>> X, y = load_iris(return_X_y=True)
        >>> KernelFisher().fit(X, y).classes_
        array([0, 1, 2])
        """
        values = {name: getattr(self, name) for name in FisherSettings.model_fields}
        options = FisherSettings(**values | {"random_state": seed(self.random_state)})
        with self._session() as session:
            rows, y = self._training(X, y, session)
            with VALIDATING:
                classes, codes = _encoded(y, len(rows))
            fisher = Fisher.of_labels(rows, codes, classes, options, session)
        validate_data(self, described(X, rows.n_features), skip_check_array=True)
        self._adopt(fisher.as_saved(Layout(column_names(X))), by_name=False)
        warn(fisher.fitted.report.notes)
        return self

    def transform(self, X: Any) -> Any:
        """Compute the discriminant coordinates, in which the training classes have unit spread.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".

        Returns
        -------
        coordinates : ndarray or Dask array of shape (n_samples, n_components)
            The coordinates, with the most discriminating one first.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelFisher
        >>> X, y = load_iris(return_X_y=True)
        >>> KernelFisher().fit(X, y).transform(X[:5]).shape
        (5, 2)
        """
        check_is_fitted(self)
        return self._evaluate(self._saved.fitted.projection.first(self._n_features_out), X)

    def predict_proba(self, X: Any) -> Any:
        """Estimate each row's probability of belonging to each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".

        Returns
        -------
        probabilities : ndarray or Dask array of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelFisher
        >>> X, y = load_iris(return_X_y=True)
        >>> KernelFisher().fit(X, y).predict_proba(X[:1]).round(1)
        array([[1., 0., 0.]])
        """
        return self._evaluate(self._chances(), X)

    def predict(self, X: Any) -> Any:
        """Predict each row's most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".

        Returns
        -------
        labels : ndarray or Dask array of shape (n_samples,)
            The predicted labels, taken from `classes_`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelFisher
        >>> X, y = load_iris(return_X_y=True)
        >>> KernelFisher().fit(X, y).predict(X[[0, 50, 100]])
        array([0, 1, 2])
        """
        codes = self._evaluate(self._chances(), X, skips_gaps=False).argmax(axis=1)
        if is_dask(codes):
            return codes.map_blocks(self.classes_.take, meta=self.classes_[:0])
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the share of rows that are classified correctly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            The true classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. None weights them equally.

        Returns
        -------
        accuracy : float
            The accuracy, which is computed at once even for lazy input.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelFisher
        >>> X, y = load_iris(return_X_y=True)
        >>> round(KernelFisher().fit(X, y).score(X, y), 1)
        1.0
        """
        with self._session() as session:
            rows, y = self._settled_rows(X, y, session)
            session.require_readable(
                (chances := self._with_gaps(self._chances(), skips=False)).basis
            )
            codes = chances.collect(rows, session).argmax(axis=1)
        right = self.classes_[codes] == as_labels(y, len(rows))
        return float(np.average(right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _chances(self) -> Projection:
        check_is_fitted(self)
        return replace(self._saved.fitted.projection, postprocess=self._probabilities)

    def _adopt(self, saved: SavedModel, by_name: bool) -> None:
        super()._adopt(saved, by_name)
        fisher = Fisher.stored_in(saved)
        assert fisher
        findings, report = fisher.findings, fisher.fitted.report
        self.classes_, self._probabilities = fisher.classes, findings.probabilities
        self.alpha_, self.held_out_accuracy_ = findings.alpha, findings.held_out_accuracy
        self.confusion_matrix_ = findings.confusion
        self.method_, self.gamma_ = report.method, report.gamma
        self.n_landmarks_ = report.details.get("n_landmarks")
        self.eigenvalues_ = findings.ratios[: fisher.settings.n_components]
        self._n_features_out = len(self.eigenvalues_)


def _encoded(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if y is None:
        raise InputError("KernelFisher requires y to be passed, but the target y is None.")
    try:
        labels = column_or_1d(as_labels(y, n_rows) if is_lazy(y) else y, warn=True)
        if labels.dtype == object:
            for row, label in enumerate(labels):
                if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>"):
                    raise ValueError(f"The label of row {row} (counting from 0) is missing")
        assert_all_finite(labels, input_name="y")
        check_classification_targets(as_labels(labels, n_rows))
        classes, codes = np.unique(labels, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{str(error).rstrip('.')}. Give each row one class, as text or a whole number."
        ) from None
    return classes, codes.astype(np.min_scalar_type(len(classes)))
