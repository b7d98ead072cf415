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


def gamma(X):
    return 1 / (X.shape[1] * X.var())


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
