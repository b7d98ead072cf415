"""Frames of other libraries, AnnData and xarray give what their plain matrix gives."""

import anndata
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import scipy.sparse
import xarray
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, load
from scalekpca.errors import InputError, LimitError, ScaleKPCAWarning
from tests.reference import Reference, blobs

X = blobs(90)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=[f"r{i}" for i in range(90)])
EXPECTED = Reference(X).scores(X, 2)
FRAMES = {
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "polars": polars.from_pandas,
    "lazy polars": lambda frame: polars.from_pandas(frame).lazy(),
}
OTHERS = {
    "anndata": anndata.AnnData,
    "xarray": xarray.DataArray,
    "lazy xarray": lambda frame: xarray.DataArray(frame).chunk(40),
}


@pytest.mark.parametrize("name", FRAMES | OTHERS)
def test_names_are_kept_checked_and_matched(name, tmp_path):
    wrap, turned = (FRAMES | OTHERS)[name], FRAME[list("dcba")]
    model = KernelPCA(2, kernel="rbf")
    assert_allclose(model.fit_transform(wrap(FRAME)), EXPECTED, atol=1e-10)
    assert (list(model.feature_names_in_), model.n_features_in_) == (list("abcd"), 4)
    with pytest.raises(ValueError, match="same order"):
        model.transform(wrap(turned))
    model.save(tmp_path / "model.zarr")
    found = load(tmp_path / "model.zarr").transform(wrap(turned.assign(e=1.0)))
    assert_allclose(found, EXPECTED, atol=1e-10)


@pytest.mark.parametrize("wrap", [*FRAMES.values(), pd.DataFrame])
def test_times_and_gaps_are_treated_alike(wrap):
    days = pd.date_range("2024", periods=90)
    with pytest.raises(InputError, match="not numeric: when, long"):
        KernelPCA(2).fit(wrap(FRAME.assign(when=days, long=days - days[0])))
    with pytest.raises(InputError, match="NaN in row 1, column 4"):
        KernelPCA(2).fit(wrap(FRAME.assign(e=pd.array([1, None, 3] * 30, "Int64"))))


def test_a_large_frame_is_converted_in_parts_and_a_lazy_one_refused():
    frame = polars.DataFrame(blobs(200_000, 20))
    model = KernelPCA(2, compute=Compute(memory_limit="40MB", n_workers=1))
    values = np.linalg.eigvalsh(np.cov(frame.to_numpy().T))[::-1]
    assert_allclose(model.fit(frame).explained_variance_, values[:2])
    with pytest.raises(LimitError, match="too many to collect"):
        model.fit(frame.lazy())


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_a_backed_anndata(tmp_path, form):
    anndata.AnnData(form(X)).write_h5ad(tmp_path / "x.h5ad")
    cells = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    model = KernelPCA(2, kernel="rbf")
    assert_allclose(model.fit_transform(cells), EXPECTED, atol=1e-10)
    assert_allclose(model.transform(cells[5:9]), EXPECTED[5:9], atol=1e-10)


def test_an_xarray_that_is_no_matrix_says_how_to_make_one():
    cube = xarray.DataArray(X.reshape(9, 10, 4), dims=("y", "x", "band"), name="scene")
    with pytest.raises(InputError, match=r"X\['scene'\]"):
        KernelPCA(2).fit(cube.to_dataset())
    with pytest.raises(InputError, match=r"pass X\.stack") as refusal:
        KernelPCA(2).fit(cube)
    rows = eval(str(refusal.value).partition("pass ")[2].rstrip("."), {"X": cube})
    assert_allclose(KernelPCA(2, kernel="rbf").fit_transform(rows), EXPECTED, atol=1e-10)


def test_one_column_that_decides_the_distances_draws_a_warning():
    rows, model = X * [1, 1, 1000, 1], KernelPCA(2, kernel="rbf", gamma="median")
    with pytest.warns(ScaleKPCAWarning, match=r"Column 2 .* nearly all of the distances"):
        model.fit(rows)
    model.set_params(standardize=True).fit(rows)
    model.set_params(standardize=False).fit(np.c_[X[:, 0], np.ones(90)])
