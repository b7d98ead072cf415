"""Coordinates in the part of feature space that a set of landmarks spans.

Measured from an origin o, the kernel is G(x, y) = k(x, y) - k(x, o) - k(o, y) + k(o, o). With the
pivoted Cholesky factor R'R = G(L, L) of the landmarks L, a point's features are f(x) = G(x, L) R⁻¹.
Its squared distance from their span is G(x, x) - |f(x)|².
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from scalekpca.kernels import Kernel
from scalekpca.points import squared_norms, stack
from scalekpca.runtime.executor import blas_threads

_DEPENDENT = 1e-11  # a landmark that adds less than this fraction of its own size is left out
_ROUNDING = 1e-13  # of the terms that cancel in a squared distance


@dataclass(frozen=True)
class FeatureMap:
    """K(points, basis) @ whitening - offset: orthonormal coordinates, measured from basis[0].

    Taking a typical point as the origin of feature space changes nothing after centring, and
    cancels any constant in the kernel's tiles.
    """

    kernel: Kernel
    basis: np.ndarray  # the origin, then the landmarks
    whitening: np.ndarray
    offset: np.ndarray

    @classmethod
    def at(cls, kernel: Kernel, origin: np.ndarray) -> "FeatureMap":
        return cls(kernel, origin, np.empty((1, 0)), np.empty(0))

    @property
    def rank(self) -> int:
        return self.whitening.shape[1]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.kernel.tile(points, self.basis) @ self.whitening - self.offset

    def gram(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernel of two sets of points, measured from the origin."""
        origin = self.basis[:1]
        tile = self.kernel.tile(a, stack([origin, b]))
        from_origin = self.kernel.tile(origin, b) - self.kernel.diagonal(origin)
        return tile[:, 1:] - tile[:, :1] - from_origin

    def lengths(self, points: np.ndarray, to_origin: np.ndarray | None = None) -> np.ndarray:
        """Each point's squared distance from the origin, and the size of the terms in that."""
        if to_origin is None:
            to_origin = self.kernel.tile(points, self.basis[:1])[:, 0]
        own, origin = self.kernel.diagonal(points), self.kernel.diagonal(self.basis[:1])[0]
        return np.stack([own - 2 * to_origin + origin, abs(own) + 2 * abs(to_origin) + abs(origin)])

    def unexplained(self, points: np.ndarray) -> np.ndarray:
        """Each point's squared distance from the landmarks' span."""
        tile = self.kernel.tile(points, self.basis)
        features = tile @ self.whitening
        features -= self.offset
        return remainder(self.lengths(points, tile[:, 0]), squared_norms(features))

    def extended(self, candidates: np.ndarray, least: float = _DEPENDENT) -> "FeatureMap":
        """The map with those candidates added that the others do not already span."""
        known = self(candidates)
        sizes = np.sqrt(self.lengths(candidates)[1])
        sizes[sizes == 0] = 1
        residual = (self.gram(candidates, candidates) - known @ known.T) / np.outer(sizes, sizes)
        if not residual.diagonal().max(initial=0) > least:
            return self
        with blas_threads(1):  # SciPy's idle BLAS threads would spin against NumPy's
            factor, pivots, rank, _ = dpstrf(residual, tol=least)
            chosen = pivots[:rank] - 1
            inverse = np.triu(dtrtri(factor[:rank, :rank])[0]) / sizes[chosen, None]

        # A new axis is its landmark, less the origin and its part along the old axes.
        old = -self.whitening @ (known[chosen].T @ inverse)
        old[0] -= inverse.sum(axis=0)
        whitening = np.block([[self.whitening, old], [np.zeros((rank, self.rank)), inverse]])
        basis = stack([self.basis, candidates[chosen]])
        offset = self.kernel.tile(basis[:1], basis)[0] @ whitening
        return FeatureMap(self.kernel, basis, whitening, offset)


def remainder(lengths: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """Squared lengths less their explained part, and zero where only rounding is left."""
    left = lengths[0] - explained
    return np.where(left > _ROUNDING * lengths[1], left, 0)
