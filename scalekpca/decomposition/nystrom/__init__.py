"""Kernel PCA through landmarks, with its error known."""
