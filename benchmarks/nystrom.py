"""Nyström's speed and honesty: python benchmarks/nystrom.py [peer] [honesty] [scale]"""

import tempfile
from pathlib import Path

import dask.array as da
import datasets
import numpy as np
from harness import best_of, error, header, main, row, run_job
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem

from scalekpca import KernelPCA


def true_values(name, X, k, **kernel):
    """Exact eigenvalues, which take minutes and so are kept."""
    path = datasets.FOLDER / f"{name}-{len(X)}-{k}.eigenvalues.npy"
    if not path.exists():
        np.save(path, KernelPCA(k, method="exact", **kernel).fit(X).eigenvalues_)
    return np.load(path)


def scikit_learn(X, gamma, landmarks, seed):
    features = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed).fit_transform(X)
    pca = PCA(10, svd_solver="covariance_eigh")
    pca.fit_transform(features)
    return pca.explained_variance_ * (len(X) - 1)


def ours(X, gamma, landmarks, seed):
    model = KernelPCA(10, kernel="rbf", gamma=gamma, method="nystrom", random_state=seed)
    model.set_params(n_landmarks=landmarks).fit_transform(X)
    return model.eigenvalues_


def peer():
    """Medians over three seeds. Ours gets the fewest landmarks that match the peer's error."""
    header("Input", "Tool", "Landmarks", "Eigenvalue error", "Time", "Ratio")
    for name, their_landmarks in [("flights", 1000), ("fashion", 2000)]:
        X = datasets.load(name)
        gamma = datasets.gamma(X)
        true = true_values(name, X, 10, kernel="rbf", gamma=gamma)

        def measure(tool, X, landmarks, gamma=gamma, true=true):
            runs = [best_of(1, tool, X, gamma, landmarks, seed) for seed in range(3)]
            return np.median([(seconds, error(values, true)) for seconds, values in runs], axis=0)

        theirs, target = measure(scikit_learn, X.astype(np.float32), their_landmarks)
        row(name, "Nystroem + PCA", their_landmarks, f"{target:.1e}", f"{theirs:.1f} s", "")
        for landmarks in ["auto", *range(400, 2001, 100)]:
            seconds, wrong = measure(ours, X, landmarks)
            if landmarks == "auto" or wrong <= target:
                times = f"{seconds:.2f} s", f"{theirs / seconds:.1f}x"
                row(name, "scalekpca", landmarks, f"{wrong:.1e}", *times)
                if landmarks != "auto":
                    break


def honesty_inputs():
    rng, n = np.random.default_rng(0), 40_000
    clusters = (
        rng.normal(size=(n, 8)) + 6 * rng.normal(size=(300, 8))[np.sort(rng.zipf(1.6, n) % 300)]
    )
    rbf = {"kernel": "rbf", "gamma": "scale"}
    yield "flights", datasets.load("flights"), 10, rbf
    yield "flights", datasets.load("flights", n), 50, rbf
    yield "fashion", datasets.load("fashion"), 10, rbf
    yield "flights, poly", datasets.load("flights", n), 10, {"kernel": "poly"}
    yield "normal", rng.normal(size=(n, 16)), 10, rbf
    yield "Student t2", rng.standard_t(2, (n, 10)), 10, rbf | {"gamma": 0.05}
    yield "Cauchy", rng.standard_cauchy((n, 4)), 10, rbf | {"gamma": 0.1}
    yield "log-normal, poly", rng.lognormal(size=(n, 12)), 10, {"kernel": "poly"}
    yield "sorted Zipf clusters", clusters, 20, rbf | {"gamma": 0.02}


def honesty():
    """Ten seeds each at the default approx_tol of 0.01."""
    header("Input", "k", "Landmarks", "Largest true error", "Estimate / true, where true > 1e-4")
    for name, X, k, kernel in honesty_inputs():
        true = true_values(name, X, k, **kernel)
        fits = [KernelPCA(k, method="nystrom", random_state=s, **kernel).fit(X) for s in range(10)]
        wrong = np.array([np.abs(fit.eigenvalues_ / true - 1) for fit in fits])
        ratios = (np.array([fit.eigenvalue_error_ for fit in fits]) / wrong)[wrong > 1e-4]
        spread = "none above"
        if ratios.size:
            spread = "{:.2f} to {:.1f}, median {:.1f}".format(*np.quantile(ratios, [0, 1, 0.5]))
        counts = "{} to {}".format(*np.sort([fit.n_landmarks_ for fit in fits])[[0, -1]])
        row(f"{name}, {len(X):,} x {X.shape[1]}", k, counts, f"{wrong.max():.1e}", spread)


def scale():
    """Zarr to Zarr as a job, with 400 landmarks. Needs 21 GB of disk."""
    header("Rows x 16", "Time", "Rows a second", "Process peak", "Estimated error")
    for n in (10**6, 10**7, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            X = da.random.default_rng(0).normal(size=(n, 16), chunks=(100_000, 16))
            (X * 0.8 ** np.arange(16)).to_zarr(path := Path(folder, "x.zarr"))
            seconds, summary = run_job(path, "model.n_landmarks=400", "model.standardize=false")
        peak, wrong = summary["peak_memory_bytes"] / 1e6, max(summary["eigenvalue_error"])
        row(f"{n:,}", f"{seconds:.1f} s", f"{n / seconds:,.0f}", f"{peak:.0f} MB", f"{wrong:.1e}")


if __name__ == "__main__":
    main(peer, honesty, scale)
