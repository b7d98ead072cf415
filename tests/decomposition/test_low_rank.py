import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, load
from scalekpca.lowrank.sketch import Sketch
from tests.reference import Reference

SQUARE = np.random.default_rng(0).random((2077, 2)) * [1.5, 1]
RBF = {"kernel": "rbf", "gamma": 1.5}


@pytest.fixture(autouse=True)
def as_if_too_many_rows_to_hold(monkeypatch):
    monkeypatch.setattr(
        "scalekpca.decomposition.exact.planner.Planner._storages", lambda _: ["recompute"]
    )


@pytest.mark.parametrize(
    ("X", "kernel"),
    [(SQUARE, RBF), (SQUARE + 1e6, RBF), (SQUARE, {"kernel": "poly", "gamma": 2, "degree": 4})],
)
def test_the_contract_is_met_with_no_sweep(X, kernel, tmp_path):
    model, reference = KernelPCA(4, **kernel).fit(X), Reference(X, **kernel)
    assert model.n_passes_ == 0
    reference.assert_solved_by(model, 1e-4)
    vectors, values = model.eigenvectors_, model.eigenvalues_
    true = np.linalg.norm(reference.centered @ vectors - vectors * values, axis=0) / values
    assert (true <= model.residuals_).all()
    assert_allclose(model.explained_variance_ratio_, values / reference.centered.trace(), rtol=1e-5)

    model.save(tmp_path / "model.zarr")
    new, loaded = X[:50] + 0.2, load(tmp_path / "model.zarr")
    scores, errors = reference.scores(new, 4), reference.spe(new, 4)
    assert_allclose(loaded.transform(new), scores, atol=1e-4 * scores.std())
    assert_allclose(loaded.reconstruction_error(new), errors, atol=1e-4 * scores.var())


def test_all_rows_decide_and_not_the_sample(monkeypatch):
    monkeypatch.setattr(Sketch, "total_unexplained", 0.0)
    kernel = RBF | {"gamma": 30}
    model = KernelPCA(4, **kernel).fit(SQUARE)
    assert model.n_passes_ > 0
    Reference(SQUARE, **kernel).assert_solved_by(model, 1e-4)


def test_a_named_solver_runs():
    assert KernelPCA(4, eigen_solver="block", **RBF).fit(SQUARE).n_passes_ > 0


def test_on_a_cluster(client):
    model = KernelPCA(4, compute=Compute(scheduler=client), **RBF).fit(SQUARE)
    assert model.n_passes_ == 0
    Reference(SQUARE, **RBF).assert_solved_by(model, 1e-4)


@pytest.mark.parametrize(("d", "k", "gamma", "tol"), [(2, 10, 0.01, 1e-4), (1, 8, 0.5, 1e-2)])
def test_late_components_of_a_steep_spectrum(d, k, gamma, tol):
    X = np.random.default_rng(0).uniform(-1, 1, (2077, d))
    model = KernelPCA(k, kernel="rbf", gamma=gamma, tol=tol).fit(X)
    assert model.n_passes_ == 0
    Reference(X, gamma=gamma).assert_solved_by(model, tol)
    scores = model.eigenvectors_ * np.sqrt(model.eigenvalues_)
    assert (
        np.linalg.norm(model.transform(X) - scores, axis=0) <= tol * model.eigenvalues_**0.5
    ).all()
