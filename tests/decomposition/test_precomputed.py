import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, load
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.hard_cases import CASES, C
from tests.reference import Reference, blobs, kernel_matrix

X, NEW = blobs(2300), blobs(30, seed=1)


@pytest.fixture(scope="module")
def reference():
    return Reference(X, gamma=0.1)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, lambda K: da.from_array(K, 3)])
def test_the_cross(form):
    model = KernelPCA(kernel="precomputed").fit(form(C @ C.T))
    assert_allclose(model.eigenvalues_, [8, 2])
    assert_allclose(model.transform(form(C @ C.T)), C, atol=1e-12)


@pytest.mark.parametrize("name", ["sigmoid", "five distinct rows", "tied pairs", "beyond float32"])
@pytest.mark.parametrize("solver", ["dense", "block", "arpack"])
@pytest.mark.filterwarnings("ignore:The kernel is indefinite")
def test_hard_cases(name, solver):
    case = CASES[name]
    model = KernelPCA(len(case.values), kernel="precomputed", eigen_solver=solver)
    model.fit(kernel_matrix(case.X, case.X, **case.settings))
    assert_allclose(model.eigenvalues_, case.values, rtol=2e-6)


@pytest.mark.parametrize("form", ["float32", "zarr", "dask", "cluster"])
def test_ragged_chunks(form, reference, tmp_path, request):
    K, compute = reference.K, None
    if form == "float32":
        K = K.astype(np.float32)
    elif form == "dask":
        K = da.from_array(K, chunks=((1100, 1200), (1000, 1150, 150)))
    else:
        K = zarr.create_array(tmp_path / "K", data=K, chunks=(1100, 1050), compressors=None)
    if form == "cluster":
        compute = Compute(scheduler=request.getfixturevalue("client"))
    model = KernelPCA(4, kernel="precomputed", compute=compute).fit(K)
    reference.assert_solved_by(model, 1e-4)
    assert_allclose(
        model.explained_variance_ratio_, reference.values[:4] / reference.values.sum(), 1e-4
    )
    model.save(tmp_path / "model")
    scores = load(tmp_path / "model").transform(kernel_matrix(NEW, X, gamma=0.1))
    assert_allclose(scores, reference.scores(NEW, 4), atol=1e-4)


def test_a_matrix_larger_than_the_memory_limit():
    rows = da.from_array(blobs(5000), chunks=(250, 4))
    compute = Compute(memory_limit="100MB", n_workers=1)
    tracemalloc.start()
    model = KernelPCA(2, kernel="precomputed", compute=compute).fit(
        rows @ rows.T.rechunk((4, 2500))
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(4999 * np.cov(blobs(5000).T))[:1:-1])


def test_as_a_job(cli):
    np.savetxt("K.csv", kernel_matrix(X[:60], X[:60], gamma=0.1), delimiter=",")
    np.save("new.npy", kernel_matrix(NEW, X[:60], gamma=0.1))
    assert cli("fit", "K.csv", "-o", "out", "-k", 0.7, "--set=model.kernel=precomputed")[0] == 0
    assert cli("transform", "out/model.zarr", "new.npy", "-o", "s.npy")[0] == 0
    scores = np.load("s.npy")
    assert_allclose(scores, Reference(X[:60], gamma=0.1).scores(NEW, scores.shape[1]), atol=1e-9)


def test_what_is_wrong_is_named(reference):
    model, K = KernelPCA(2, kernel="precomputed"), reference.K.copy()
    with pytest.raises(InputError, match="square"):
        model.fit(X)
    with pytest.raises(InputError, match="row's with itself"):
        model.fit(C @ C.T).reconstruction_error(C @ C.T)
    with pytest.warns(ScaleKPCAWarning, match="indefinite"):
        model.fit(-K[:50, :50])
    K[1234] *= 1.01
    with pytest.raises(InputError, match="not symmetric"):
        model.fit(K)
    K[7, 2222] = np.nan
    with pytest.raises(InputError, match="row 7, column 2222"):
        model.fit(da.from_array(K, chunks=1100))
