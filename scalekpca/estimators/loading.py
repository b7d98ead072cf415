"""Loading a saved model as an estimator."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from scalekpca.analyses.fisher.classifier import Fisher
from scalekpca.analyses.monitoring.monitor import Monitor
from scalekpca.analyses.registry import stored_analyses
from scalekpca.errors import InputError
from scalekpca.estimators.kernel_fisher import KernelFisher
from scalekpca.estimators.kernel_kmeans import KernelKMeans
from scalekpca.estimators.kernel_monitor import KernelMonitor
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.model.saving import SavedModel
from scalekpca.runtime.compute import Compute
from scalekpca.storage.paths import as_path

_USES = ("monitor", "clustering", "fisher")


def load(
    path: str | Path,
    *,
    use: str | None = None,
    kernel: Any = None,
    kernel_params: dict[str, Any] | None = None,
    compute: Compute | None = None,
) -> Any:
    """Load the estimator that `save`, or a command-line job, wrote.

    A loaded model takes a data frame's columns by name, and ignores the others.

    Parameters
    ----------
    path : str or path-like
        The folder or URL of the model.
    use : {"monitor", "clustering", "fisher"}, default=None
        Which analysis of a job's model to load. With None, a job's model loads as a `KernelPCA`,
        and a saved estimator as itself.
    kernel : callable or Kernel, default=None
        The whole kernel again, if the model was fitted with your own function or class.
    kernel_params : dict, default=None
        The keyword arguments that this kernel function was fitted with.
    compute : Compute, default=None
        How the work runs: memory limit, kernel storage, scheduler. None means `Compute()`.

    Returns
    -------
    estimator : KernelPCA, KernelFisher, KernelMonitor or KernelKMeans
        The fitted estimator.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA, load
    >>> X = load_iris().data
    >>> with TemporaryDirectory() as folder:
    ...     KernelPCA(2, kernel="rbf").fit(X).save(f"{folder}/model.zarr")
    ...     load(f"{folder}/model.zarr").transform(X[:5]).shape
    (5, 2)
    """
    kpca = KernelPCA(compute=compute)
    saved = SavedModel.read(as_path(path), kpca._room(), kernel, kernel_params)
    held: dict[str, Any] = {a.name: a for a in stored_analyses(saved) if a.name in _USES}
    if (use := use or saved.estimator) and use not in held:
        raise InputError(f"{path} has no use {use!r}. It has {' and '.join(held) or 'none'}.")
    if isinstance(analysis := held.get(use or ""), Fisher):
        fisher = KernelFisher(compute=compute, **dict(analysis.settings))
        fisher._adopt(saved.fisher or saved, by_name=True)
        return fisher

    kpca.set_params(**dict(saved.settings))._adopt(replace(saved, estimator=None), by_name=True)
    if analysis is None:
        return kpca
    estimator: Any = (
        KernelMonitor(clone(kpca), analysis.limits.false_alarm_rate)
        if isinstance(analysis, Monitor)
        else KernelKMeans(clone(kpca), len(analysis.centers), n_init=analysis.n_init)
    )
    estimator.kpca_ = kpca
    estimator._adopt(replace(saved, estimator=use), by_name=True)
    return estimator
