"""The programs that `fused` launches. Importing this needs Triton."""

# Triton reads the annotations, and allows only its own.
# mypy: disable-error-code="no-untyped-def"

import math

import triton
import triton.language as tl
from triton.language.extra import libdevice

_LN2 = tl.constexpr(math.log(2))


@triton.jit
def exp2_product(
    left,
    right,
    vectors,  # transposed
    out,
    height,
    length,
    SCALE: tl.constexpr,
    LESS_ONE: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SUMMED: tl.constexpr,
):
    """One program owns some rows of `out`, so its sums come in the same order on every run.

    Tensor cores take only short numbers. So each matrix comes as a high and a low part, and
    a b = a_low b_high + a_high b_low + a_high b_high, to the digits of float32.
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    terms, places = tl.arange(0, DEPTH), tl.arange(0, WIDTH)
    own = left + rows[:, None] * DEPTH + terms[None, :]
    own_high, own_low = tl.load(own), tl.load(own + height * DEPTH)
    total = tl.zeros((ROWS, WIDTH), tl.float64)
    for first in range(0, length, SUMMED):
        part = tl.zeros((ROWS, WIDTH), tl.float32)
        for step in range(0, SUMMED, COLUMNS):
            columns = first + step + tl.arange(0, COLUMNS)
            other = right + columns[None, :] * DEPTH + terms[:, None]
            exponents = _dot(own_high, own_low, tl.load(other), tl.load(other + length * DEPTH))
            exponents = tl.minimum(exponents, 0.0)
            block = vectors + places[None, :] * length + columns[:, None]
            if LESS_ONE:
                tile = libdevice.expm1(exponents * _LN2)
                part += tl.dot(tile, tl.load(block), input_precision="tf32x3")
            else:
                tile = tl.exp2(exponents) * SCALE
                high = tile.to(tl.float16)
                low = (tile - high.to(tl.float32)).to(tl.float16)
                part += _dot(high, low, tl.load(block), tl.load(block + WIDTH * length))
        total += part.to(tl.float64)
    tl.store(out + rows[:, None] * WIDTH + places[None, :], total)


@triton.jit
def _dot(a_high, a_low, b_high, b_low):
    return tl.dot(a_high, b_high, tl.dot(a_high, b_low, tl.dot(a_low, b_high)))


@triton.jit(do_not_specialize=["height", "width", "n_features"])
def l1_distances(left, right, out, height, width, n_features, SIDE: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    sums = tl.zeros((SIDE, SIDE), out.dtype.element_ty)
    for feature in range(n_features):
        x = tl.load(left + rows * n_features + feature, mask=rows < height)
        y = tl.load(right + feature * width + columns, mask=columns < width)
        sums += tl.abs(x[:, None] - y[None, :])
    inside = (rows < height)[:, None] & (columns < width)[None, :]
    tl.store(out + rows[:, None] * width + columns[None, :], sums, mask=inside)
