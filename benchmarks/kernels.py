"""Each kernel at 20,000 rows, against scikit-learn's fastest route to the same components.

python benchmarks/kernels.py [flights] [text]
"""

import warnings
from contextlib import suppress

import datasets
import numpy as np
import scipy.sparse
from harness import best_of, error, header, main, row
from scipy.special import expit
from sklearn import decomposition
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

from scalekpca import KernelPCA
from scalekpca.kernels import RBF, Linear

warnings.filterwarnings("ignore", "The kernel is indefinite")
N, K = 20_000, 10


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
    if kernel in MATRICES:
        X, kernel = MATRICES[kernel](X, gamma).astype(np.float32, copy=False), "precomputed"
    copy = gamma is None  # the user's own matrix must last
    options = {"eigen_solver": solver, "tol": 1e-4, "random_state": 0, "copy_X": copy}
    model = decomposition.KernelPCA(K, kernel=kernel, gamma=gamma, **options)
    model.fit_transform(X)
    return model.eigenvalues_


def ours(X, kernel, gamma, **more):
    settings = {"kernel": kernel, "gamma": gamma}
    if kernel == "rbf + linear":
        settings = {"kernel": RBF(gamma) + 0.01 * Linear()}
    model = KernelPCA(K, **settings, **more)
    model.fit_transform(X)
    return model


def compare(name, X, kernel, gamma):
    seconds, model = best_of(2, ours, X, kernel, gamma)
    single, runs = X.astype(np.float32, copy=False), {}
    slow = kernel == "laplacian" and name == "text"  # minutes, nearly all of them for the matrix
    for solver in ("arpack", "randomized")[: 2 - slow]:
        with suppress(ValueError):  # randomized picks negative eigenvalues too, and then refuses
            runs[solver] = best_of(1, theirs, single, kernel, gamma, solver)
    right = {s: run for s, run in runs.items() if error(run[1], model.eigenvalues_) < 1e-3}
    peers = [min(right.items(), key=lambda item: item[1][0])]
    if kernel in ("linear", "cosine"):
        pca, prepared = decomposition.PCA(K), normalize if kernel == "cosine" else lambda X: X
        took = best_of(2, lambda: pca.fit_transform(prepared(single)))[0]
        peers.append(("PCA", (took, pca.explained_variance_ * (N - 1))))
    for solver, (took, values) in peers:
        cells = f"{took:.3g} s ({solver})", f"{seconds:.3g} s", f"{took / seconds:.3g}x"
        row(name, kernel, *cells, model.n_passes_, f"{error(values, model.eigenvalues_):.0e}")


def table():
    header(
        "Input", "Kernel", "scikit-learn", "scalekpca", "Ratio", "Sweeps", "Eigenvalues differ by"
    )


def flights():
    table()
    X = datasets.load("flights", N)
    for kernel in ("linear", "cosine", "poly", "rbf", "sigmoid", *MATRICES):
        compare("flights", X, kernel, 1 / 5 if kernel == "exponential" else 1 / 13)
    compare("flights", pairwise.rbf_kernel(X.astype(np.float32)), "precomputed", None)


def documents(n_words=50_000, length=120, n_topics=30):
    """Unit tf-idf rows of Zipf-distributed words, half of them from one topic's own ranking."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, (N, length), p=chances / chances.sum())
    topics = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    weights = np.linspace(3, 1, n_topics)
    topic = rng.choice(n_topics, (N, 1), p=weights / weights.sum())
    words[:, ::2] = topics[topic, words[:, ::2]]
    places = np.repeat(np.arange(N), length).astype(np.int32), words.ravel().astype(np.int32)
    X = scipy.sparse.csr_array((np.ones(words.size), places), (N, n_words))
    X.data *= np.log(N / np.bincount(X.indices)[X.indices]) + 1
    return normalize(X)


def text():
    table()
    X = documents()
    for kernel, gamma in (("linear", 1), ("cosine", 1), ("rbf", 0.5), ("laplacian", 0.07)):
        compare("text", X, kernel, gamma)


if __name__ == "__main__":
    main(flights, text)
