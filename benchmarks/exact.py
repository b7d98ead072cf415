"""The exact method beside its peers.

python benchmarks/exact.py [peer] [transform] [stored] [whole] [sizes] [million]
"""

import tempfile

import dask.array as da
import datasets
import numpy as np
from harness import best_of, error, header, main, row, run_job
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn import decomposition

from scalekpca import Compute, KernelPCA


def ours(X, k, settings):
    model = KernelPCA(k, kernel="rbf", method="exact", **settings)
    model.fit_transform(X)
    return model


def scikit_learn(X, k, gamma, repeats):
    """The faster of its two iterative solvers on float32 input, or at our accuracy for few rows."""
    rows, times = X.astype(np.float32), {}
    settings = [("arpack", 1e-4), ("randomized", 0)]
    if len(X) <= 2000:
        rows, settings = X, [("arpack", 0), ("dense", 0)]
    for solver, tol in settings:
        model = decomposition.KernelPCA(k, kernel="rbf", gamma=gamma, eigen_solver=solver, tol=tol)
        times[solver] = best_of(repeats, model.fit_transform, rows)[0]
    return min((seconds, solver) for solver, seconds in times.items())


def compare(name, X, k, repeats):
    gamma = datasets.gamma(X)
    seconds, model = best_of(repeats, ours, X, k, {"gamma": gamma})
    peer_seconds, solver = scikit_learn(X, k, gamma, repeats)
    true = ours(X, k, {"gamma": gamma, "tol": 1e-9, "eigen_solver": "randomized"}).eigenvalues_
    times = f"{peer_seconds:.3g} s ({solver})", f"{seconds:.3g} s", f"{peer_seconds / seconds:.1f}x"
    row(name, k, *times, model.n_passes_, f"{error(model.eigenvalues_, true):.0e}")


COLUMNS = "Input", "k", "scikit-learn", "scalekpca", "Ratio", "Sweeps", "Eigenvalue error"


def peer():
    header(*COLUMNS)
    for name in ("flights", "fashion"):
        for k in (10, 50):
            compare(f"{name}, 20,000", datasets.load(name, 20_000), k, repeats=2)


def sizes():
    header(*COLUMNS)
    for n, d in [
        (200, 10),
        (1000, 10),
        (2000, 50),
        (5000, 3),
        (5000, 100),
        (5000, 3000),
        (10_000, 30),
    ]:
        X = np.random.default_rng(0).standard_t(5, size=(n, d)) / np.sqrt(np.arange(1, d + 1))
        compare(f"generated, {n:,} x {d}", X, 10, repeats=7 if n <= 2000 else 3)
    compare("generated, 5,000 x 30", X[:5000], 100, repeats=1)


def transform():
    header("Transform, after fitting 20,000", "scikit-learn", "scalekpca", "Ratio")
    for name in ("flights", "fashion"):
        X = datasets.load(name, 40_000)
        single, settings = X.astype(np.float32), {"gamma": datasets.gamma(X)}
        model = ours(X[:20_000], 10, settings)
        theirs = decomposition.KernelPCA(10, kernel="rbf", eigen_solver="arpack", **settings)
        theirs.fit(single[:20_000])
        for count, repeats in ((20_000, 1), (1, 20)):
            a = best_of(repeats, theirs.transform, single[-count:])[0]
            b = best_of(repeats, model.transform, single[-count:])[0]
            row(f"{name}, {count:,}", f"{a:.3g} s", f"{b:.3g} s", f"{a / b:.1f}x")


def plain_recipe(X, gamma):
    """The kernel as a Dask array, written to Zarr, and eigsh on the centred array."""
    with tempfile.TemporaryDirectory() as folder:
        rows = da.from_array(X, chunks=(4000, -1))
        norms = (rows**2).sum(axis=1)
        da.exp(-gamma * (norms[:, None] + norms - 2 * rows @ rows.T)).to_zarr(f"{folder}/k.zarr")
        K = da.from_zarr(f"{folder}/k.zarr")
        means = K.mean(axis=0).compute()
        centered = K - means - means[:, None] + means.mean()
        operator = LinearOperator(K.shape, lambda v: (centered @ v).compute(), dtype=float)
        return eigsh(operator, 10, which="LA", tol=1e-4)[0][::-1]


def stored():
    X = datasets.load("flights", 20_000)
    gamma = datasets.gamma(X)
    plain_seconds, true = best_of(1, plain_recipe, X, gamma)
    header("Through Zarr", "Time", "Ratio", "Sweeps", "Eigenvalue error")
    row("plain recipe", f"{plain_seconds:.0f} s", "", "", "")
    for solver in ("arpack", "block"):
        settings = {"gamma": gamma, "eigen_solver": solver}
        settings["compute"] = Compute(kernel_storage="zarr")
        seconds, model = best_of(2, ours, X, 10, settings)
        ratio, wrong = f"{plain_seconds / seconds:.0f}x", f"{error(model.eigenvalues_, true):.0e}"
        row(f"scalekpca, {solver}", f"{seconds:.1f} s", ratio, model.n_passes_, wrong)


def whole():
    header("Job", "Storage", "Limit", "Process peak", "Time", "Sweeps")
    for name, storage, limit in [("flights", "auto", "1GB"), ("fashion", "zarr", "2GB")]:
        seconds, summary = run_job(
            datasets.path(f"{name}.npy"),
            *("model.method=exact", "model.gamma=scale", "model.standardize=false"),
            *(f"compute.kernel_storage={storage}", f"compute.memory_limit={limit}"),
        )
        job = f"{name}, {summary['n_samples']:,} x {summary['n_features']}"
        peak = f"{summary['peak_memory_bytes'] / 1e6:.0f} MB"
        row(job, summary["kernel_storage"], limit, peak, f"{seconds:.0f} s", summary["n_passes"])


def million():
    header("Job", "Limit", "Process peak", "Time", "Sweeps")
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", datasets.million_flights())
        seconds, summary = run_job(
            f"{folder}/X.npy", "model.method=exact", "model.gamma=scale", "compute.memory_limit=2GB"
        )
    peak = f"{summary['peak_memory_bytes'] / 1e6:,.0f} MB"
    row("flights, 1,000,000 x 13", "2GB", peak, f"{seconds:,.0f} s", summary["n_passes"])


if __name__ == "__main__":
    main(peer, transform, sizes, stored, whole, million)
