import tracemalloc
import warnings
from functools import cache

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelPCA
from scalekpca.decomposition import route
from scalekpca.decomposition.nystrom import growth
from scalekpca.decomposition.nystrom.plan import NystromPlan
from scalekpca.errors import ConvergenceError, InputError, LimitError, ScaleKPCAWarning
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import open_session
from tests.reference import Reference, blobs, kernel_matrix

RBF = {"kernel": "rbf", "gamma": 0.15}
X = blobs(9000, 5)
FLAT = np.random.default_rng(0).normal(size=(2100, 30))


def generated(name):
    rng = np.random.default_rng(1)
    return {
        "heavy tails": (rng.standard_t(2, (12_000, 6)), {"kernel": "rbf", "gamma": 0.04}),
        "skewed, poly": (rng.lognormal(size=(12_000, 12)), {"kernel": "poly"}),
        "many features": (blobs(12_000, 30), {"kernel": "rbf", "gamma": 0.012}),
    }[name]


@cache
def true_values(name):
    rows, settings = generated(name)
    return KernelPCA(8, **settings).fit(rows).eigenvalues_  # itself tested against the reference


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["heavy tails", "skewed, poly", "many features"])
def test_the_target_is_met_and_the_estimate_is_honest(name, seed):
    rows, settings = generated(name)
    model = KernelPCA(8, method="nystrom", random_state=seed, **settings).fit(rows)
    true = np.abs(1 - model.eigenvalues_ / true_values(name))
    assert model.eigenvalue_error_.max() <= 0.01
    assert true.max() <= 0.02
    assert (model.eigenvalue_error_ >= true / 3)[true > 1e-4].all()


@given(
    st.integers(5, 200), st.sampled_from(["linear", "poly", "rbf", "cosine"]), st.integers(0, 99)
)
def test_with_every_row_a_landmark_it_is_exact(n, kernel, seed):
    rows, new = blobs(n, seed=seed) + 1, blobs(7, seed=100)
    reference = Reference(rows, kernel=kernel)
    for landmarks in ({"landmarks": rows}, {"n_landmarks": n}):
        model = KernelPCA(3, kernel=kernel, method="nystrom", **landmarks).fit(rows)
        reference.assert_solved_by(model, 1e-7)
        assert_allclose(model.transform(new), reference.scores(new, 3), atol=1e-5)


@pytest.mark.parametrize("rule", ["auto", "uniform", "kmeans", "rpcholesky"])
def test_each_rule_grows_to_a_tight_target(rule):
    rows = X[:2400]
    model = KernelPCA(4, method="nystrom", landmarks=rule, approx_tol=1e-5, **RBF).fit(rows)
    assert model.n_landmarks_ > 400
    assert_allclose(model.eigenvalues_, KernelPCA(4, **RBF).fit(rows).eigenvalues_, rtol=2e-5)


def test_given_landmarks_are_in_the_inputs_units_and_may_repeat():
    rows = X * 100 + 7
    options = {"standardize": True, "approx_tol": 0.2, **RBF}
    once = KernelPCA(3, landmarks=rows[:200], **options).fit(rows)
    thrice = KernelPCA(3, landmarks=np.tile(rows[:200], (3, 1)), **options).fit(rows)
    exact = KernelPCA(3, standardize=True, **RBF).fit(rows)
    assert thrice.n_landmarks_ == 200
    assert_allclose(once.eigenvalues_, exact.eigenvalues_, rtol=0.02)
    assert_allclose(thrice.eigenvalues_, once.eigenvalues_, rtol=1e-3)


def test_the_worst_rows_are_those_farthest_from_the_landmarks():
    model = KernelPCA(3, landmarks=X[:300], approx_tol=0.1, **RBF).fit(X)
    across = kernel_matrix(X[:300], X, gamma=0.15)
    inner = np.linalg.solve(kernel_matrix(X[:300], X[:300], gamma=0.15), across)
    expected = np.argsort((across * inner).sum(axis=0))
    assert set(model.worst_rows_[:5]) <= set(expected[:10])


@pytest.mark.parametrize("kind", ["zarr", "dask", "cluster"])
def test_any_source_and_scheduler_gives_the_same_scores(kind, tmp_path, request):
    lazy = da.from_array(X, chunks=((1, 4000, 999, 4000), 2))
    if kind != "dask":
        lazy = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(700, 5))
    compute = Compute(scheduler=request.getfixturevalue("client") if kind == "cluster" else None)
    model = KernelPCA(4, method="nystrom", compute=compute, **RBF)
    scores = model.fit_transform(lazy)
    assert all(isinstance(a, da.Array) for a in (scores, model.eigenvectors_, model.X_fit_))
    expected = KernelPCA(4, method="nystrom", **RBF).fit(X)
    assert_allclose(scores.compute(), expected.transform(X), atol=1e-4)
    assert_allclose(model.eigenvectors_.compute(), expected.eigenvectors_, atol=1e-5)
    assert_allclose(scores.mean(axis=0).compute(), 0, atol=1e-6)


def test_scores_kept_from_the_fit_equal_projected_ones():
    rows = blobs(2500, 120)
    model = KernelPCA(3, kernel="rbf", gamma=1e-4, method="nystrom")
    scores = model.fit_transform(rows)
    assert model.n_passes_ == 1
    assert_allclose(scores, model.transform(rows), atol=1e-6)
    assert_array_equal(scores.max(axis=0), np.abs(scores).max(axis=0))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_sample_of_the_rows_checks_as_well_as_all(kernel, monkeypatch):
    rows = np.random.default_rng(0).standard_t(5, size=(120_000, 8))
    rows[-300:] += 9  # a rare group, which a uniform sample would see only in part
    settings = {"kernel": kernel, "gamma": 0.1, "n_landmarks": 80, "approx_tol": 0.9}
    sampled = KernelPCA(5, **settings).fit(rows)
    monkeypatch.setattr(NystromPlan, "rows_against_probes", len(rows))
    whole = KernelPCA(5, **settings).fit(rows)
    assert_allclose(sampled.residuals_, whole.residuals_, rtol=0.25)
    assert_allclose(sampled.eigenvalue_error_.max(), whole.eigenvalue_error_.max(), rtol=0.25)
    assert_allclose(sampled.explained_variance_ratio_, whole.explained_variance_ratio_, rtol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_block_may_send_no_row_to_the_probes(sparse, monkeypatch):
    rows = scipy.sparse.random_array((9000, 500), density=0.01, rng=0, format="csr")
    monkeypatch.setattr(NystromPlan, "rows_against_probes", 1e-9)
    model = KernelPCA(2, kernel="rbf", n_landmarks=20, approx_tol=0.999)
    with warnings.catch_warnings(action="ignore"):  # so few landmarks are far off
        model.fit(rows if sparse else rows.toarray())
    assert np.isfinite(model.eigenvalue_error_).all()


def test_memory_does_not_grow_with_the_rows():
    def peak(n):
        rows = da.random.default_rng(0).normal(size=(n, 4), chunks=(20_000, 4))
        tracemalloc.start()
        try:
            KernelPCA(4, n_landmarks=60, approx_tol=0.5, compute=Compute(n_workers=1), **RBF).fit(
                rows
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2_300_000) < peak(1_300_000) + 8e6  # one number for each extra row


def test_out_of_reach_names_the_accuracy_and_the_settings(monkeypatch):
    monkeypatch.setattr(growth, "_MOST_LANDMARKS", 600)
    with pytest.raises(ConvergenceError, match=r"error is 0\.\d+.*n_landmarks=\d+.*method='exact'"):
        KernelPCA(3, method="nystrom", **RBF).fit(FLAT)


def test_auto_goes_on_to_exact_only_up_to_its_size(monkeypatch):
    monkeypatch.setattr(route, "_EXACT_UP_TO", 1000)
    with pytest.warns(ScaleKPCAWarning, match="exact method was used instead"):
        model = KernelPCA(3, **RBF).fit(FLAT)
    assert model.method_ == "exact"
    Reference(FLAT, **RBF).assert_solved_by(model, 1e-4)
    monkeypatch.setattr(route, "_FALLBACK_UP_TO", 2000)
    monkeypatch.setattr(growth, "_MOST_LANDMARKS", 600)
    with pytest.raises(ConvergenceError, match="cannot reach"):
        KernelPCA(3, **RBF).fit(FLAT)


@pytest.mark.parametrize(
    ("n", "settings", "method", "unused"),
    [
        (100_000, {}, "exact", None),
        (100_001, {}, "nystrom", None),
        (100_001, {"kernel": "linear"}, "exact", None),
        (100_001, {"kernel": "cosine"}, "exact", None),
        (100_001, {"kernel": "sigmoid"}, "exact", None),
        (100_001, {"kernel": "poly", "coef0": -1}, "exact", None),
        (100_001, {"tol": 1e-3}, "exact", None),
        (100_001, {"eigen_solver": "arpack"}, "exact", None),
        (500, {"n_landmarks": 50}, "nystrom", None),
        (500, {"n_landmarks": 50, "kernel": "sigmoid"}, "exact", "n_landmarks"),
        (500, {"approx_tol": 0.1, "method": "exact"}, "exact", "approx_tol"),
        (500, {"tol": 0.01, "method": "nystrom"}, "nystrom", "tol"),
    ],
)
def test_the_choice_of_method(n, settings, method, unused):
    settings = Settings(**{"n_components": 2, "kernel": "rbf"} | settings)
    with open_session(Compute()) as session:
        chosen = route.choose_route(Rows.of(np.empty((n, 3))), settings, session)
    assert chosen.method == method
    assert [note.split()[0] for note in route.unused_settings(chosen)] == [unused] * bool(unused)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"landmarks": X[:9, :2]}, InputError, "landmarks have 2 features"),
        ({"landmarks": X[:9] * np.nan}, InputError, "rows of finite numbers"),
        ({"landmarks": "kmean"}, InputError, "mean 'kmeans'"),
        ({"n_components": None}, InputError, "Set n_components"),
        ({"n_landmarks": 8000, "compute": Compute(memory_limit="1GB")}, LimitError, "at most"),
    ],
)
def test_wrong_settings_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        KernelPCA(**{"n_components": 2, "method": "nystrom"} | settings).fit(X)
