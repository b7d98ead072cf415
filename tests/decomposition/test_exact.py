from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelPCA
from scalekpca.errors import ConvergenceError, InputError, ScaleKPCAWarning
from tests.reference import Reference, blobs

X = blobs(2077, 6)  # no multiple of any tile size
RBF = {"kernel": "rbf", "gamma": 0.15}


@cache
def reference():
    return Reference(X, **RBF)


@pytest.mark.parametrize("storage", ["recompute", "memory", "zarr"])
@pytest.mark.parametrize("solver", ["block", "arpack", "randomized", "dense"])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_tol_holds_for_every_solver_storage_and_scheduler(solver, storage, on_cluster, request):
    scheduler = request.getfixturevalue("client") if on_cluster else "threads"
    compute = Compute(kernel_storage=storage, scheduler=scheduler)
    model = KernelPCA(6, eigen_solver=solver, compute=compute, **RBF).fit(X)
    reference().assert_solved_by(model, 1e-4)
    assert_allclose(model.transform(X[:50] + 1), reference().scores(X[:50] + 1, 6), atol=3e-4)
    shares = reference().values[:6] / reference().centered.trace()
    assert_allclose(model.explained_variance_ratio_, shares, rtol=1e-5)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6, 1e-9, 0])
@pytest.mark.parametrize("k", [1, 40])
def test_reported_residuals_cover_the_true_ones(tol, k):
    model = KernelPCA(k, tol=tol, **RBF).fit(X)
    reference().assert_solved_by(model, tol or 1e-11)
    vectors, values = model.eigenvectors_, model.eigenvalues_
    true = np.linalg.norm(reference().centered @ vectors - vectors * values, axis=0) / values
    assert (true <= model.residuals_).all()
    assert (model.residuals_ <= (tol or 1e-11)).all()


@pytest.mark.filterwarnings("ignore:The kernel is indefinite")
@given(
    n=st.integers(12, 420),
    d=st.integers(3, 9),
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid", "cosine"]),
    solver=st.sampled_from(["auto", "block", "arpack", "randomized"]),
    tol=st.sampled_from([1e-4, 1e-8]),
    seed=st.integers(0, 999),
)
def test_tol_holds_on_heavy_tailed_rows(n, d, kernel, solver, tol, seed):
    rows = np.random.default_rng(seed).standard_t(3, size=(n, d))
    model = KernelPCA(3, kernel=kernel, eigen_solver=solver, tol=tol, random_state=seed).fit(rows)
    Reference(rows, kernel=kernel).assert_solved_by(model, tol)


@pytest.mark.parametrize("scheduler", ["processes", "address"])
def test_clusters_are_started_or_joined(scheduler, client):
    scheduler = client.scheduler.address if scheduler == "address" else scheduler
    model = KernelPCA(3, compute=Compute(scheduler=scheduler, n_workers=2), **RBF).fit(X)
    reference().assert_solved_by(model, 1e-4)


def test_a_warm_start_takes_few_sweeps_and_repeats_exactly():
    compute = Compute(kernel_storage="recompute")  # so few held tiles would not be worth one
    first, second = (KernelPCA(10, compute=compute, **RBF).fit(X) for _ in range(2))
    assert first.n_passes_ <= 4
    assert_array_equal(first.eigenvectors_, second.eigenvectors_)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_warm_start_that_is_not_held_costs_no_sweep(on_cluster, request, monkeypatch):
    scheduler = request.getfixturevalue("client") if on_cluster else "threads"
    model = KernelPCA(10, compute=Compute(kernel_storage="recompute", scheduler=scheduler), **RBF)
    sweeps = []
    for holds in (True, False):
        monkeypatch.setattr("scalekpca.decomposition.exact.planner._LEVELS", [(3, 0.4, holds)])
        reference().assert_solved_by(model.fit(X), 1e-4)
        sweeps.append(model.n_passes_)
    assert sweeps[0] == sweeps[1] < model.set_params(eigen_solver="randomized").fit(X).n_passes_


def test_too_few_sweeps_is_an_error():
    with pytest.raises(ConvergenceError, match="Raise max_iter"):
        KernelPCA(10, max_iter=1, tol=1e-10, **RBF).fit(X)


def test_a_tol_beyond_float64_is_said():
    with pytest.warns(ScaleKPCAWarning, match="even in float64"):
        KernelPCA(2, tol=1e-20, **RBF).fit(X[:400])


@pytest.mark.parametrize("settings", [{"degree": 400, "gamma": 100}, {"degree": 2.5, "coef0": -1}])
def test_a_kernel_that_is_not_finite_is_refused(settings):
    with pytest.raises(InputError, match="overflows or is undefined"):
        KernelPCA(2, kernel="poly", **settings).fit(X)
