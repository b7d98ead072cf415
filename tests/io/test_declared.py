"""What a format itself says about its rows and values."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca.errors import InputError
from scalekpca.io.scratch import Scratch
from scalekpca.rows.source import FileArray
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of the libraries that write
X = blobs(30, 4).round(2)
FRAME = pd.DataFrame(X, columns=list("abcd"))
PACKING = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -32768}


def copied(dataset):
    table = pa.Table.from_batches(list(dataset.carried_batches()))
    return {name: table[name].to_pylist() for name in dataset.carried_names}


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("x.nc", "to_netcdf", {"engine": "h5netcdf"}),
        ("x.nc", "to_netcdf", {"engine": "scipy"}),
        ("x.h5", "to_netcdf", {"engine": "h5netcdf"}),
        ("x.zarr", "to_zarr", {"zarr_format": 2}),
        ("x.zarr", "to_zarr", {"zarr_format": 3}),
        ("x.zarr/t", "to_zarr", {"zarr_format": 2}),
    ],
)
def test_packed_values_and_their_gaps(read, tmp_path, name, save, options):
    values, days = np.where(X > 3, np.nan, X), pd.date_range("2024", periods=30)
    coordinates = {"day": days, "gas": list("abcd"), "lat": (("day", "gas"), X + 1)}
    data = xarray.Dataset(
        {"t": (("day", "gas"), values), "site": ("day", X[:, 0] > 0)}, coordinates
    )
    getattr(data, save)(tmp_path / name.removesuffix("/t"), encoding={"t": PACKING}, **options)
    dataset = read(tmp_path / name, missing="drop", keep=["site"])
    assert_allclose(dataset.rows.read(), X[(X <= 3).all(axis=1)], atol=1e-9)
    assert dataset.layout.columns == list("abcd")
    assert copied(dataset) == {"day": list(days), "site": list(X[:, 0] > 0)}


def test_packing_attributes_in_plain_hdf5(read, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = np.rint(100 * np.r_[X, [[-99.99] * 4]]).astype("i2")
        file["x"].attrs.update(scale_factor=[0.01], _FillValue=np.array([-9999], "i2"))
    assert_allclose(read(tmp_path / "x.h5", missing="drop").rows.read(), X)


def test_variables_along_one_dimension_are_a_table(read, tmp_path):
    FRAME.set_axis(pd.Index(range(50, 110, 2), name="station")).to_xarray().to_netcdf(
        tmp_path / "x.nc"
    )
    assert_array_equal((dataset := read(tmp_path / "x.nc")).rows.read(), X)
    assert copied(dataset) == {"station": list(range(50, 110, 2))}


def test_the_feature_axis_by_name_or_number(read, tmp_path):
    cube = xarray.DataArray(X.T.reshape(4, 5, 6), dims=("band", "y", "x"), name="scene")
    cube.to_netcdf(path := tmp_path / "x.nc")
    for axis in ("band", 0, -3):
        dataset = read(path, feature_axis=axis)
        assert_array_equal(dataset.rows.read(), X)
        assert (dataset.positions, dataset.notes) == ((5, 6), ())
    assert "If they lie along band or y" in read(path).notes[0]
    with pytest.raises(InputError, match=r"no axis 'bands'.*one of band, y, x"):
        read(path, feature_axis="bands")


@given(
    shape=st.lists(st.integers(1, 9), min_size=2, max_size=4),
    axis=st.integers(0, 3),
    order=st.sampled_from("CF"),
    memory=st.integers(50, 9000),
)
def test_any_axis_becomes_the_columns_in_any_memory(tmp_path_factory, shape, axis, order, memory):
    array, axis = np.arange(np.prod(shape)).reshape(shape), axis % len(shape)
    scratch = Scratch(
        partial(tmp_path_factory.mktemp, "x"), lambda *_: None, lambda _: None, memory
    )
    np.save(path := scratch.new_folder() / "x.npy", np.asarray(array, order=order))
    expected = np.moveaxis(array, axis, -1).reshape(-1, shape[axis])
    assert_array_equal(scratch.with_last_axis(FileArray.from_npy(path), axis)[:], expected)
    sparse = scipy.sparse.csr_array(expected * (expected % 3 == 0))
    turned = scratch.transposed(sparse)
    assert_array_equal(turned[0 : shape[axis]].toarray(), sparse.T.toarray())


def test_rows_appended_after_consolidating(read, tmp_path):
    zarr.open_group(path := tmp_path / "x.zarr", mode="w").create_array("x", data=X[:20])
    zarr.consolidate_metadata(path)
    zarr.open_array(path / "x").append(X[20:])
    assert_array_equal(read(path).rows.read(), X)


def test_a_parquet_folder_has_the_rows_that_pyarrow_finds(read, tmp_path):
    folder = tmp_path / "parts"
    pq.write_to_dataset(
        pa.Table.from_pandas(FRAME[5:].assign(y=np.arange(25) // 10 + 8)), folder, ["y"]
    )
    (folder / "y=8/_temporary").mkdir()
    FRAME.to_parquet(folder / "y=8/_temporary/left-over.parquet")
    FRAME[:5].to_parquet(folder / "first.parquet")
    (folder / "README.txt").write_text("About")
    dataset = read(folder)
    assert_array_equal(dataset.rows.read(), X)
    assert (dataset.left_out["y"], len(dataset.files)) == ("a partition key", 4)
    assert copied(read(folder, keep=["y"]))["y"] == [None] * 5 + [8] * 10 + [9] * 10 + [10] * 5


INDEXES = {
    "serial": pd.Index(np.arange(30) ** 2 / 4, name="serial"),
    "id": pd.RangeIndex(100, 160, 2),
    "name": pd.Index([f"s{i}" for i in range(30)], name="name"),
}


@pytest.mark.parametrize("name", INDEXES)
def test_a_pandas_index_is_the_id_and_no_feature(read, tmp_path, name):
    FRAME.set_axis(INDEXES[name]).to_parquet(tmp_path / "x.parquet")
    FRAME.set_axis(INDEXES[name].rename(None)).to_csv(tmp_path / "x.csv")
    for file, column in (("x.parquet", name), ("x.csv", "id")):
        assert_array_equal((dataset := read(tmp_path / file)).rows.read(), X)
        assert copied(dataset) == {column: list(INDEXES[name])}


def test_row_numbers_are_no_id(read, tmp_path):
    FRAME.to_parquet(tmp_path / "x.parquet")
    FRAME.set_axis(range(1, 31)).to_csv(tmp_path / "x.csv")
    assert not read(tmp_path / "x.parquet").carried_names + read(tmp_path / "x.csv").carried_names


@pytest.mark.parametrize("form", ["list", "fixed", "text"])
def test_a_column_of_embeddings(read, tmp_path, form):
    kind = pa.list_(pa.float64(), 4 if form == "fixed" else -1)
    table = pa.table({"vector": pa.array(X.tolist(), kind), "page": np.arange(30) ** 2 % 7})
    if form == "text":
        pd.DataFrame(table.to_pydict()).to_csv(path := tmp_path / "x.csv", index=False)
    else:
        pq.write_table(table, path := tmp_path / "x.parquet", row_group_size=7)
    with pytest.raises(
        InputError, match=r"vector \(4 numbers each\).*page.*input.columns.*\[vector\]"
    ):
        read(path)
    assert_array_equal(read(path, keep=["page"]).rows.read(), X)
    assert_array_equal(read(path, columns=["vector", "page"]).rows.read(), np.c_[X, table["page"]])


def test_embeddings_that_are_absent_or_short(read, tmp_path):
    tags = [[1] * (i % 5) for i in range(31)]
    pq.write_table(
        pa.table({"v": [*X.tolist(), None], "tags": tags}), path := tmp_path / "x.parquet"
    )
    assert_allclose(read(path, missing="mean").rows.read(), np.vstack([X, X.mean(axis=0)]))
    pq.write_table(pa.table({"v": [*X.tolist(), [1.0]]}), path)
    with pytest.raises(InputError, match=r"row 31, column 'v'.*not a list of 4 numbers"):
        read(path, missing="drop")


@pytest.mark.parametrize("name", ["x.parquet", "x.csv", "bare.csv", "x.npy", "x.xlsx"])
def test_fingerprints_of_true_and_false(read, tmp_path, name):
    bits = blobs(30, 12) > 0.3
    frame = pd.DataFrame(bits).add_prefix("bit")
    {
        "x.parquet": frame.to_parquet,
        "x.csv": frame.to_csv,
        "bare.csv": partial(frame.to_csv, header=False, index=False),
        "x.npy": partial(np.save, arr=bits),
        "x.xlsx": frame.to_excel,
    }[name](tmp_path / name)
    assert_array_equal(read(tmp_path / name).rows.read(), bits)


def test_a_flag_beside_measurements_is_no_feature(read, tmp_path):
    FRAME.assign(ok=X[:, 0] > 0).to_csv(tmp_path / "x.csv", index=False)
    assert read(tmp_path / "x.csv").left_out == {"ok": "true or false"}


def test_a_sheet_as_people_lay_it_out(read, tmp_path):
    book, numbers = openpyxl.Workbook(), count(4)
    book.create_sheet("Unused")
    sheet = book.active
    sheet["B1"], sheet["B36"] = "Readings for\nMarch", "Source: the plant's own logs"
    rows = [["serial", "day", 2019, "b", "c", "d"]]
    rows += [[7 * i, pd.Timestamp("2024-03-01"), *row] for i, row in enumerate(X.tolist())]
    for row, number in zip(rows, numbers, strict=False):
        for column, value in enumerate(row, 2):
            sheet.cell(number, column, value)
    book.save(path := tmp_path / "x.xlsx")
    dataset = read(path, id="serial")
    assert_array_equal(dataset.rows.read(), X)
    assert dataset.layout.columns == ["2019", "b", "c", "d"]
    assert copied(dataset) == {"serial": list(range(0, 210, 7))}
    sheet["E9"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match=r"\(line 9\), column 'b': '#DIV/0!'"):
        read(path, id="serial")


@pytest.mark.parametrize("name", ["x.npy", "x.parquet", "x.csv"])
def test_a_web_server_that_ignores_ranges(read, tmp_path, name):
    np.save(tmp_path / "x.npy", X)
    FRAME.to_parquet(tmp_path / "x.parquet")
    FRAME.to_csv(tmp_path / "x.csv")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            rows = read(f"http://127.0.0.1:{server.server_port}/{name}").rows
            assert_array_equal(rows.part(slice(11, 23)).read(), X[11:23])
        finally:
            server.shutdown()
