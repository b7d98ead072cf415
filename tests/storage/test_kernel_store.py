import json
import tempfile

import numpy as np
import pytest
import zarr
from filelock import FileLock
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelPCA, open_kernel
from scalekpca.errors import InputError
from tests.reference import Reference, blobs, kernel_matrix

X = blobs(1100) + 3


def fit(work_dir, rows=X, k=3, **settings):
    compute = Compute(kernel_storage="zarr", work_dir=work_dir)
    return KernelPCA(k, compute=compute, **{"kernel": "rbf"} | settings).fit(rows)


def chunk_times(work_dir):
    return {p: p.stat().st_mtime_ns for p in work_dir.glob("kernel.zarr/*/tiles/c/*/*")}


@pytest.mark.parametrize(("tol", "atol"), [(0, 1e-11), (1e-3, 1e-4)])
@pytest.mark.parametrize(
    "settings", [{}, {"gamma": 1e-3}, {"kernel": "linear"}, {"kernel": "cosine"}]
)
def test_open_kernel_gives_the_true_matrix(tmp_path, settings, tol, atol):
    fit(tmp_path, tol=tol, **settings)
    reference = Reference(X, **settings)
    for centered, expected in [(False, reference.K), (True, reference.centered)]:
        matrix = open_kernel(tmp_path / "kernel.zarr", centered).compute()
        assert_allclose(matrix, expected, atol=atol)
        assert_array_equal(matrix, matrix.T)


def test_zarr_itself_reads_one_checksummed_triangle(tmp_path):
    fit(tmp_path)
    group = zarr.open_group(tmp_path / "kernel.zarr", mode="r")
    tiles = group[group.attrs["name"]]["tiles"]
    assert_allclose(tiles[:1024], kernel_matrix(X[:1024], X), atol=1e-12)
    assert np.isnan(tiles[1024:, :1024]).all()
    assert tiles.metadata.to_dict()["codecs"][-1]["name"] == "crc32c"


@pytest.mark.parametrize("damage", ["deleted", "truncated", "flipped"])
def test_a_damaged_tile_is_noticed_and_mended(tmp_path, damage):
    expected = fit(tmp_path).eigenvalues_
    chunk = next(tmp_path.glob("kernel.zarr/*/tiles/c/0/1"))
    content = bytearray(chunk.read_bytes())
    content[100] ^= 4
    chunk.write_bytes(content if damage == "flipped" else content[:99])
    if damage == "deleted":
        chunk.unlink()
    with pytest.raises(InputError, match="unfinished or damaged"):
        open_kernel(tmp_path / "kernel.zarr").compute()
    assert_allclose(fit(tmp_path).eigenvalues_, expected, rtol=1e-13)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr"), kernel_matrix(X, X), atol=1e-12)


def test_a_store_is_reused_only_for_the_same_kernel(tmp_path):
    fit(tmp_path)
    written, opened = chunk_times(tmp_path), open_kernel(tmp_path / "kernel.zarr")
    fit(tmp_path, k=5)
    assert chunk_times(tmp_path) == written
    changed = X.copy()
    changed[1000, 1] += 1
    Reference(changed).assert_solved_by(fit(tmp_path, changed), 1e-10)
    Reference(changed, gamma=0.3).assert_solved_by(fit(tmp_path, changed, gamma=0.3), 1e-10)
    with pytest.raises(InputError, match="replaced the kernel"):
        opened.compute()


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "kernel.zarr").mkdir()
    (tmp_path / "kernel.zarr/thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        fit(tmp_path)
    assert [path.name for path in (tmp_path / "kernel.zarr").iterdir()] == ["thesis.txt"]


def test_a_work_dir_serves_one_run_at_a_time(tmp_path):
    with FileLock(tmp_path / "scalekpca.lock"), pytest.raises(InputError, match="Another run"):
        fit(tmp_path)


def test_a_temporary_store_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fit(None)
    assert not list(tmp_path.iterdir())


def test_opening_a_wrong_path_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="not a scalekpca kernel store"):
        open_kernel(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


def test_a_newer_store_is_refused(tmp_path):
    fit(tmp_path)
    label = tmp_path / "kernel.zarr/zarr.json"
    metadata = json.loads(label.read_text())
    metadata["attributes"]["version"] += 1
    label.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="newer scalekpca"):
        open_kernel(label.parent)
