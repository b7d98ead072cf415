"""Work that no peer can do in memory. Jobs are whole processes, from start to exit.

python benchmarks/scale.py [exact] [million] [nystrom] [sections] [tenfold] [stored]
"""

import tempfile
from pathlib import Path

import dask.array as da
import datasets
import numpy as np
import pandas as pd
from files import FLIGHTS_JOB
from harness import error, header, job, main, measure, megabytes, row
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.datasets import make_swiss_roll

from scalekpca import Compute, KernelPCA

EXACT = "model.method=exact", "model.gamma=scale", "model.standardize=false"


def show(name, data, limit, *settings):
    run = job(data, f"compute.memory_limit={limit}", *settings)
    summary, peak = run.result, megabytes(run.memory)
    size, wrong = "{n_samples:,} x {n_features}".format(**summary), max(summary["eigenvalue_error"])
    row(name, size, f"{run.seconds:,.1f}", summary["n_passes"], peak, limit, f"{wrong:.1e}")


def exact():
    show("Exact, flights", datasets.path("flights.npy"), "1GB", *EXACT)
    stored = "compute.kernel_storage=zarr"
    show("Exact, fashion, through Zarr", datasets.path("fashion.npy"), "2GB", *EXACT, stored)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), make_swiss_roll(10**6, noise=0.3, random_state=0)[0])
        show("Exact, Swiss roll", path, "2GB", *EXACT)


def million():
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), datasets.million_flights())
        show("Exact, flights", path, "2GB", *EXACT)


def nystrom():
    """Zarr to Zarr, with 400 landmarks. Needs 21 GB of disk."""
    for n in (10**7, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            X = da.random.default_rng(0).normal(size=(n, 16), chunks=(100_000, 16))
            (X * 0.8 ** np.arange(16)).to_zarr(path := Path(folder, "x.zarr"))
            show("Nyström, Zarr", path, "1GB", "model.n_landmarks=400", "model.standardize=false")


def sections():
    """From Parquet. The class is whether the arrival was later than most."""
    X = datasets.million_flights()
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(X).add_prefix("x").assign(late=X[:, 7] > np.median(X[:, 7]))
        table.to_parquet(path := Path(folder, "x.parquet"), row_group_size=100_000)
        show("Nyström, Parquet", path, "1GB", "input.label=late")
        for name in ("monitor", "denoise", "fisher", "clustering", "tune"):
            section = "clustering.n_clusters=8" if name == "clustering" else f"{name}={{}}"
            show(f"The same with `{name}`", path, "1GB", "input.label=late", section)


def tenfold():
    names, body = datasets.path("flights.csv").read_text().split("\n", 1)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "x.csv")).write_text(f"{names}\n{body * copies}")
            show(
                f"Nyström, {megabytes(path.stat().st_size)} MB of CSV", path, "600MB", *FLIGHTS_JOB
            )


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
    settings = {"kernel": "rbf", "gamma": datasets.gamma(X)}
    plain = measure(plain_recipe, X, settings["gamma"])
    header("Through Zarr", "Seconds", "Ratio", "Sweeps", "Eigenvalues differ by")
    row("plain recipe", f"{plain.seconds:.0f}", "", "", "")
    for solver in ("arpack", "block"):
        model = KernelPCA(
            10, eigen_solver=solver, compute=Compute(kernel_storage="zarr"), **settings
        )
        seconds, wrong = measure(model.fit, X).seconds, error(model.eigenvalues_, plain.result)
        ratio = f"{plain.seconds / seconds:.0f}"
        row(f"scalekpca, {solver}", f"{seconds:.1f}", ratio, model.n_passes_, f"{wrong:.0e}")


if __name__ == "__main__":
    header("Job", "Rows", "Seconds", "Passes", "Peak MB", "Limit", "Reported error")
    main(exact, million, nystrom, sections, tenfold, stored)
