"""Kc[i, j] = K[i, j] - r[i] - r[j] + g, with r the row means of K and g their mean."""

import numpy as np

from scalekpca.tensors import is_tensor
from scalekpca.tiling import spans


def column_sums(tall: np.ndarray) -> np.ndarray:
    """As a product, which NumPy does many times faster than `sum`."""
    return tall.sum(axis=0) if is_tensor(tall) else np.ones(len(tall), tall.dtype) @ tall


def remove_means(tall: np.ndarray) -> np.ndarray:
    tall -= column_sums(tall) / len(tall)
    return tall


def center_block(
    block: np.ndarray, row_means: np.ndarray, column_means: np.ndarray, grand_mean: float
) -> np.ndarray:
    """Centre a block of K in place."""
    row_means, column_means = row_means - grand_mean / 2, column_means - grand_mean / 2
    for span in spans(len(block), max(len(block) // 64, 2**15 // block.shape[1], 1)):  # in cache
        block[span] -= row_means[span, None] + column_means  # one term keeps Kc exactly symmetric
    return block


def center_product(product: np.ndarray, vectors: np.ndarray, row_means: np.ndarray) -> np.ndarray:
    """Turn K @ vectors into Kc @ vectors in place."""
    product -= row_means[:, None] * column_sums(vectors)
    # What is left to subtract, r'v - g 1'v, is the mean. Taken so, rounding cannot uncentre it.
    return remove_means(product)


def center_sample(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The centred kernel of sampled rows, scaled so that its spectrum estimates that of all rows.

    Sampled row i stands for `weights[i]` rows.
    """
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    row_means = matrix @ shares
    centered = center_block(matrix.copy(), row_means, shares @ matrix, shares @ row_means)
    centered *= roots
    centered *= roots[:, None]
    return centered
