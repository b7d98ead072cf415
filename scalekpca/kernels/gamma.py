"""Kernels with a width, gamma, which may be a rule that the training rows turn into a number."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from scalekpca.errors import SettingError
from scalekpca.kernels.base import Data, Kernel

SLIGHT_EXPONENT = 0.01  # below which a kernel's curve hardly shows


@dataclass(frozen=True)
class WithGamma(Kernel):
    gamma: Any = None  # a number once resolved
    takes_tensors = takes_gamma = True

    def __post_init__(self) -> None:
        if self.gamma not in (None, "median", "scale"):
            require_number(self, "gamma", least=0, also=", 'median' or 'scale'")

    def resolved(self, data: Data) -> Self:
        n_features = data.sample.shape[1]
        if self.gamma is None:
            return self.changed(gamma=1 / n_features)
        if isinstance(self.gamma, str):
            return self.changed(gamma=1 / (n_features * data.variance) if data.variance else 1.0)
        return self


def require_number(kernel: Kernel, name: str, least: float = -math.inf, also: str = "") -> None:
    value = getattr(kernel, name)
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < least:
        kind = "a number" if least == -math.inf else f"a number, at least {least}"
        raise SettingError((name,), f"must be {kind}{also}, not {value!r:.40}.")
    if isinstance(value, np.generic):
        object.__setattr__(kernel, name, value.item())
