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
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.estimators.on_components import KernelKMeans, KernelMonitor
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
    """The estimator that `save` wrote. It takes a data frame's columns by name.

    A job's model loads as a KernelPCA, or with `use` as its "monitor", "clustering" or "fisher".
    A model fitted with your own kernel needs that `kernel` and its `kernel_params` again.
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
