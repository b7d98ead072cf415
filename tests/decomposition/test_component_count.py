import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import KernelPCA
from scalekpca.errors import ConvergenceError
from tests.hard_cases import RBF, B, C
from tests.reference import Reference

X = np.random.default_rng(0).normal(size=(2200, 6))


@pytest.fixture(scope="module")
def reference():
    return Reference(X, **RBF)


def needed(reference, share):
    return int(np.searchsorted(reference.values.cumsum() / reference.centered.trace(), share)) + 1


@pytest.mark.parametrize("solver", ["auto", "randomized", "arpack"])
@pytest.mark.parametrize("share", [0.1, 0.85])
def test_exact_keeps_the_fewest(share, solver, reference):
    model = KernelPCA(share, eigen_solver=solver, **RBF).fit(X)
    assert model.n_components_ == needed(reference, share)
    reference.assert_solved_by(model, 1e-4)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_a_first_guess_that_is_too_low_is_grown(method, reference, monkeypatch):
    for module in ("exact.fit", "nystrom.growth"):
        monkeypatch.setattr(f"scalekpca.decomposition.{module}.likely_count", lambda *_: 3)
    model = KernelPCA(0.8, method=method, **RBF).fit(X)
    assert model.n_components_ == needed(reference, 0.8)
    assert_allclose(model.eigenvalues_, reference.values[: model.n_components_], rtol=0.02)
    if method == "exact":
        reference.assert_solved_by(model, 1e-4)


def test_nystrom_measures_against_the_whole_trace():
    rows = np.random.default_rng(0).normal(size=(1000, 10))
    model = KernelPCA(0.85, method="nystrom", **RBF).fit(rows)
    assert abs(model.n_components_ - needed(Reference(rows, **RBF), 0.85)) <= 2
    with pytest.raises(ConvergenceError, match=r"50 landmarks hold only 4\d.\d%"):
        KernelPCA(0.85, landmarks="uniform", n_landmarks=50, **RBF).fit(rows)


@pytest.mark.parametrize("route", [{}, {"eigen_solver": "dense"}, {"method": "nystrom"}])
def test_a_share_that_is_met_exactly(route):
    assert [KernelPCA(share, **route).fit(C).n_components_ for share in (0.8, 0.81)] == [1, 2]


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_a_share_near_one_keeps_no_zeros(method):
    model = KernelPCA(1 - 1e-15, method=method, **RBF).fit(np.repeat(B[:5], 500, axis=0))
    assert model.n_components_ == 4
