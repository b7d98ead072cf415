"""Regularised kernel discriminant analysis, as ridge regression on the classes' indicators."""
