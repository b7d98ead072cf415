"""The programs that `fused` launches. Importing this needs Triton."""

# Triton reads the annotations, and allows only its own.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def exp2_product(
    left,
    right,
    vectors,  # transposed
    out,
    length,
    LESS_ONE: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SUMMED: tl.constexpr,
):
    """One program owns some rows of `out`, so its sums come in the same order on every run.

    Three TF32 products of split numbers keep the digits of float32 on the tensor cores.
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    terms, places = tl.arange(0, DEPTH), tl.arange(0, WIDTH)
    own = tl.load(left + rows[:, None] * DEPTH + terms[None, :])
    total = tl.zeros((ROWS, WIDTH), tl.float64)
    for first in range(0, length, SUMMED):
        part = tl.zeros((ROWS, WIDTH), tl.float32)
        for step in range(0, SUMMED, COLUMNS):
            columns = first + step + tl.arange(0, COLUMNS)
            others = tl.load(right + columns[None, :] * DEPTH + terms[:, None])
            exponents = tl.minimum(tl.dot(own, others, input_precision="tf32x3"), 0.0)
            tile = (
                libdevice.expm1(exponents * 0.6931471805599453) if LESS_ONE else tl.exp2(exponents)
            )
            block = tl.load(vectors + places[None, :] * length + columns[:, None])
            part += tl.dot(tile, block, input_precision="tf32x3")
        total += part.to(tl.float64)
    tl.store(out + rows[:, None] * WIDTH + places[None, :], total)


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
