"""The benchmark inputs, from their published files. See docs/performance.md for where those are.

python benchmarks/datasets.py FLIGHTS_CSV_ZIP FASHION_FOLDER
"""

import gzip
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.preprocessing import normalize

from scalekpca import KernelPCA

FOLDER = Path(os.environ.get("SCALEKPCA_DATA", Path(__file__).parent / "data"))


def path(name):
    if not (FOLDER / name).exists():
        sys.exit(f"{FOLDER / name} is missing. Run benchmarks/datasets.py first.")
    return FOLDER / name


def load(name, n_rows=None):
    """A random sample of flights, or the first images of fashion."""
    X = np.load(path(f"{name}.npy"))
    if n_rows and name == "flights":
        return X[np.random.default_rng(0).choice(len(X), n_rows, replace=False)]
    return X[:n_rows].copy()


def million_flights():
    """Flights drawn with replacement, with a little noise so that no two rows are equal."""
    X, rng = load("flights"), np.random.default_rng(0)
    return X[rng.integers(len(X), size=10**6)] + 0.05 * rng.normal(size=(10**6, 13))


def generated(n, d, decay):
    """Heavy-tailed rows whose j-th feature has a variance of j ** -decay."""
    rows = np.random.default_rng([n, d]).standard_t(5, size=(n, d))
    return rows * np.arange(1, d + 1) ** (-decay / 2)


def documents(n, n_words=50_000, length=120, n_topics=30):
    """Unit tf-idf rows of Zipf-distributed words, half of them from one topic's own ranking."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, (n, length), p=chances / chances.sum())
    topics = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    weights = np.linspace(3, 1, n_topics)
    topic = rng.choice(n_topics, (n, 1), p=weights / weights.sum())
    words[:, ::2] = topics[topic, words[:, ::2]]
    places = np.repeat(np.arange(n), length).astype(np.int32), words.ravel().astype(np.int32)
    X = scipy.sparse.csr_array((np.ones(words.size), places), (n, n_words))
    X.data *= np.log(n / np.bincount(X.indices)[X.indices]) + 1
    return normalize(X)


def eigenvalues(name, X, k, **kernel):
    """The reference: sweeps to tol=1e-9, or above 20,000 rows to 1e-4. They are kept."""
    path = FOLDER / f"{name}-{X.shape[0]}-{k}.eigenvalues.npy"
    if not path.exists():
        tight = {"tol": 1e-9, "eigen_solver": "randomized"}
        solver = tight if X.shape[0] <= 20_000 else {"eigen_solver": "block"}
        np.save(path, KernelPCA(k, **kernel, **solver).fit(X).eigenvalues_)
    return np.load(path)


def gamma(X):
    return 1 / (X.shape[1] * float(X.var(dtype=float)))


def prepare(flights_zip, fashion_folder):
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = pd.read_csv(zipfile.ZipFile(flights_zip).extract("flights.csv", FOLDER))
    X = table.select_dtypes("number").drop(columns="year").dropna().to_numpy(float)
    np.save(FOLDER / "flights.npy", np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)))
    files = (Path(fashion_folder, f"{part}-images-idx3-ubyte.gz") for part in ("train", "t10k"))
    pixels = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    np.save(FOLDER / "fashion.npy", np.concatenate(pixels).reshape(-1, 784) / 255)
    files = (Path(fashion_folder, f"{part}-labels-idx1-ubyte.gz") for part in ("train", "t10k"))
    labels = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=8) for f in files]
    np.save(FOLDER / "fashion_labels.npy", np.concatenate(labels))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    prepare(*sys.argv[1:])
