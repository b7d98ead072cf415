"""Eigenpairs of the whole kernel matrix, by sweeps."""
