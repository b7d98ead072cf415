"""Each kernel, beside scikit-learn's fastest route to the same ten components."""

import warnings
from contextlib import suppress

import datasets
import numpy as np
from exact import fastest
from harness import Line, error, measure, variances
from scipy.special import expit
from sklearn import decomposition
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

from scalekpca import KernelPCA
from scalekpca.kernels import RBF, Linear

warnings.filterwarnings("ignore", "The kernel is indefinite")


def exp(distances, gamma):
    distances *= -gamma
    return np.exp(distances, out=distances)


def logistic(X, gamma):
    products = (gamma * X) @ X.T
    products += 1
    return expit(products, out=products)


def rbf_plus_linear(X, gamma):
    matrix = pairwise.rbf_kernel(X, gamma=gamma)
    matrix += (0.01 * X) @ X.T
    return matrix


# Where scikit-learn's KernelPCA lacks the kernel, it is given the matrix.
MATRICES = {
    "exponential": lambda X, gamma: exp(pairwise.euclidean_distances(X), gamma),
    "laplacian": lambda X, gamma: exp(
        pairwise.pairwise_distances(X, metric="manhattan", n_jobs=-1), gamma
    ),
    "logistic": logistic,
    "rbf + linear": rbf_plus_linear,
}


def theirs(X, kernel, gamma, solver):
    if solver == "PCA":
        return decomposition.PCA(10).fit_transform(normalize(X) if kernel == "cosine" else X)
    if kernel in MATRICES:
        X, kernel = MATRICES[kernel](X, gamma).astype(np.float32, copy=False), "precomputed"
    copy = gamma is None  # the user's own matrix must last
    options = {"eigen_solver": solver, "tol": 1e-4, "random_state": 0, "copy_X": copy}
    return decomposition.KernelPCA(10, kernel=kernel, gamma=gamma, **options).fit_transform(X)


def compare(name, X, kernel, gamma):
    X, settings = X.astype(np.float32, copy=False), {"kernel": kernel, "gamma": gamma}
    if kernel == "rbf + linear":
        settings = {"kernel": RBF(gamma) + 0.01 * Linear()}
    true = datasets.eigenvalues(f"{name}, {kernel}", X.astype(float), 10, **settings)

    def run(function, *arguments):
        return measure(function, *arguments).judged(lambda scores: error(variances(scores), true))

    ours, runs = run(KernelPCA(10, **settings).fit_transform, X), {}
    for solver in ["PCA"] if kernel in ("linear", "cosine") else ["arpack", "randomized"]:
        with suppress(ValueError):  # randomized picks negative eigenvalues too, and then refuses
            runs[solver] = run(theirs, X, kernel, gamma, solver)
    return Line(f"{kernel}, {X.shape[0]:,} {name}", *fastest(runs, 1e-4), ours)


def kernels():
    X = datasets.load("flights", 20_000)
    for kernel in ("linear", "cosine", "poly", "sigmoid", *MATRICES):
        yield compare("flights", X, kernel, 1 / 5 if kernel == "exponential" else 1 / 13)
    yield compare("flights", pairwise.rbf_kernel(X.astype(np.float32)), "precomputed", None)
    for kernel in ("linear", "cosine"):
        yield compare("images", datasets.load("fashion"), kernel, 1)


def sparse():
    X = datasets.documents(20_000)
    for kernel, gamma in (("linear", 1), ("cosine", 1), ("rbf", 0.5)):
        yield compare("documents", X, kernel, gamma)
    yield compare("documents", X[:5000], "laplacian", 0.07)  # the peer takes minutes for all
