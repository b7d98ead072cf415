"""Scientific formats and workbooks: reading beside each library's own read, and a job's memory.

python benchmarks/readers.py [reading] [tenfold]
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata
import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray
from harness import header, job, main, measure, megabytes, row

from scalekpca import Compute
from scalekpca.io.dataset import Input
from scalekpca.jobs.files import read
from scalekpca.runtime.session import open_session

LIMIT = "1GB"


def values(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def workbook(path, times):
    pd.DataFrame(values(10_000 * times, 20).astype(float).round(4)).add_prefix("x").to_excel(path)


def cells(path, times, form="csr"):
    X = datasets.documents(10_000 * times, 20_000, 1000).astype("f4").asformat(form)
    data = anndata.AnnData(X)
    data.obs_names, data.var_names = "cell" + data.obs_names, "gene" + data.var_names
    (data.write_zarr if path.suffix == ".zarr" else data.write_h5ad)(path)


def netcdf(path, times):
    cube = xarray.DataArray(values(100, 100 * times, 1000), dims=("band", "y", "x"), name="scene")
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -32768}
    cube.to_netcdf(path, encoding={"scene": packing | {"zlib": True, "complevel": 1}})


def cube(path, times):
    np.save(path, values(100, 100 * times, 1000))


def embeddings(path, times):
    lists = pa.FixedSizeListArray.from_arrays(values(20_000 * times * 384), 384)
    pq.write_table(pa.table({"vector": lists}), path)


def partitions(path, times):
    table = pd.DataFrame(values(200_000 * times, 20)).add_prefix("x")
    table.assign(part=table.index % 8).to_parquet(path, partition_cols=["part"], index=False)


def genes(path, times):
    table = pd.DataFrame(values(20_000, 50 * times).astype(float).round(3)).add_prefix("sample")
    table.add_prefix("gene", axis=0).to_csv(path)


def by_bands(array):
    return np.ascontiguousarray(np.moveaxis(array, 0, -1).reshape(-1, len(array)))


# For each: its file, how to make it, our settings, the library, and its way to the same matrix.
FORMATS = {
    "Workbook": (
        *("x.xlsx", workbook, {}, "pandas + calamine"),
        lambda path: pd.read_excel(path, engine="calamine", index_col=0).to_numpy(),
    ),
    "AnnData, by rows": ("x.h5ad", cells, {}, "anndata", lambda path: anndata.read_h5ad(path).X),
    "AnnData Zarr, by columns": (
        *("x.zarr", partial(cells, form="csc"), {}, "anndata"),
        lambda path: anndata.read_zarr(path).X.tocsr(),
    ),
    "NetCDF cube, packed": (
        *("x.nc", netcdf, {"feature_axis": "band"}, "xarray"),
        lambda path: by_bands(xarray.load_dataarray(path).values),
    ),
    "npy cube, bands first": (
        *("x.npy", cube, {"feature_axis": 0}, "NumPy"),
        lambda path: by_bands(np.load(path)),
    ),
    "Parquet embeddings": (
        *("x.parquet", embeddings, {}, "pandas"),
        lambda path: np.stack(pd.read_parquet(path).vector),
    ),
    "Parquet partitions": (
        *("parts", partitions, {}, "pandas"),
        lambda path: pd.read_parquet(path).drop(columns="part").to_numpy(),
    ),
    "CSV, genes in rows": (
        *("x.csv", genes, {"transpose": True}, "pandas"),
        lambda path: pd.read_csv(path, index_col=0, engine="pyarrow").to_numpy().T.copy(),
    ),
}


def our_read(path, options):
    with open_session(Compute()) as session:
        return session.load(read(Input(path=str(path), **options), session).rows).array


def reading():
    header("Input", "Rows", "Library", "Seconds", "Ratio")
    for name, (file, save, options, library, load) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            save(path := Path(folder, file), 1)
            theirs, ours = measure(load, path, most=3), measure(our_read, path, options, most=3)
            assert abs(theirs.result - ours.result).max() < 1e-12
            times = f"{theirs.seconds:.2f} / {ours.seconds:.2f}"
            size = "{:,} x {:,}".format(*ours.result.shape)
            row(name, size, library, times, f"{theirs.seconds / ours.seconds:.2f}")


def tenfold():
    """A linear model of two components, so that the reader decides the peak."""
    header("Job", "Rows", "Seconds", f"Peak MB, of {LIMIT}")
    for name, (file, save, options, *_) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            save(path := Path(folder, file), 10)
            settings = [f"input.{key}={value}" for key, value in options.items()]
            model = "model.kernel=linear", "model.n_components=2", "model.tol=0.01"
            run = job(path, f"compute.memory_limit={LIMIT}", *model, *settings)
            size = "{n_samples:,} x {n_features:,}".format(**run.result)
            row(name, size, f"{run.seconds:.1f}", megabytes(run.memory))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # of the libraries, about their next releases
    main(reading, tenfold)
