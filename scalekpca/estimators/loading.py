"""Loading a saved model as an estimator."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from scalekpca.errors import InputError
from scalekpca.estimators.kernel_fisher import KernelFisher
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.estimators.on_components import KernelKMeans, KernelMonitor
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.settings import KernelSettings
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
    held = [name for name in _USES if name in saved.uses or (name == "fisher" and saved.fisher)]
    if (use := use or saved.estimator) and use not in held:
        raise InputError(f"{path} has no use {use!r}. It has {' and '.join(held) or 'none'}.")
    if use == "fisher":
        saved = saved.fisher or saved
        shared = {name: getattr(saved.settings, name) for name in KernelSettings.model_fields}
        fisher = KernelFisher(compute=compute, **shared, **saved.uses["fisher"]["settings"])
        fisher._adopt(saved, by_name=True)
        return fisher
    kpca.set_params(**dict(saved.settings))._adopt(replace(saved, estimator=None), by_name=True)
    if use is None:
        return kpca
    facts = saved.uses[use]
    estimator: Any = (
        KernelMonitor(clone(kpca), facts["false_alarm_rate"])
        if use == "monitor"
        else KernelKMeans(clone(kpca), facts["n_clusters"], n_init=facts["n_init"])
    )
    estimator.kpca_ = kpca
    estimator._adopt(replace(saved, estimator=use), by_name=True)
    return estimator
