"""Kc[i, j] = K[i, j] - r[i] - r[j] + g, with r the row means of K and g their mean."""

import numpy as np


def center_block(
    block: np.ndarray, row_means: np.ndarray, column_means: np.ndarray, grand_mean: float
) -> np.ndarray:
    """Centre a block of K in place."""
    block -= np.add.outer(row_means, column_means)  # one symmetric term keeps Kc exactly symmetric
    block += grand_mean
    return block


def center_product(product: np.ndarray, vectors: np.ndarray, row_means: np.ndarray) -> np.ndarray:
    """Turn K @ vectors into Kc @ vectors in place."""
    product -= np.outer(row_means, vectors.sum(axis=0))
    # What is left to subtract, r'v - g 1'v, is the mean. Taken so, rounding cannot uncentre it.
    product -= product.mean(axis=0)
    return product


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
