"""A vectorised 2**t - offset for t <= 0, and the tanh that follows from it.

The exponential is the one step of a tile with no BLAS form. Without AVX-512, NumPy's costs about
as much as the tile's matmuls; this one is four times faster, and keeps every digit of 2**t - 1.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scalekpca.kernels.compiling import Compiled
from scalekpca.tensors import is_tensor


def _compile(
    real: Any, integer: Any, degree: int, cutoff: int, as_tanh: bool
) -> Callable[..., None]:
    info = np.finfo(real)
    # Adding `magic` rounds to a whole number and leaves its biased exponent in the low bits.
    magic, mantissa = real(1.5 * 2.0**info.nmant + info.maxexp - 1), integer(info.nmant)
    taylor = tuple(real(math.log(2) ** n / math.factorial(n)) for n in range(degree, 0, -1))
    zero, two, lowest = real(0), real(2), real(-cutoff)

    def exp2(values: np.ndarray, offset: float, scale: float) -> None:
        for i in range(values.size):
            t = min(max(scale * (abs(values[i]) if as_tanh else values[i]), lowest), zero)
            rounded = real(t + magic)
            fraction = t - (rounded - magic)
            series = zero
            for coefficient in taylor:
                series = series * fraction + coefficient
            power = integer(rounded.view(integer) << mantissa).view(real)
            # Tiny values become zero: denormal products would slow the matmuls that follow.
            power = power if t > lowest else zero
            result = power * (series * fraction) + (power - offset)
            values[i] = math.copysign(result / (two + result), values[i]) if as_tanh else result

    return Compiled(exp2, as_tanh)


_EXP2, _TANH = (
    {
        4: _compile(np.float32, np.int32, degree=7, cutoff=60, as_tanh=as_tanh),
        8: _compile(np.float64, np.int64, degree=13, cutoff=400, as_tanh=as_tanh),
    }
    for as_tanh in (False, True)
)


def exp2_minus(tile: Any, offset: float, sign: int = 1) -> None:
    """Replace each t in a contiguous tile by 2**min(sign t, 0) - offset, which is 0 or 1."""
    if not is_tensor(tile):
        real = tile.dtype.type
        _EXP2[tile.itemsize](tile.reshape(-1), real(offset), real(sign))
    elif offset:
        tile.mul_(sign * math.log(2)).clamp_(max=0).expm1_()
    else:
        (tile if sign == 1 else tile.neg_()).clamp_(max=0).exp2_()


def tanh(tile: Any) -> None:
    """In place, on a contiguous tile."""
    if is_tensor(tile):
        tile.tanh_()
        return
    real = tile.dtype.type
    _TANH[tile.itemsize](tile.reshape(-1), real(1), real(-2 / math.log(2)))
