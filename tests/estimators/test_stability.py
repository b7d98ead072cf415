"""Answers that do not depend on the limit, the row order, or other threads."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.gaussian_process.kernels import ExpSineSquared, Matern
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from scalekpca import Compute, KernelFisher, KernelKMeans, KernelPCA, load
from scalekpca.errors import InputError, LimitError, ScaleKPCAWarning
from scalekpca.kernels import RBF
from tests.reference import Reference, blobs

X = blobs(300)


def test_a_short_limit_costs_fisher_no_accuracy():
    rows = np.random.default_rng(0).normal(size=(3000, 15))
    labels = np.sin(2 * rows[:, 0]) > rows[:, 1]

    def chances(limit):
        fisher = KernelFisher(compute=Compute(memory_limit=limit, n_workers=4))
        return fisher.fit(rows, labels).predict_proba(rows[:50])

    assert_allclose(chances("120MB"), chances("4GB"), atol=1e-3)
    with pytest.raises(LimitError, match="n_landmarks to at most"):
        chances("60MB")


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_far_cluster_is_found(seed):
    rows = np.random.default_rng(0).normal(0, 0.05, (60_008, 2))
    rows[30_000:] += 1
    rows[-8:] = 40
    labels = KernelKMeans(KernelPCA(2, random_state=seed), 3).fit(rows).labels_
    assert np.bincount(labels).tolist() == [30_000, 30_000, 8]


@pytest.mark.parametrize("unit", [False, True])
def test_the_median_rule_ignores_the_row_order(unit):
    rng = np.random.default_rng(0)
    rows = rng.standard_t(3, size=(3000, 8))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) if unit else 1
    rows = np.r_[rows[:1500], -rows[:1500]]
    model = KernelPCA(1, kernel="rbf", gamma="median", tol=0.1)
    first, second = (model.fit(rng.permutation(rows)).gamma_ for _ in range(2))
    assert first == pytest.approx(second, rel=1e-9)
    assert first == pytest.approx(1 / np.median(pdist(rows, "sqeuclidean")), rel=0.01)


def test_threads_leave_the_process_as_it_was():
    def fit(index):
        KernelKMeans(KernelPCA(2, kernel="rbf"), 3).fit(X)
        KernelFisher().fit(X[:40], X[:40, 0] > 0)

    fit(0)
    with threadpool_limits(2):
        before = list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fit, range(40)))
        assert (warnings.filters, [pool["num_threads"] for pool in threadpool_info()]) == before


class Doubled(RBF):
    def __init__(self, width):
        super().__init__(width)

    def fill(self, left, right, out):
        super().fill(left, right, out)
        out *= 2

    def diagonal(self, rows):
        return 2 * super().diagonal(rows)


def test_a_subclass_of_our_kernel(tmp_path):
    model = KernelPCA(3, kernel=Doubled("median")).fit(X)
    assert_allclose(model.eigenvalues_, 2 * Reference(X, gamma=model.gamma_).values[:3])
    model.save(tmp_path / "model.zarr")
    with pytest.raises(InputError, match="your own kernel, Doubled"):
        load(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr", kernel=Doubled("median"))
    assert_allclose(loaded.transform(X), model.transform(X))


def test_a_formula_that_fits_would_skip_is_refused():
    for hook in "block", "tile":
        kernel = type("Mine", (RBF,), {hook: lambda self, a, b: a @ b.T, "__module__": __name__})()
        with pytest.raises(InputError, match="BlockKernel"):
            KernelPCA(2, kernel=kernel).fit(X)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_gaussian_process_kernels(method, tmp_path):
    kernel = 2 * Matern(3.0)
    model = KernelPCA(3, kernel=kernel, method=method).fit(X)
    assert_allclose(model.eigenvalues_, Reference(X, kernel=kernel).values[:3], rtol=1e-6)
    model.save(tmp_path / "model.zarr")
    assert_allclose(load(tmp_path / "model.zarr", kernel=kernel).transform(X), model.transform(X))
    with pytest.raises(InputError, match="can be indefinite"):
        KernelPCA(3, kernel=kernel + ExpSineSquared(), method="nystrom").fit(X)


def test_compute_can_be_searched():
    shared = Compute(memory_limit="1GB")
    search = GridSearchCV(KernelFisher(compute=shared), {"compute__n_workers": [1, 2]}, cv=2)
    best = search.fit(X, X[:, 0] > 0).best_estimator_
    assert best.compute == Compute(memory_limit="1GB", n_workers=1) and shared.n_workers is None
    both = KernelPCA().set_params(compute__n_workers=1, compute=shared)
    assert both.compute == best.compute
    nested = KernelKMeans(KernelPCA()).set_params(kpca__compute__precision="float64")
    assert nested.get_params()["kpca__compute__precision"] == "float64"


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("settings", "width"),
    [({}, 0), ({"n_components": 2}, 2), ({"n_components": 2, "remove_zero_eig": True}, 0)],
)
def test_zero_components_are_removed_to_the_last(kernel, settings, width, tmp_path):
    model, rows = KernelPCA(kernel=kernel, **settings), np.ones((3, 2))
    with pytest.warns(ScaleKPCAWarning, match="constant"):
        assert model.fit_transform(rows).shape == (3, width)
    model.save(tmp_path / "model.zarr")
    assert load(tmp_path / "model.zarr").transform(rows).shape == (3, width)
