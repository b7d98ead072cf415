"""Eigensolvers. They see a symmetric operator and nothing of kernels."""
