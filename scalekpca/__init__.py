"""Kernel PCA for data whose kernel matrix does not fit in memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scalekpca.estimators.kernel_pca import KernelPCA, load
    from scalekpca.runtime.compute import Compute
    from scalekpca.storage.kernel_store import open_kernel

__version__ = "0.1.0"
__all__ = ["Compute", "KernelPCA", "load", "open_kernel"]

# Imported on first use: scikit-learn alone takes a second, and jobs never need it.
_HOMES = {
    "Compute": "runtime.compute",
    "KernelPCA": "estimators.kernel_pca",
    "load": "estimators.kernel_pca",
    "open_kernel": "storage.kernel_store",
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "errors"):
        return import_module(f"scalekpca.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'scalekpca' has no attribute {name!r}")
    return getattr(import_module(f"scalekpca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
