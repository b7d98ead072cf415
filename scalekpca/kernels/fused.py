"""Steps that a CUDA card does many times faster as one Triton program than as PyTorch calls.

A tile of narrow rows costs little arithmetic, so its time goes to writing it to the card's memory
and reading it back for each step. A fused program keeps it in registers.
"""

import logging
from functools import cache
from typing import Any

from scalekpca.tensors import is_tensor, library
from scalekpca.tiling import round_up

log = logging.getLogger("scalekpca")

# With more, a program's operands no longer fit in registers. The exponent takes two more columns.
MOST_FEATURES, _MOST_VECTORS = 62, 64
_LEAST_SIDE = 16  # of a matrix that tensor cores multiply
_ROWS, _COLUMNS = 128, 64  # of the tile that a program holds
_SUMMED = 2048  # columns whose terms are added in float32, before float64 takes over
_L1_SIDE = 64


def can_fuse(array: Any) -> bool:
    return is_tensor(array) and array.is_cuda and _triton_runs(array.device)


def can_fuse_product(n_features: int, vectors: Any) -> bool:
    narrow = n_features <= MOST_FEATURES and vectors.shape[1] <= _MOST_VECTORS
    return narrow and vectors.itemsize == 4 and can_fuse(vectors)


def fused_exp2_product(left: Any, right: Any, vectors: Any, offset: float) -> Any:
    """(2 ** min(left @ right.T, 0) - offset) @ vectors, in float64 from float32 operands."""
    from scalekpca.kernels.triton_programs import exp2_product

    depth, width = (max(_LEAST_SIDE, 1 << (x.shape[1] - 1).bit_length()) for x in (left, vectors))
    height, length = round_up(len(left), _ROWS), round_up(len(right), _SUMMED)
    out = left.new_empty((height, width), dtype=library(left).float64)
    exp2_product[(height // _ROWS,)](
        _padded(left, height, depth),
        _padded(right, length, depth),
        _padded(vectors.T, width, length),
        out,
        length,
        LESS_ONE=bool(offset),
        DEPTH=depth,
        WIDTH=width,
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        SUMMED=_SUMMED,
        num_warps=8,
    )
    return out[: len(left), : vectors.shape[1]]


def fused_l1_distances(rows: Any, columns: Any, out: Any) -> None:
    """Of `rows` and `columns.T`. All three are contiguous."""
    from scalekpca.kernels.triton_programs import l1_distances

    grid = tuple(-(-side // _L1_SIDE) for side in out.shape)
    l1_distances[grid](rows, columns, out, *out.shape, rows.shape[1], SIDE=_L1_SIDE)


def _padded(matrix: Any, height: int, width: int) -> Any:
    """With zeros, which add nothing to a product."""
    padded = matrix.new_zeros((height, width))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded


@cache
def _triton_runs(card: Any) -> bool:
    """It comes with PyTorch only on Linux, and needs a C compiler and a card of 2020 or later."""
    import torch

    if torch.cuda.get_device_capability(card) < (8, 0):
        return False
    try:
        fused_l1_distances(*(torch.ones((1, 1), device=card) for _ in range(3)))
    except Exception as error:  # Triton has no one type for a missing tool
        log.info("Triton cannot run here, so %s works without fused products: %s", card, error)
        return False
    return True
