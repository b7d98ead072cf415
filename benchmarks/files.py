"""Readers, writers and saved models beside a plain library call, and a job from a raw CSV file.

The library calls hold everything in memory and check nothing, so they are baselines, not targets.
"""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import datasets
import h5py
import numpy as np
import pandas as pd
import peers
import plyfile
import pyarrow as pa
import pyarrow.csv
import scipy.io
import zarr
from harness import Line, Run, error, job, measure, median, python, variances
from sklearn import decomposition

import scalekpca
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.writers import Column, embedding_writer
from scalekpca.jobs.files import read
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import open_session
from scalekpca.tiling import spans

# The constant `year` column is left in, as a first run would leave it; it changes no distance.
FLIGHTS_JOB = "input.missing=drop", f"model.gamma={1 / 13}"


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


def save_hdf5(path, X):
    with h5py.File(path, "w") as file:
        file["X"] = X


def save_ply(path, X):
    points = np.rec.fromarrays(X.T, names="x,y,z")
    plyfile.PlyData([plyfile.PlyElement.describe(points, "vertex")]).write(path)


# For each ending: the library, and how it saves and loads an array.
FORMATS = {
    "csv": (
        "pyarrow",
        lambda path, X: pyarrow.csv.write_csv(pa.table(frame(X)), path),
        lambda path: pyarrow.csv.read_csv(path).to_pandas().to_numpy(),
    ),
    "parquet": (
        "pandas",
        lambda path, X: frame(X).to_parquet(path),
        lambda path: pd.read_parquet(path).to_numpy(),
    ),
    "npy": ("NumPy", np.save, np.load),
    "zarr": ("Zarr", zarr.save_array, lambda path: zarr.open_array(path)[:]),
    "npz": ("NumPy", np.savez, lambda path: np.load(path)["arr_0"]),
    "h5": ("h5py", save_hdf5, lambda path: h5py.File(path)["X"][:]),
    "mat": (
        "SciPy",
        lambda path, X: scipy.io.savemat(path, {"X": X}),
        lambda path: scipy.io.loadmat(path)["X"],
    ),
    "xyz": ("NumPy", np.savetxt, np.loadtxt),
    "ply": (
        "plyfile",
        save_ply,
        lambda path: pd.DataFrame(plyfile.PlyData.read(path)["vertex"].data).to_numpy(),
    ),
}


def our_read(path):
    with open_session(scalekpca.Compute()) as session:
        return session.load(read(Input(path=str(path)), session).rows).array


def our_write(path, X):
    columns, dataset = [Column(name) for name in frame(X[:1])], Dataset(Rows.of(X), len(X))
    with embedding_writer(path, path.suffix[1:], dataset, columns) as write:
        for span in spans(len(X), 2**15):
            write(X[span])


def write_anew(write, folder, ending, *arguments):
    write(path := Path(tempfile.mkdtemp(dir=folder), f"x.{ending}"), *arguments)
    return path


def formats(folder):
    """A million rows. The error is the largest change in a cell."""
    flights = datasets.million_flights()
    for ending, (library, save, load) in FORMATS.items():
        X = flights[:, :3].copy() if ending in ("xyz", "ply") else flights
        path, size = write_anew(save, folder, ending, X), f"1,000,000 x {X.shape[1]}"

        def changed(rows, X=X):
            return np.abs(rows - X).max()

        runs = (measure(tool, path, most=3).judged(changed) for tool in (load, our_read))
        yield Line(f"read {ending}, {size}", library, *runs, None)
        if ending in ("csv", "parquet", "npy", "zarr"):
            runs = (
                measure(write_anew, tool, folder, ending, X, most=2) for tool in (save, our_write)
            )
            runs = (run.judged(lambda path, load=load: changed(load(path))) for run in runs)
            yield Line(f"write {ending}, {size}", library, *runs, None)


def models(folder):
    X = datasets.load("fashion", 10_000)
    ours = scalekpca.KernelPCA(10, kernel="rbf").fit(X)
    theirs = decomposition.KernelPCA(10, **peers.ARPACK).fit(X)
    saves = (lambda path: path.write_bytes(pickle.dumps(theirs)), ours.save)
    saved = [measure(write_anew, save, folder, "model", most=3) for save in saves]
    yield Line("save an exact model of 10,000 images", "pickle", *saved, None)
    loads = (lambda path: pickle.loads(path.read_bytes()), scalekpca.load)
    runs = (measure(load, run.result) for load, run in zip(loads, saved, strict=True))
    yield Line("load it", "pickle", *runs, None)


def raw_flights(folder):
    """Medians over three seeds. The script gets the fewest landmarks that match our error."""
    source, out = datasets.path("flights.csv"), Path(folder, "embedding.parquet")
    true = datasets.eigenvalues("flights", datasets.load("flights"), 10, kernel="rbf", gamma=1 / 13)

    def wrong(results):
        return error(variances(pd.read_parquet(results / out.name).dropna().to_numpy()), true)

    def script(landmarks, seed):
        run = python(peers.__file__, "flights_csv", source, out, landmarks, seed)
        return Run(run.seconds, int(run.result), error=wrong(out.parent))

    fit = partial(job, source, *FLIGHTS_JOB, read=wrong)
    ours = median([fit(f"model.random_state={seed}").judged(float) for seed in range(3)])
    for landmarks in range(500, 3000, 100):
        if (theirs := median([script(landmarks, seed) for seed in range(3)])).error <= ours.error:
            break
    yield Line("raw flights CSV: job", f"pandas + Nystroem({landmarks}) + PCA", theirs, ours)


def files():
    for benchmark in (formats, models, raw_flights):
        with tempfile.TemporaryDirectory() as folder:
            yield from benchmark(folder)
