import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, open_kernel
from scalekpca.errors import InputError
from tests.hard_cases import C
from tests.reference import Reference, blobs

FRAME = pd.DataFrame(blobs(90), columns=list("abcd"), index=range(100, 190)).astype({"d": int})
EXPECTED = Reference(FRAME.to_numpy()).scores(FRAME.to_numpy(), 2)


def documents(n, vocabulary=410, seed=0):
    rng = np.random.default_rng(seed)
    words = (rng.zipf(1.4, (n, 12)) + 40 * rng.integers(4, size=(n, 1))) % vocabulary
    cells = np.ones(words.size), (np.arange(n).repeat(12), words.ravel())
    return scipy.sparse.csr_array(cells, shape=(n, vocabulary))


def test_a_frame_has_feature_names_and_set_output():
    model = KernelPCA(2, kernel="rbf").set_output(transform="pandas")
    scores = model.fit_transform(FRAME)
    assert list(model.feature_names_in_) == list("abcd")
    assert list(scores.columns) == ["kernelpca0", "kernelpca1"]
    assert scores.index.equals(FRAME.index)
    assert_allclose(scores, EXPECTED, atol=1e-10)
    with pytest.raises(ValueError, match="same order"):
        model.transform(FRAME[list("dcba")])


def test_a_dask_frame_is_streamed():
    lazy = dd.from_pandas(FRAME, npartitions=4)
    model = KernelPCA(2, kernel="rbf").fit(lazy)
    assert list(model.feature_names_in_) == list("abcd")
    assert isinstance(model.transform(lazy), da.Array)
    assert_allclose(model.transform(lazy).compute(), EXPECTED, atol=1e-10)
    assert_allclose(model.set_output(transform="pandas").transform(lazy), EXPECTED, atol=1e-10)
    with pytest.raises(ValueError, match="feature names"):
        model.transform(lazy.rename(columns={"a": "z"}))


@pytest.mark.parametrize("lazy", [False, True])
def test_text_columns_and_missing_cells_are_named(lazy):
    wrap = (lambda frame: dd.from_pandas(frame, npartitions=2)) if lazy else (lambda frame: frame)
    with pytest.raises(InputError, match="not numeric: city"):
        KernelPCA(2).fit(wrap(FRAME.assign(city="Oslo")))
    with pytest.raises(InputError, match="NaN in row 3, column 4"):
        KernelPCA(2).fit(wrap(FRAME.assign(e=pd.array([1, 2, 3, None, 5] * 18, "Int64"))))


def test_a_frame_too_large_to_convert_is_converted_in_parts():
    frame = pd.DataFrame(blobs(200_000, 40)).astype({0: int})
    compute = Compute(memory_limit="50MB", n_workers=1)
    model = KernelPCA(2, kernel="rbf", gamma=1e-3, n_landmarks=60, compute=compute)
    tracemalloc.start()
    try:
        scores = model.fit_transform(frame)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert_allclose(scores[:9], model.transform(frame.to_numpy()[:9]), atol=1e-6)


def test_a_narrow_sparse_matrix_is_like_its_dense_form():
    assert_allclose(KernelPCA(2).fit(scipy.sparse.csr_matrix(C)).eigenvalues_, [8, 2])


@pytest.mark.parametrize("n", [150, 2100])
@pytest.mark.parametrize("kernel", ["linear", "cosine", "poly", "rbf"])
def test_sparse_rows_give_the_dense_answer(kernel, n):
    X, new = documents(n), documents(9, seed=1)
    settings = {"kernel": kernel, "gamma": 0.03}
    reference = Reference(X.toarray(), **settings)
    model = KernelPCA(3, **settings).fit(X.tocoo())
    reference.assert_solved_by(model, 1e-4)
    for rows in (new, new.toarray()):
        assert_allclose(model.transform(rows), reference.scores(new.toarray(), 3), 1e-3, 1e-3)
    approximate = KernelPCA(3, method="nystrom", **settings).fit(X)
    assert_allclose(approximate.eigenvalues_, reference.values[:3], rtol=0.02)


@pytest.mark.parametrize("settings", [{"gamma": "median"}, {"gamma": "scale", "standardize": True}])
def test_sparse_rows_are_scaled_as_dense_ones(settings):
    X, model = documents(200), KernelPCA(3, kernel="rbf", **settings)
    assert_allclose(model.fit(X).transform(X), model.fit(X.toarray()).transform(X), atol=1e-9)


def test_sparse_rows_far_from_zero_lose_no_digits(tmp_path):
    X = documents(60).tolil()
    X[:, 0] = 1e9 + np.arange(60)[:, None] % 3
    compute = Compute(kernel_storage="zarr", work_dir=tmp_path)
    KernelPCA(2, kernel="rbf", gamma=0.03, compute=compute).fit(X)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr"), Reference(X.toarray(), gamma=0.03).K)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_sparse_rows_stay_sparse(method):
    X = documents(2500, vocabulary=300_000)  # 6 GB if dense
    tracemalloc.start()
    try:
        KernelPCA(2, kernel="rbf", gamma="median", method=method).fit(X).transform(X)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
