import sys

import h5py
import numpy as np
import pandas as pd
import plyfile
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

from scalekpca.errors import InputError
from tests.reference import blobs

X = blobs(30, 3)
FRAME = pd.DataFrame(X, columns=list("xyz"))


def hdf5(path, arrays, **options):
    with h5py.File(path, "w", **options) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")


def mat73(path):
    hdf5(path, {"X": X.T}, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def ply(path, **options):
    vertices = FRAME.assign(red=np.uint8(3))[["red", *"xyz"]].to_records(index=False)
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], **options).write(path)


SAVERS = {
    "x.npy": lambda path: np.save(path, X.astype(">f8")),
    "x.npz": lambda path: np.savez_compressed(path, X=X, y=np.arange(30)),
    "csr.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(X)),
    "csc.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csc_matrix(X)),
    "two.zarr": lambda path: zarr.create_array(path, data=X, chunks=(7, 2), zarr_format=2),
    "group": lambda path: zarr.save_group(path, X=X, y=np.arange(30)),
    "x.h5": lambda path: hdf5(path, {"deep/X": X, "y": np.arange(30)}),
    "x.mat": lambda path: scipy.io.savemat(path, {"X": X, "y": np.arange(30), "note": "hi"}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": scipy.sparse.csc_array(X)}),
    "new.mat": mat73,
    "x.parquet": lambda path: (
        FRAME.set_axis(range(90, 0, -3)).set_axis(np.arange(30) ** 2).to_parquet(path)
    ),
    "X.TSV": lambda path: FRAME.to_csv(path, sep="\t"),
    "x.xyz": lambda path: np.savetxt(path, np.c_[X, X], header="30", comments=""),
    "binary.ply": lambda path: ply(path, byte_order=">"),
    "text.ply": lambda path: ply(path, text=True),
}


def dense(rows):
    block = rows.read()
    return block.toarray() if rows.is_sparse else block


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_rows(read, tmp_path, name):
    SAVERS[name](tmp_path / name)
    dataset = read(tmp_path / name)
    assert_array_equal(dense(dataset.rows), X)
    assert_array_equal(dense(dataset.rows.part(slice(11, 23))), X[11:23])
    assert dataset.rows.is_sparse == name.startswith(("cs", "sparse"))
    assert dataset.is_point_cloud == name.endswith(("ply", "xyz"))


@pytest.mark.parametrize(
    "name", [n for n in SAVERS if n not in ("two.zarr", "group", "X.TSV", "x.xyz")]
)
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_file_is_a_clear_error(read, tmp_path, name, share):
    SAVERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.parametrize("ending", ["npy", "csv", "parquet"])
def test_a_folder_or_glob_is_read_in_natural_order(read, tmp_path, ending):
    for number, span in [(10, slice(20, 30)), (2, slice(7, 20)), (1, slice(7))]:
        path, part = (
            tmp_path / f"part{number}.{ending}",
            FRAME[span][list("zyx" if number == 2 else "xyz")],
        )
        if ending == "npy":
            np.save(path, X[span])
        else:
            getattr(part, f"to_{ending}")(path, index=False)
    (tmp_path / "README.txt").write_text("About these files")
    for source in (tmp_path, tmp_path / "part*"):
        rows = read(source).rows
        assert_array_equal(rows.read(), X)
        assert_array_equal(rows.part(slice(5, 22)).read(), X[5:22])


def test_several_matrices_need_a_key(read, tmp_path):
    np.savez(tmp_path / "x.npz", train=X, test=X[:5])
    with pytest.raises(InputError, match=r"train \(30, 3\), test \(5, 3\).*input.key"):
        read(tmp_path / "x.npz")
    with pytest.raises(InputError, match="Did you mean 'test'"):
        read(tmp_path / "x.npz", key="tset")
    assert len(read(tmp_path / "x.npz", key="test").rows) == 5


def test_a_missing_extra_gives_the_install_command(read, tmp_path, monkeypatch):
    SAVERS["x.h5"](tmp_path / "x.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="pip install h5py"):
        read(tmp_path / "x.h5")


def test_a_pickle_is_never_loaded(read, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(object))
    with pytest.raises(InputError, match="Python objects"):
        read(tmp_path / "x.npy")


def test_wrong_paths(read, tmp_path):
    (tmp_path / "sales.pdf").touch()
    for name, message in [
        ("sales.pdf", "such as CSV"),
        ("sale.pdf", "mean 'sales"),
        ("*.csv", "no data file"),
    ]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


def test_columns_that_are_no_features_are_left_out_and_said(read, tmp_path):
    rng = np.random.default_rng(0)
    extras = {"n": range(5, 35), "customerID": rng.permutation(30), "note": "hi", "void": None}
    FRAME.assign(**extras, paid=rng.permutation(30)).to_csv(tmp_path / "x.csv")
    dataset = read(tmp_path / "x.csv", exclude=["Y"])
    assert dataset.layout.columns == ["x", "z", "paid"]
    assert list(dataset.left_out.values()) == ["an id", "a row number", "an id", "text", "empty"]
    assert read(tmp_path / "x.csv", columns=["n", "x"]).layout.columns == ["n", "x"]
    with pytest.raises(InputError, match=r"no column 'payd'.*mean 'paid'"):
        read(tmp_path / "x.csv", columns=["payd"])


def test_an_array_takes_column_roles_too(read, tmp_path):
    np.save(tmp_path / "x.npy", np.vstack([X, [np.nan, 1, 1]]))
    dataset = read(tmp_path / "x.npy", label="column2", missing="drop")
    assert_array_equal(dataset.rows.read(), X[:, [0, 2]])
    assert dataset.n_input_rows == 31
