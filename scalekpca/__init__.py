"""Kernel PCA for data whose kernel matrix does not fit in memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scalekpca.estimators.choosing import check_kernel, tune
    from scalekpca.estimators.kernel_fisher import KernelFisher
    from scalekpca.estimators.kernel_kmeans import KernelKMeans
    from scalekpca.estimators.kernel_monitor import KernelMonitor
    from scalekpca.estimators.kernel_pca import KernelPCA
    from scalekpca.estimators.loading import load
    from scalekpca.runtime.compute import Compute
    from scalekpca.storage.kernel_store import open_kernel

__version__ = "0.5.0"
__all__ = [
    "Compute",
    "KernelFisher",
    "KernelKMeans",
    "KernelMonitor",
    "KernelPCA",
    "check_kernel",
    "load",
    "open_kernel",
    "tune",
]

# Imported on first use: scikit-learn alone takes a second, and jobs never need it.
_HOMES = {
    "Compute": "runtime.compute",
    "KernelFisher": "estimators.kernel_fisher",
    "KernelKMeans": "estimators.kernel_kmeans",
    "KernelMonitor": "estimators.kernel_monitor",
    "KernelPCA": "estimators.kernel_pca",
    "check_kernel": "estimators.choosing",
    "tune": "estimators.choosing",
    "load": "estimators.loading",
    "open_kernel": "storage.kernel_store",
}


def __getattr__(name: str) -> Any:
    if name in ("errors", "kernels", "linear", "plot"):
        return import_module(f"scalekpca.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'scalekpca' has no attribute {name!r}")
    return getattr(import_module(f"scalekpca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
