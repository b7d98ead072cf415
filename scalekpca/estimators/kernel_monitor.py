"""KernelMonitor, with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from scalekpca.analyses.monitoring.contributions import contributions
from scalekpca.analyses.monitoring.limits import statistics
from scalekpca.analyses.monitoring.monitor import Monitor, MonitorOptions
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.estimators.on_components import OnComponents
from scalekpca.model.saving import SavedModel

_FALSE_ALARM_RATE = MonitorOptions().false_alarm_rate


class KernelMonitor(OnComponents):
    """Alarms for rows that are unlike the training rows, by Hotelling's T² and SPE.

    T² measures a row's distance from the mean within the components of a kernel PCA, and the
    squared prediction error (SPE) its distance from them. A row is an alarm if either passes its
    limit. Indefinite and precomputed kernels are refused.

    Parameters
    ----------
    kpca : KernelPCA
        The model of normal rows. A copy of it is fitted, and its `compute` is used.
    false_alarm_rate : float, default=0.01
        The share of normal rows on which either statistic may pass its limit. It must be above 0
        and at most 0.5.

    Attributes
    ----------
    kpca_ : KernelPCA
        The fitted copy of `kpca`.
    t2_limit_ : float
        The T² above which a row is an alarm.
    spe_limit_ : float
        The SPE above which a row is an alarm.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is defined only if `X` had names.

    Examples
    --------
    >>> import numpy as np
    >>> from scalekpca import KernelMonitor, KernelPCA
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> monitor = KernelMonitor(KernelPCA(5, kernel="rbf", gamma="median")).fit(X)
    >>> monitor.predict([[0.5, 0.5, 0.5], [0.5, 9.0, 0.5]])
    array([ 1, -1])
    """

    def __init__(self, kpca: KernelPCA, false_alarm_rate: float = _FALSE_ALARM_RATE) -> None:
        self.kpca = kpca
        self.false_alarm_rate = false_alarm_rate

    def fit(self, X: Any, calibration: Any = None) -> Self:
        """Fit on normal rows, and set the limits from normal rows that the fit did not see.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The normal rows, in time order.
        calibration : array-like of shape (n_calibration, n_features), default=None
            More normal rows, best from another time or run, which give the limits. With None, the
            limits come from contiguous blocks of `X` that are held out in turn.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from scalekpca import KernelMonitor, KernelPCA
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> KernelMonitor(KernelPCA(2)).fit(X[:200], calibration=X[200:]).kpca_.n_components_
        2
        """
        self._fit(Monitor, MonitorOptions(false_alarm_rate=self.false_alarm_rate), X, calibration)
        return self

    def t2(self, X: Any) -> Any:
        """Compute Hotelling's T², each row's squared distance from the mean within the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns that `fit` saw.

        Returns
        -------
        t2 : ndarray or Dask array of shape (n_samples,)
            The sum of each squared score divided by its component's variance. With an RBF kernel it
            falls far from the data, and it is `spe` that catches such rows.

        Examples
        --------
        >>> import numpy as np
        >>> from scalekpca import KernelMonitor, KernelPCA
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> KernelMonitor(KernelPCA(2)).fit(X).t2(X[:5]).shape
        (5,)
        """
        return self._statistics(X)[:, 0]

    def spe(self, X: Any) -> Any:
        """Compute each row's squared distance from the components, in feature space.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns that `fit` saw.

        Returns
        -------
        spe : ndarray or Dask array of shape (n_samples,)
            The squared prediction errors. One that is only rounding is given as 0.

        Examples
        --------
        >>> import numpy as np
        >>> from scalekpca import KernelMonitor, KernelPCA
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> KernelMonitor(KernelPCA(2)).fit(X).spe(X[:5]).shape
        (5,)
        """
        return self._statistics(X)[:, 1]

    def predict(self, X: Any) -> Any:
        """Tell normal rows from alarms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns that `fit` saw.

        Returns
        -------
        labels : ndarray or Dask array of shape (n_samples,)
            The label is 1 for a normal row, and -1 for an alarm.

        Examples
        --------
        >>> import numpy as np
        >>> from scalekpca import KernelMonitor, KernelPCA
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> KernelMonitor(KernelPCA(2)).fit(X).predict([[0, 0, 0], [0, 9, 0]])
        array([ 1, -1])
        """
        return 1 - 2 * self._statistics(X, skips_gaps=False)[:, 2].astype(int)

    def contributions(self, X: Any) -> Any:
        """Measure how much each input column contributes to each row's alarm.

        It costs about 8 projections for each column, so pass only the alarms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to explain. They must be dense, and there may be none.

        Returns
        -------
        contributions : ndarray or Dask array of shape (n_samples, n_features)
            How far `T² / t2_limit_ + SPE / spe_limit_` falls if that column alone takes the best
            value in its training range.

        Examples
        --------
        >>> import numpy as np
        >>> from scalekpca import KernelMonitor, KernelPCA
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> KernelMonitor(KernelPCA(2)).fit(X).contributions([[0, 9, 0]]).argmax(axis=1)
        array([1])
        """
        check_is_fitted(self)
        if getattr(X, "shape", ())[:1] == (0,):  # there were no alarms
            return np.empty((0, self.n_features_in_))
        return self._evaluate(contributions(self._model, self._limits), X)

    def _statistics(self, X: Any, skips_gaps: bool = True) -> Any:
        check_is_fitted(self)
        return self._evaluate(statistics(self._model, self._limits), X, skips_gaps)

    def _adopt(self, saved: SavedModel, by_name: bool) -> None:
        super()._adopt(saved, by_name)
        monitor = Monitor.stored_in(saved)
        assert monitor
        self._limits = monitor.limits
        self.t2_limit_, self.spe_limit_ = self._limits.t2, self._limits.spe
