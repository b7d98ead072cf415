"""Estimators that use the components of a KernelPCA: monitoring and clustering."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from scalekpca.analyses.base import Analysis, Training
from scalekpca.analyses.clustering import Clustering, ClusteringOptions, Nearest, assigner
from scalekpca.analyses.monitoring.contributions import contributions
from scalekpca.analyses.monitoring.limits import statistics
from scalekpca.analyses.monitoring.monitor import Monitor, MonitorOptions
from scalekpca.errors import SettingError
from scalekpca.estimators.base import Estimator, warn
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.estimators.lazy import as_dask, is_lazy
from scalekpca.model.saving import SavedModel
from scalekpca.model.scores import stream_scores
from scalekpca.rows.source import Rows
from scalekpca.runtime.compute import Compute

_FALSE_ALARM_RATE = MonitorOptions().false_alarm_rate
_N_INIT = ClusteringOptions.model_fields["n_init"].default


class _OnComponents(Estimator):
    kpca: KernelPCA

    def _fit(self, kind: type[Analysis], options: Any, X: Any, calibration: Any = None) -> None:
        if not isinstance(self.kpca, KernelPCA):
            raise SettingError(("kpca",), f"must be a scalekpca.KernelPCA, not {self.kpca!r:.60}.")
        kpca = clone(self.kpca)
        settings = kpca._settings()
        with self._session() as session:
            rows = kpca._training(X, None, session)[0]
            # The rows stand in for the calibration rows, which only a fitted model can read.
            training = Training(
                rows, settings, session, None, None if calibration is None else rows
            )
            kind.check(options, training)
            kpca._fit(X, rows, settings, session)
            if calibration is not None:
                unseen = kpca._settled_rows(calibration, None, session)[0]
                training = replace(training, calibration=unseen)
            analysis, notes = kind.fit(options, kpca._model, training)
        self.kpca_ = kpca
        self._adopt(replace(analysis.added_to(kpca._saved), estimator=kind.name), by_name=False)
        warn(notes)

    def _compute(self) -> Compute:
        return self.kpca._compute()


class KernelMonitor(_OnComponents):
    """Alarms for rows that are unlike the training rows, by Hotelling's T² and SPE.

    Parameters
    ----------
    kpca : KernelPCA
        A copy of it is fitted, as `kpca_`.
    false_alarm_rate : float
        The share of normal rows on which either statistic may pass its limit.

    Attributes
    ----------
    t2_limit_, spe_limit_
    """

    def __init__(self, kpca: KernelPCA, false_alarm_rate: float = _FALSE_ALARM_RATE) -> None:
        self.kpca = kpca
        self.false_alarm_rate = false_alarm_rate

    def fit(self, X: Any, calibration: Any = None) -> Self:
        """Fit on normal rows. The limits come from `calibration`, which are more normal rows, or
        else from contiguous blocks of X that are held out in turn."""
        self._fit(Monitor, MonitorOptions(false_alarm_rate=self.false_alarm_rate), X, calibration)
        return self

    def t2(self, X: Any) -> Any:
        """Each row's distance from the mean within the components, in their own deviations."""
        return self._statistics(X)[:, 0]

    def spe(self, X: Any) -> Any:
        """Each row's squared distance from the components, in feature space."""
        return self._statistics(X)[:, 1]

    def predict(self, X: Any) -> Any:
        """1 for a normal row, and -1 for an alarm."""
        return 1 - 2 * self._statistics(X, skips_gaps=False)[:, 2].astype(int)

    def contributions(self, X: Any) -> Any:
        """For each row and input: how far T² / limit + SPE / limit falls if that input alone is
        put right. It costs about 8 projections for each input, so pass only the alarms."""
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


class KernelKMeans(ClusterMixin, _OnComponents):
    """Kernel k-means: k-means on the scores of a kernel PCA.

    Parameters
    ----------
    kpca : KernelPCA
        A copy of it is fitted, as `kpca_`. Its `random_state` seeds the clustering too.
    n_clusters : int
    n_init : int
        How many starts are tried on a sample.

    Attributes
    ----------
    labels_
        Each training row's cluster, numbered from the largest. Lazy if the input was.
    cluster_centers_
        Among the scores.
    """

    def __init__(self, kpca: KernelPCA, n_clusters: int = 8, *, n_init: int = _N_INIT) -> None:
        self.kpca = kpca
        self.n_clusters = n_clusters
        self.n_init = n_init

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(Clustering, ClusteringOptions(n_clusters=self.n_clusters, n_init=self.n_init), X)
        self.labels_ = self._training_labels(self.kpca_._rows(), is_lazy(X))
        return self

    def predict(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self._assigned(rows, is_lazy(X))

    def _assigned(self, rows: Rows, lazily: bool) -> Any:
        nearest = self._with_gaps(assigner(self._model, self.cluster_centers_), skips=False)
        return self._values(nearest, rows, lazily, "i4")[:, 0]

    def _training_labels(self, rows: Rows, lazily: bool) -> Any:
        if self._model.spectrum.eigenvectors is None:
            return self._assigned(rows, lazily)
        labels, nearest = np.empty(len(rows), "i4"), Nearest(self.cluster_centers_)
        with self._session(lazily=True) as session:
            stream_scores(
                self._model,
                rows,
                lambda span, x: labels.__setitem__(span, nearest(x, x)[:, 0]),
                session,
            )
        return as_dask(labels) if lazily else labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self.kpca, "kernel", None) == "precomputed"
        return tags

    def _adopt(self, saved: SavedModel, by_name: bool) -> None:
        super()._adopt(saved, by_name)
        clustering = Clustering.stored_in(saved)
        assert clustering
        self.cluster_centers_ = clustering.centers
