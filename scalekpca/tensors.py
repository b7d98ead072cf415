"""What lets one formula run on NumPy arrays and on PyTorch tensors, without importing torch.

The two libraries spell most operations alike. These functions cover those that they do not.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def is_tensor(array: Any) -> bool:
    return type(array).__module__ == "torch"


def library(array: Any) -> Any:
    """The module whose functions take this array."""
    return sys.modules["torch"] if is_tensor(array) else np


def empty(shape: Any, dtype: DTypeLike, like: Any) -> Any:
    """A new array on the device that holds `like`."""
    if not is_tensor(like):
        return np.empty(shape, dtype)
    return like.new_empty(shape, dtype=_torch_type(dtype))


def cast(array: Any, dtype: DTypeLike) -> Any:
    """The array in this type, with contiguous rows. It is copied only if it must be."""
    if not is_tensor(array):
        return np.ascontiguousarray(array, dtype)
    return array.to(_torch_type(dtype)).contiguous()


def moved(array: np.ndarray, to: Any) -> Any:
    """A NumPy array, on the device that holds `to`."""
    if not is_tensor(to):
        return array
    array = array if min(array.strides, default=0) >= 0 else array.copy()
    return library(to).tensor(array, device=to.device)


def fetched(array: Any) -> np.ndarray:
    """As a NumPy array. From a card it comes through pinned memory, which is far faster."""
    if not is_tensor(array):
        return array
    copy = array.to("cpu", non_blocking=True)
    if array.is_cuda:
        library(array).cuda.synchronize(array.device)
    return copy.numpy()


def flatnonzero(mask: Any) -> Any:
    return mask.reshape(-1).nonzero()[:, 0] if is_tensor(mask) else np.flatnonzero(mask)


def triangular_factor(tall: Any) -> Any:
    """The R of a QR decomposition."""
    factors = library(tall).linalg.qr(tall, mode="r")
    return factors.R if is_tensor(tall) else factors


def _torch_type(dtype: DTypeLike) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)
