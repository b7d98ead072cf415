import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles

from scalekpca import Compute, KernelKMeans, KernelPCA, load
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.hard_cases import C


@pytest.mark.parametrize(
    ("n", "method"), [(1500, "exact"), (11_000, "exact"), (600_000, "nystrom")]
)
def test_sorted_rings_separate(n, method, tmp_path, client):
    X, ring = make_circles(
        (2 * n // 3, n // 3), noise=0.05, factor=0.3, shuffle=False, random_state=0
    )
    compute = Compute(scheduler=client if n == 11_000 else None)
    kpca = KernelPCA(2, kernel="rbf", gamma=3, method=method, compute=compute)
    model = KernelKMeans(kpca, 2).fit(da.from_array(X, chunks=(n // 7, 2)))
    assert_array_equal(model.labels_, ring)
    scores = model.kpca_.set_params(compute=None).transform(X)
    assert_allclose(
        model.cluster_centers_, [scores[ring == i].mean(axis=0) for i in (0, 1)], atol=1e-4
    )
    model.save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X[::50]), ring[::50])


def test_too_many_clusters():
    with pytest.raises(InputError, match="n_clusters=5"):
        KernelKMeans(KernelPCA(2), 5).fit(C)
    with pytest.warns(ScaleKPCAWarning, match="Only 4 of the 5"):
        KernelKMeans(KernelPCA(2), 5).fit(np.tile(C, (3, 1)))


@pytest.mark.filterwarnings("ignore:Only 3 of the 5")
@pytest.mark.parametrize("seed", range(6))
def test_equal_rows_stay_together(seed):
    X = np.repeat(np.random.default_rng(seed).normal(size=(3, 2)), [70, 50, 30], axis=0)
    model = KernelKMeans(KernelPCA(2, kernel="rbf"), 5).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0] * 70 + [1] * 50 + [2] * 30
