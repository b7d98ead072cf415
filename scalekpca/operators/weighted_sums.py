"""A projection's kernel values used as weights on its own basis."""

import numpy as np

from scalekpca.kernels.factors import factor
from scalekpca.operators.projection import Projection
from scalekpca.operators.tiles import multiply


def weighted_sums(
    projection: Projection, points: np.ndarray, mixtures: np.ndarray, lift: float
) -> np.ndarray:
    """For each point z, the sums of c(b) k(z, b) b and then of c(b) k(z, b) over the basis.

    Its coefficients c are `weights @ mixture`, and k is a tile's value plus `lift`.
    """
    basis = projection.basis
    sums = np.empty((len(points), points.shape[1] + 1))
    for source, rows, chosen in projection.by_precision(points):
        mixed = mixtures[chosen].astype(source.dtype)
        part = np.zeros((len(rows), sums.shape[1]))
        for span in projection.panels:
            panel = basis.part(span)
            panel = panel.holding(panel.read())
            weights = projection.weights[span].astype(source.dtype)
            targets = factor(panel.scaling(panel.read()), 1, [1.0], source.dtype)
            for i, j, tile in source.tiles(rows, panel):
                if lift:
                    tile += lift
                tile *= mixed[i] @ weights[j].T
                multiply([(i, j, tile)], targets, part)
        sums[chosen] = part
    return sums
