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
_ROWS, _COLUMNS = 64, 64  # of the tile that a program holds
_SUMMED = 2048  # columns whose terms are added in float32, before float64 takes over
_PREFETCHED_UP_TO = 48  # numbers for each column, so that a desktop card's shared memory suffices
_L1_SIDE = 64
_HALF_SCALE = 2.0**14  # near the top of float16's range, so that small numbers keep their digits
_LEAST_SIZE = 1e-30  # of a vector, for which that scale still is a float32
_TF32_UNIT = 2**13  # of a float32's bits, the last one that TF32 keeps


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
    block, unit = _padded(vectors.T, width, length), 1.0
    if not offset:  # values from 0 to 1 suit float16, which is twice as fast
        largest = block.abs().amax(axis=1, keepdim=True)
        scale = _HALF_SCALE / largest.clamp(min=_LEAST_SIZE)
        block, unit = _split_half(block * scale), 1 / (_HALF_SCALE * scale.double().T)
    exp2_product[(height // _ROWS,)](
        _split_tf32(_padded(left, height, depth)),
        _split_tf32(_padded(right, length, depth)),
        block,
        out,
        height,
        length,
        SCALE=_HALF_SCALE,
        LESS_ONE=bool(offset),
        DEPTH=depth,
        WIDTH=width,
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        SUMMED=_SUMMED,
        num_stages=3 if depth + width <= _PREFETCHED_UP_TO else 1,
    )
    return (out * unit)[: len(left), : vectors.shape[1]]


def fused_l1_distances(rows: Any, columns: Any, out: Any) -> None:
    """Of `rows` and `columns.T`. All three are contiguous."""
    from scalekpca.kernels.triton_programs import l1_distances

    grid = tuple(-(-side // _L1_SIDE) for side in out.shape)
    l1_distances[grid](rows, columns, out, *out.shape, rows.shape[1], SIDE=_L1_SIDE)


def _split_tf32(matrix: Any) -> Any:
    """Two TF32 matrices, one above the other, whose sum has the digits of float32."""
    torch = library(matrix)
    high = ((matrix.view(torch.int32) + _TF32_UNIT // 2) & -_TF32_UNIT).view(torch.float32)
    return torch.vstack([high, matrix - high])


def _split_half(matrix: Any) -> Any:
    """The same in float16."""
    high = matrix.half()
    return library(matrix).vstack([high, (matrix - high).half()])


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
