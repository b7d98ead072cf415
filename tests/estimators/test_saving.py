import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelPCA, load
from scalekpca.errors import InputError
from tests.reference import Reference, blobs

X, NEW = blobs(300) + 5, blobs(20, seed=1) + 5
SPARSE = scipy.sparse.random_array((300, 500), density=0.05, rng=0, format="csr")


def triangular(x, y, width=1.0):
    return np.exp(-np.abs(x - y).sum() / width)


@pytest.fixture
def saved(tmp_path):
    KernelPCA(3, kernel="rbf").fit(X).save(tmp_path / "model.zarr")
    return tmp_path / "model.zarr"


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (X, {}),
        (X, {"eigen_solver": "dense"}),
        (X, {"kernel": "rbf", "gamma": "median", "standardize": True}),
        (X, {"kernel": "rbf", "gamma": 1e-6}),
        ((X * 10).astype(np.uint8), {"kernel": "poly", "degree": 2}),
        (blobs(2100), {"kernel": "rbf"}),
        (X, {"kernel": "rbf", "gamma": 0.01, "standardize": True, "n_landmarks": 100}),
        (X, {"kernel": "cosine", "landmarks": X[:20]}),
        (SPARSE, {"kernel": "rbf"}),
        (SPARSE, {"kernel": "rbf", "standardize": True}),
        (SPARSE, {"kernel": "cosine", "method": "nystrom"}),
    ],
)
@pytest.mark.parametrize("limit", [None, "40kB"])
@pytest.mark.filterwarnings("ignore:gamma=1e-06 is so small")
def test_a_loaded_model_is_the_saved_one(tmp_path, rows, settings, limit):
    model = KernelPCA(3, **settings).fit(rows)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m", compute=Compute(memory_limit=limit)).set_params(compute=None)
    assert_array_equal(loaded.transform(rows[:20] * 2), model.transform(rows[:20] * 2))
    for name in ("eigenvalues_", "explained_variance_ratio_", "eigenvalue_error_", "gamma_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    if model.n_passes_ and model.method_ == "exact":  # others hold no training rows
        assert_allclose(loaded.eigenvectors_, model.eigenvectors_)
    loaded.save(tmp_path / "m", overwrite=True)
    assert_array_equal(load(tmp_path / "m").transform(rows[:5]), model.transform(rows[:5]))


def test_it_loads_in_a_new_process_after_its_input_is_gone(tmp_path):
    lazy = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(70, 4))
    compute = Compute(kernel_storage="zarr", work_dir=tmp_path / "work")
    KernelPCA(3, kernel="rbf", compute=compute).fit(lazy).save(tmp_path / "m")
    for gone in ("x.zarr", "work"):
        shutil.rmtree(tmp_path / gone)
    script = f"import scalekpca; print(scalekpca.load('m').transform({NEW.tolist()}).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_allclose(json.loads(printed), Reference(X).scores(NEW, 3), atol=1e-9)


def test_a_nystrom_model_holds_nothing_that_grows_with_the_rows(tmp_path):
    KernelPCA(2, kernel="rbf", gamma=0.01, n_landmarks=50).fit(blobs(5000)).save(tmp_path / "m")
    assert max(array.shape[0] for _, array in zarr.open_group(tmp_path / "m").arrays()) <= 51
    assert not hasattr(load(tmp_path / "m"), "eigenvectors_")


def test_a_loaded_model_takes_columns_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = KernelPCA(2, kernel="rbf", standardize=True).fit(frame)
    model.save(tmp_path / "m")
    later = frame[list("dcba")].assign(note="x").rename(columns={"a": "A "})[:9]
    assert_allclose(load(tmp_path / "m").transform(later), model.transform(frame)[:9])
    with pytest.raises(InputError, match="no column 'b'"):
        load(tmp_path / "m").transform(later.drop(columns="b"))


def test_your_own_kernel_is_asked_for_and_checked(tmp_path):
    options = {"kernel": triangular, "kernel_params": {"width": 9}}
    model = KernelPCA(2, **options).fit(X[:40])
    K = np.exp(-np.abs(X[:40, None] - X[:40]).sum(axis=2) / 9)
    centered = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(centered)[::-1][:2])
    model.save(tmp_path / "m")
    with pytest.raises(InputError, match=r"your own kernel, triangular.*kernel=\.\.\."):
        load(tmp_path / "m")
    with pytest.raises(InputError, match="other values"):
        load(tmp_path / "m", kernel=triangular)
    assert_array_equal(load(tmp_path / "m", **options).transform(NEW), model.transform(NEW))


@pytest.mark.parametrize("damage", ["deleted", "truncated", "flipped"])
def test_damage_to_any_file_is_noticed(saved, damage):
    files = [path for path in saved.rglob("*") if path.is_file()]
    assert len(files) > 15
    for path in files:
        content = path.read_bytes()
        if damage == "flipped" and path.name == "zarr.json":
            continue
        path.write_bytes(
            bytes([content[0] ^ 1]) + content[1:] if damage == "flipped" else content[:-3]
        )
        if damage == "deleted":
            path.unlink()
        with pytest.raises(InputError, match="damaged"):
            load(saved)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"gamma": 0.25', '"gamma": 0.26', "damaged"),
        ('"version": 3', '"version": 4', "newer scalekpca"),
    ],
)
def test_a_changed_or_newer_label_is_refused(saved, old, new, message):
    (saved / "zarr.json").write_text((saved / "zarr.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load(saved)


def test_saving_replaces_only_a_model_and_only_on_request(saved, tmp_path):
    model = KernelPCA(1).fit(X)
    with pytest.raises(InputError, match="overwrite=True"):
        model.save(saved)
    with pytest.raises(InputError, match="never replaced"):
        model.save(tmp_path, overwrite=True)
    assert load(saved).n_components_ == 3
