"""Kernel formulas. Each turns two blocks of rows into one tile. See docs/kernels.md."""

from scalekpca.kernels.base import Kernel, Product, Sum
from scalekpca.kernels.constructed import Constructed
from scalekpca.kernels.custom import BlockKernel, Pairwise, Precomputed
from scalekpca.kernels.distance import RBF, Exponential, Laplacian
from scalekpca.kernels.dot import Cosine, Linear, Logistic, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "BlockKernel",
    "Constructed",
    "Cosine",
    "Exponential",
    "Kernel",
    "Laplacian",
    "Linear",
    "Logistic",
    "Pairwise",
    "Polynomial",
    "Precomputed",
    "Product",
    "Sigmoid",
    "Sum",
]
