import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, load
from scalekpca.errors import InputError
from scalekpca.linear import bartlett_dimension, pca_from_covariance
from tests.hard_cases import CASES, B, C, check_exact
from tests.reference import Reference, blobs

ROUTES = [{}, {"eigen_solver": "dense"}, {"method": "nystrom"}]


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize("name", ["timestamps, linear", "cross"])
def test_hard_cases(name, repeats):
    check_exact(CASES[name], repeats)


@given(st.integers(3, 60), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_any_shape_matches_the_kernel_matrix(extra, d, standardize, seed):
    X = blobs(d + extra, d, seed) + 5
    Z = (X - X.mean(axis=0)) / X.std(axis=0) if standardize else X
    model = KernelPCA(standardize=standardize).fit(da.from_array(X, chunks=7))
    assert model.n_passes_ == 0
    Reference(Z, kernel="linear").assert_solved_by(model, 1e-8)
    assert_allclose((Z - Z.mean(axis=0)) @ model.components_.T, model.transform(X), atol=1e-10)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


@given(st.integers(3, 60), st.integers(2, 8), st.booleans(), st.integers(0, 99))
def test_the_cosine_kernel_matches_its_matrix(extra, d, standardize, seed):
    X, new = blobs(d + extra, d, seed) + 2, blobs(9, d, seed + 1)
    X[1] = new[1] = 0
    Z, scaled = ((x - X.mean(axis=0)) / X.std(axis=0) if standardize else x for x in (X, new))
    model = KernelPCA(2, kernel="cosine", standardize=standardize).fit(da.from_array(X, chunks=7))
    reference = Reference(Z, kernel="cosine")
    assert model.n_passes_ == 0
    reference.assert_solved_by(model, 1e-8)
    assert_allclose(abs(model.transform(new)), abs(reference.scores(scaled, 2)), atol=1e-9)
    assert_allclose(model.reconstruction_error(new), reference.spe(scaled, 2), atol=1e-9)


def test_the_cosine_kernel_is_exact_at_any_size_and_saves_no_rows(tmp_path):
    KernelPCA(3, kernel="cosine").fit(np.tile(B, (300, 1))).save(tmp_path / "model")
    model, reference = load(tmp_path / "model"), Reference(B, kernel="cosine")
    assert model.method_ == "exact"
    assert_allclose(model.eigenvalues_, 300 * reference.values[:3])
    assert_allclose(model.transform(B + 1), reference.scores(B + 1, 3), atol=1e-10)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 50_000


def test_many_wide_sparse_rows_stay_with_nystrom_under_the_cosine_kernel():
    columns = np.minimum(np.random.default_rng(0).zipf(2, 120_000), 2999)
    X = scipy.sparse.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)))
    model = KernelPCA(3, kernel="cosine", compute=Compute(memory_limit="150MB")).fit(X)
    assert (X.shape[1], model.method_) == (3000, "nystrom")
    shares = np.bincount(columns) / len(columns)
    true = len(columns) * np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[:-4:-1]
    assert_allclose(model.eigenvalues_, true, rtol=0.01)


def test_a_million_rows_are_read_twice_and_the_model_is_small(tmp_path):
    reads = []

    def counted(block):
        reads.append(len(block))
        return block

    X = da.from_array(np.tile(B + 1e9, (2500, 1)), chunks=(50_000, 4))
    model = KernelPCA(0.95).fit(X.map_blocks(counted, meta=B[:0]))
    assert_allclose(model.eigenvalues_, 2500 * np.array([1545.5465, 712.2861, 392.2615]), 2e-7)
    assert sum(reads) <= 2 * len(X) + 50_000
    model.save(tmp_path / "model")
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 50_000
    assert_allclose(load(tmp_path / "model").components_, model.components_)


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize("sparse", [False, True])
def test_many_features(sparse, kernel, client):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 720)) * (rng.random((1100, 720)) < 0.05) / np.arange(1, 721) ** 0.5
    model = KernelPCA(4, kernel=kernel, compute=Compute(scheduler=client) if sparse else None)
    model.fit(scipy.sparse.csr_array(X) if sparse else X)
    reference = Reference(X, kernel=kernel)
    reference.assert_solved_by(model, 1e-10)
    assert_allclose(model.reconstruction_error(X[:9]), reference.spe(X[:9], 4))


@pytest.mark.parametrize("route", ROUTES)
def test_residuals_and_the_way_back(route):
    model = KernelPCA(1, **route).fit(C)
    assert_allclose(model.reconstruction_error([*C, (0, 3)]), [0, 0, 1, 1, 9])
    assert_allclose(model.components_, [[1, 0]], atol=1e-12)
    moved, model = C + np.array([10, 20]), KernelPCA(2, **route)
    assert_allclose(model.inverse_transform(model.fit_transform(moved)), moved)
    assert not model.reconstruction_error(moved + 0.3).any()


def test_pca_from_covariance():
    X = blobs(50) @ blobs(4, seed=1)
    axes, model = pca_from_covariance(np.cov(X.T)), KernelPCA().fit(X)
    assert_allclose(axes.explained_variance, Reference(X, kernel="linear").values[:4] / 49)
    assert_allclose(axes.explained_variance_ratio, model.explained_variance_ratio_)
    assert_allclose(abs(axes.components), abs(model.components_))
    for wrong, message in ((X, "square"), ([[1, 2], [2, 1]], "negative"), ([1, 2], "matrix")):
        with pytest.raises(InputError, match=message):
            pca_from_covariance(wrong)


def test_bartlett_finds_the_dimension_and_errs_at_its_level():
    rng = np.random.default_rng(0)
    found = [
        bartlett_dimension(rng.normal(size=(200, 6)) * [5, 3, 1, 1, 1, 1], 0.1) for _ in range(200)
    ]
    assert min(found) == 2
    assert 0.05 < np.mean(np.array(found) > 2) < 0.15
    assert bartlett_dimension(blobs(2000)) == 4


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
def test_wide_sparse_rows_form_neither_matrix(kernel, client):
    rng = np.random.default_rng(0)
    X = rng.random((2100, 2200)) * (rng.random((2100, 2200)) < 2 / np.arange(2, 2202))
    X[5] = 0
    compute = Compute(scheduler=client if kernel == "cosine" else None)
    model = KernelPCA(4, kernel=kernel, compute=compute).fit(scipy.sparse.csr_array(X))
    reference = Reference(X, kernel=kernel)
    assert model._model.report.details["kernel_storage"] == "none"
    reference.assert_solved_by(model, 1e-4)
    assert_allclose(model.reconstruction_error(X[:9]), reference.spe(X[:9], 4), rtol=1e-3)
