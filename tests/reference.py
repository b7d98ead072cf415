"""Kernel PCA the naive way, in dense float64. It shares no code with the product."""

import numpy as np


def kernel_matrix(A, B, kernel="rbf", gamma=None, degree=3, coef0=1):
    A, B = np.asarray(A, float), np.asarray(B, float)
    gamma = 1 / A.shape[1] if gamma is None else gamma
    if kernel == "rbf":
        return np.exp(-gamma * np.array([((B - a) ** 2).sum(axis=1) for a in A]))
    if kernel in ("exponential", "laplacian"):
        order = 2 if kernel == "exponential" else 1
        return np.exp(-gamma * np.array([np.linalg.norm(B - a, order, axis=1) for a in A]))
    if callable(kernel):
        return kernel(A, B)
    dots = A @ B.T.copy()
    if kernel == "cosine":
        norms = np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1))
        return dots / np.where(norms > 0, norms, 1)
    if kernel == "poly":
        return (gamma * dots + coef0) ** degree
    if kernel == "sigmoid":
        return np.tanh(gamma * dots + coef0)
    if kernel == "logistic":
        return 1 / (1 + np.exp(-(gamma * dots + coef0)))
    assert kernel == "linear"
    return dots


class Reference:
    def __init__(self, X, **kernel):
        self.X, self.kernel = X, kernel
        self.K = kernel_matrix(X, X, **kernel)
        self.means = self.K.mean(axis=0)
        self.centered = self.K - self.means - self.means[:, None] + self.means.mean()
        values, vectors = np.linalg.eigh(self.centered)
        self.values, vectors = values[::-1], vectors[:, ::-1]
        self.vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(X))])

    def scores(self, rows, k):
        K = kernel_matrix(rows, self.X, **self.kernel)
        centered = K - self.means - K.mean(axis=1, keepdims=True) + self.means.mean()
        return centered @ self.vectors[:, :k] / np.sqrt(self.values[:k])

    def spe(self, rows, k):
        K = kernel_matrix(rows, self.X, **self.kernel)
        own = kernel_matrix(rows, rows, **self.kernel).diagonal()
        return (
            own - 2 * K.mean(axis=1) + self.means.mean() - (self.scores(rows, k) ** 2).sum(axis=1)
        )

    def assert_solved_by(self, model, tol):
        """The `tol` contract: the k largest eigenvalues, each with a small true residual."""
        values, vectors = model.eigenvalues_, np.asarray(model.eigenvectors_)
        residuals = np.linalg.norm(self.centered @ vectors - vectors * values, axis=0)
        assert (residuals <= tol * values).all(), residuals / values
        np.testing.assert_allclose(values, self.values[: len(values)], rtol=tol)
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-9)


def blobs(n, d=4, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d)) * np.linspace(2, 0.5, d)
