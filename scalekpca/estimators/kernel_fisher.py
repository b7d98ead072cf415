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

    Parameters
    ----------
    kernel, gamma, degree, coef0, kernel_params, standardize, random_state, compute
        As for KernelPCA. The linear kernel gives linear discriminant analysis.
    method : "auto", "exact" or "nystrom"
        Auto is exact up to 2,000 rows and for the linear and cosine kernels, and otherwise Nyström.
    n_landmarks, landmarks
        Auto is 500 to 2,200 k-means centres, found within each class.
    n_kpca_components : int, float or None
        Run kernel PCA first, with `method`, the landmark settings and `approx_tol`.
    n_components : int or None
        How many coordinates `transform` gives, of one fewer than there are classes.
    alpha : "auto" or float
        The ridge on the within-class scatter. Auto picks it by leaving rows out.
    priors : "observed" or "uniform"

    Attributes
    ----------
    classes_, alpha_, gamma_, method_, n_landmarks_
    eigenvalues_
        Between-class over within-class variance, for each coordinate.
    held_out_accuracy_, confusion_matrix_
        From up to 4,000 training rows, each classified by a fit without it.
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
        """The discriminant coordinates, in which the training classes have unit spread."""
        check_is_fitted(self)
        return self._evaluate(self._saved.fitted.projection.first(self._n_features_out), X)

    def predict_proba(self, X: Any) -> Any:
        return self._evaluate(self._chances(), X)

    def predict(self, X: Any) -> Any:
        codes = self._evaluate(self._chances(), X, skips_gaps=False).argmax(axis=1)
        if is_dask(codes):
            return codes.map_blocks(self.classes_.take, meta=self.classes_[:0])
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows classified right."""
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
