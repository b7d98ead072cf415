"""KernelKMeans, with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from scalekpca.analyses.clustering import Clustering, ClusteringOptions, Nearest, assigner
from scalekpca.estimators.base import warn
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.estimators.lazy import UNORDERED, as_dask, is_lazy, shuffles
from scalekpca.estimators.on_components import OnComponents
from scalekpca.model.saving import SavedModel
from scalekpca.model.scores import stream_scores
from scalekpca.rows.source import Rows

_N_INIT = ClusteringOptions.model_fields["n_init"].default


class KernelKMeans(ClusterMixin, OnComponents):
    """Kernel k-means: k-means on the scores of a kernel PCA.

    The centres are found on a weighted sample of the scores, and refined in one step over all.

    Parameters
    ----------
    kpca : KernelPCA
        The model that gives the scores. A copy of it is fitted. Its `random_state` seeds the
        clustering too, and its `compute` is used.
    n_clusters : int, default=8
        The number of clusters.
    n_init : int, default=10
        How many starts are tried on the sample. The best is kept.

    Attributes
    ----------
    kpca_ : KernelPCA
        The fitted copy of `kpca`.
    labels_ : ndarray or Dask array of shape (n_samples,)
        Each training row's cluster, where 0 is the largest. It is lazy if the input was, and a
        loaded model does not have it.
    cluster_centers_ : ndarray of shape (n_clusters, n_components)
        The centres, in the space of the scores.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is defined only if `X` had names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_circles
    >>> from scalekpca import KernelKMeans, KernelPCA
    >>> X, _ = make_circles((200, 100), noise=0.05, factor=0.3, random_state=0)
    >>> model = KernelKMeans(KernelPCA(2, kernel="rbf", gamma=4), n_clusters=2).fit(X)
    >>> np.bincount(model.labels_)
    array([200, 100])
    """

    def __init__(self, kpca: KernelPCA, n_clusters: int = 8, *, n_init: int = _N_INIT) -> None:
        self.kpca = kpca
        self.n_clusters = n_clusters
        self.n_init = n_init

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the kernel PCA, and cluster its scores.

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
        >>> from scalekpca import KernelKMeans, KernelPCA
        >>> X = load_iris().data
        >>> KernelKMeans(KernelPCA(2, kernel="rbf"), 3).fit(X).cluster_centers_.shape
        (3, 2)
        """
        self._fit(Clustering, ClusteringOptions(n_clusters=self.n_clusters, n_init=self.n_init), X)
        warn([UNORDERED] if shuffles(X) else [])
        self.labels_ = self._training_labels(self.kpca_._rows(), is_lazy(X))
        return self

    def predict(self, X: Any) -> Any:
        """Assign each row to the cluster whose centre is nearest to its scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their kernel values with the training rows if the kernel is "precomputed".

        Returns
        -------
        labels : ndarray or Dask array of shape (n_samples,)
            The index of each row's cluster.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from scalekpca import KernelKMeans, KernelPCA
        >>> X = load_iris().data
        >>> KernelKMeans(KernelPCA(2, kernel="rbf"), 3).fit(X).predict(X[:5]).shape
        (5,)
        """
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
