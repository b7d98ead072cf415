"""Kernel formulas. Each turns two blocks of rows into one tile."""

from scalekpca.kernels.base import Kernel
from scalekpca.kernels.custom import Pairwise
from scalekpca.kernels.distance import RBF
from scalekpca.kernels.dot import Cosine, Linear, Polynomial, Sigmoid

__all__ = ["RBF", "Cosine", "Kernel", "Linear", "Pairwise", "Polynomial", "Sigmoid"]
