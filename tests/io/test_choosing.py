"""Where a file holds several candidates, its format's convention chooses, or else the user."""

import struct

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray
import zarr
from numpy.testing import assert_array_equal

from scalekpca.errors import InputError
from tests.io.test_readers import dense
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of the libraries that write
X, MASK = blobs(30, 4), np.eye(5, 6)
CUBE, FRAME = X.reshape(5, 6, 4), pd.DataFrame(X, columns=list("abcd"))
SPARSE = scipy.sparse.csc_array(np.where(X > 0.5, X, 0))


def matlab_object(name, kind):
    """As MATLAB saves a string or a table, which SciPy cannot write."""

    def element(code, content):
        return struct.pack("<II", code, len(content)) + content + b"\0" * (-len(content) % 8)

    def matrix(code, *parts):
        return element(14, element(6, struct.pack("<II", code, 0)) + b"".join(parts))

    place = struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)
    handle = matrix(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, place))
    return matrix(17, *(element(1, text) for text in (name, b"MCOS", kind)), handle)


def version_7_3(path, fill):
    def add(name, values, kind, **attributes):
        node = file.create_group(name) if values is None else file.create_dataset(name, data=values)
        node.attrs.update(MATLAB_class=np.bytes_(kind), **attributes)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        fill(add)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(MASK).to_excel(book, sheet_name="mask")
        FRAME.to_excel(book, sheet_name="data", index=False)


def netcdf(**options):
    both = {"data": (("y", "x", "band"), CUBE), "mask": (("y", "x"), MASK)}
    return lambda path: getattr(xarray.Dataset(both), options["to"])(path)


def cube_and_mask(add):
    add("data", CUBE.T, "double")
    add("mask", MASK.T, "double")


RIVALS = {
    "cube.mat": lambda path: scipy.io.savemat(path, {"data": CUBE, "mask": MASK}),
    "new.mat": lambda path: version_7_3(path, cube_and_mask),
    "cube.npz": lambda path: np.savez(path, data=np.asfortranarray(CUBE), mask=MASK),
    "records.npz": lambda path: np.savez(path, data=FRAME.to_records(index=False), mask=MASK),
    "cube.h5": lambda path: hdf5(path, data=CUBE, mask=MASK),
    "records.h5": lambda path: hdf5(path, data=FRAME.to_records(index=False), mask=MASK),
    "cube.zarr": lambda path: zarr.save_group(path, data=CUBE, mask=MASK),
    "cube.nc": netcdf(to="to_netcdf"),
    "xarray.zarr": netcdf(to="to_zarr"),
    "book.xlsx": workbook,
}


@pytest.mark.parametrize("name", RIVALS)
def test_rivals_of_any_shape_or_kind_need_a_key(read, tmp_path, name):
    RIVALS[name](path := tmp_path / name)
    with pytest.raises(InputError, match=r"(?=.*data \()(?=.*mask \().*Set input.key"):
        read(path)
    dataset = read(path, key="data")
    np.testing.assert_allclose(dataset.rows.read(), X, rtol=1e-14)
    assert (dataset.key, dataset.files) == ("data", (str(path),))


def test_matrices_inside_a_struct_or_cell_count(read, tmp_path):
    cells = np.empty(2, object)
    cells[:] = "text", X[:9]
    scipy.io.savemat(path := tmp_path / "x.mat", {"s": {"X": X}, "c": cells, "mask": MASK})
    with pytest.raises(InputError, match=r"s/X \(30, 4\), c/2 \(9, 4\), mask"):
        read(path)
    assert_array_equal(read(path, key="s/X").rows.read(), X)


def test_a_matlab_string_is_no_rival_but_a_table_is(read, tmp_path):
    scipy.io.savemat(path := tmp_path / "x.mat", {"X": X})
    path.write_bytes(path.read_bytes() + 2 * matlab_object(b"note", b"string"))
    assert_array_equal(read(path).rows.read(), X)
    path.write_bytes(path.read_bytes() + matlab_object(b"T", b"table"))
    with pytest.raises(InputError, match=r"X \(30, 4\), T \(a MATLAB table\)"):
        read(path)
    with pytest.raises(InputError, match=r"parquetwrite\('table.parquet', T\)"):
        read(path, key="T")
    assert_array_equal(read(path, key="X").rows.read(), X)


def test_version_7_3_with_a_sparse_matrix_and_text(read, tmp_path):
    def fill(add):
        group = add("X", None, "double", MATLAB_sparse=np.uint64(30))
        group.update(
            data=SPARSE.data, ir=SPARSE.indices.astype("u8"), jc=SPARSE.indptr.astype("u8")
        )
        add("names", np.full((8, 30), 65, "u2"), "char")
        add("note", np.ones((1, 6), "u4"), "string")

    version_7_3(path := tmp_path / "x.mat", fill)
    assert_array_equal(dense(read(path).rows), SPARSE.toarray())


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata_means_x(read, tmp_path, name, form):
    cells = anndata.AnnData(form(SPARSE.toarray()), layers={"counts": form(X)})
    cells.obsm["X_umap"], cells.var_names, cells.raw = X[:, :2], list("abcd"), cells[:, :3]
    save = cells.write_zarr if name.endswith("zarr") else cells.write_h5ad
    save(path := tmp_path / name)
    assert_array_equal(dense(read(path).rows), SPARSE.toarray())
    assert read(path).layout.columns == list("abcd")
    assert_array_equal(dense(read(path, key="layers/counts", exclude=["b"]).rows), X[:, [0, 2, 3]])
    assert_array_equal(dense(read(path, key="obsm/X_umap").rows), X[:, :2])
    assert_array_equal(dense(read(path, key="raw/X").rows), SPARSE.toarray()[:, :3])


def test_anndata_without_x_does_not_give_its_umap(read, tmp_path):
    cells = anndata.AnnData(obs=FRAME.set_axis(FRAME.index.astype(str)), obsm={"X_umap": X[:, :2]})
    cells.write_h5ad(tmp_path / "x.h5ad")
    with pytest.raises(InputError, match=r"obsm/X_umap \(30, 2\). Set input.key"):
        read(tmp_path / "x.h5ad")


def test_hdf5_links(read, tmp_path):
    hdf5(tmp_path / "other.h5", x=X)
    path = tmp_path / "x.h5"
    hdf5(path, raw=X, alias=h5py.SoftLink("/raw"), loop=h5py.SoftLink("/"), no=h5py.Empty("f8"))
    for key in (None, "raw", "alias"):  # one array under two names is one candidate
        assert_array_equal(read(path, key=key).rows.read(), X)
    hdf5(path, data=h5py.ExternalLink("other.h5", "/x"))
    assert_array_equal(read(path).rows.read(), X)
    hdf5(path, data=h5py.ExternalLink("gone.h5", "/x"), mask=MASK)
    with pytest.raises(InputError, match=r"data \(a broken link\), mask"):
        read(path)


def test_a_virtual_dataset_that_lacks_a_source(read, tmp_path):
    layout = h5py.VirtualLayout(X.shape, float)
    layout[:] = h5py.VirtualSource("gone.h5", "x", X.shape)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.raises(InputError, match=r"gone.h5, which is not there"):
        read(tmp_path / "x.h5")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("fixed.h5", lambda path: FRAME.to_hdf(path, key="t")),
        ("table.h5", lambda path: FRAME.to_hdf(path, key="deep/t", format="table")),
        ("x.feather", FRAME.to_feather),
        ("x.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("x.csv.bz2", lambda path: FRAME.to_csv(path, index=False)),
        ("x.dta", lambda path: FRAME.to_stata(path, write_index=False)),
    ],
)
def test_the_line_that_converts_another_layout_works(read, tmp_path, monkeypatch, name, save):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / name)
    with pytest.raises(InputError, match="does not read") as refusal:
        read(tmp_path / name)
    exec(str(refusal.value).partition("in Python: ")[2], {"pandas": pd})
    np.testing.assert_allclose(read("table.parquet").rows.read(), X, atol=1e-9)


@pytest.mark.parametrize("source", ["", "year=1", "*/*.parquet"])
def test_a_delta_table_is_not_taken_for_its_files(read, tmp_path, source):
    for folder in ("_delta_log", "year=1"):
        (tmp_path / folder).mkdir()
    FRAME.to_parquet(tmp_path / "year=1/part.parquet")
    with pytest.raises(InputError, match=r"a Delta table.*DeltaTable"):
        read(tmp_path / source)


def test_a_compressed_matrix_market_file_is_no_table(read, tmp_path):
    (tmp_path / "matrix.mtx.gz").touch()
    with pytest.raises(InputError, match="Matrix Market"):
        read(tmp_path / "matrix.mtx.gz")
