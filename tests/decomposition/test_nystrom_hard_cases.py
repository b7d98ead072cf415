import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import KernelPCA
from scalekpca.errors import ScaleKPCAWarning
from tests.hard_cases import CASES, TWO_CLUSTERS, C, L, check_nystrom, two_small_clusters
from tests.reference import Reference


@pytest.mark.parametrize("size", [1, 30_000])
@pytest.mark.parametrize("name", CASES)
def test_right_or_refused(name, size):
    check_nystrom(CASES[name], size)


@pytest.mark.parametrize("seed", range(10))
def test_two_small_clusters_are_found_for_any_seed_and_order(seed):
    X = two_small_clusters()
    if seed % 2:
        X = np.random.default_rng(seed).permutation(X)
    model = KernelPCA(8, kernel="rbf", gamma=0.02, method="nystrom", random_state=seed).fit(X)
    assert_allclose(model.eigenvalues_, TWO_CLUSTERS, rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_estimate_owns_up_to_a_missed_cluster(seed):
    X = two_small_clusters()
    model = KernelPCA(8, kernel="rbf", gamma=0.02, landmarks=X[100:400], random_state=seed)
    with pytest.warns(ScaleKPCAWarning, match="above approx_tol"):
        model.fit(X)
    true = 1 - model.eigenvalues_ / TWO_CLUSTERS
    assert true[6] > 0.5
    assert (model.eigenvalue_error_ >= true / 3)[true > 1e-4].all()
    assert set(model.worst_rows_) <= set(range(24))


def test_centring_is_over_all_rows_not_the_landmarks():
    X = C + np.array([10, 20])
    model = KernelPCA(2, method="nystrom", landmarks=X[[0, 2]])
    assert_allclose(model.fit_transform(X), C, atol=1e-12)
    assert_allclose(model.eigenvalues_, [8, 2])


@pytest.mark.parametrize("seed", range(3))
def test_signs_are_fixed(seed):
    scores = KernelPCA(1, method="nystrom", random_state=seed).fit_transform(L)
    assert_allclose(scores.ravel(), [-4 / 3, -1 / 3, 5 / 3])


@pytest.mark.parametrize("n", [1000, 2500])
def test_shares_of_variance_are_of_the_whole_kernel(n):
    X = np.random.default_rng(0).normal(size=(n, 10))
    model = KernelPCA(50, kernel="rbf", gamma=0.1, landmarks="uniform", n_landmarks=50)
    with pytest.warns(ScaleKPCAWarning, match="above approx_tol"):
        model.fit(X)
    trace = Reference(X, gamma=0.1).centered.trace()
    assert_allclose(model.explained_variance_ratio_, model.eigenvalues_ / trace, rtol=2e-3)
    assert model.explained_variance_ratio_.sum() < 0.5
