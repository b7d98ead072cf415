import dask.array as da
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from scalekpca import Compute, KernelFisher, load
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.errors import InputError
from scalekpca.operators.coordinates import Coordinates
from tests.reference import Reference, blobs


def rings(n, seed):
    X = blobs(n, 3, seed)
    return X, np.digitize(np.hypot(X[:, 0], X[:, 1]) + 0.3 * X[:, 2], [1.3, 2.5])


def discriminants(X, y, new, alpha, count=None, **kernel):
    """Regularised Fisher directions among all kernel components, as a generalised eigenproblem."""
    reference = Reference(X, **kernel)
    count = count or int((reference.values > 1e-9).sum())
    features = reference.scores(X, count)
    means = np.array([features[y == c].mean(axis=0) for c in np.unique(y)])[y]
    within = (features - means).T @ (features - means) + alpha * np.eye(count)
    ratios, axes = scipy.linalg.eigh(means.T @ means, within)
    return ratios[:-3:-1], reference.scores(new, count) @ axes[:, :-3:-1] * np.sqrt(len(X))


@pytest.mark.parametrize(
    ("n", "settings", "tol"),
    [
        (400, {}, 1e-5),
        (400, {"n_kpca_components": 12}, 1e-8),
        (2100, {"method": "exact", "n_landmarks": 30}, 0.01),
        (2100, {}, 0.01),
        (2100, {"landmarks": "rpcholesky"}, 0.01),
    ],
)
def test_coordinates_match_the_dense_reference(n, settings, tol, tmp_path):
    (X, y), new = rings(n, 0), 0.7 * blobs(30, 3, seed=1)
    KernelFisher(gamma=0.1, alpha=0.5, **settings).fit(X, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    ratios, expected = discriminants(X, y, new, 0.5, settings.get("n_kpca_components"), gamma=0.1)
    found = model.transform(new)
    assert_allclose(model.eigenvalues_, ratios, rtol=tol)
    assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=3 * tol)
    assert model.get_params() == KernelFisher(gamma=0.1, alpha=0.5, **settings).get_params()


def test_an_exact_fit_needs_no_room_for_every_rows_features(monkeypatch):
    X, y = rings(2100, 0)
    model = KernelFisher(gamma=1.0, alpha=0.5, method="exact", n_landmarks=100)
    holding, times, holds = Planner.holding, Coordinates.times, []
    monkeypatch.setattr(
        Coordinates, "times", lambda axes, x: holds.append(axes.held is not None) or times(axes, x)
    )
    held = model.fit(X, y).transform(X[:50])
    assert set(holds) == {True}
    holds.clear()
    monkeypatch.setattr(Planner, "holding", lambda planner, _: holding(planner, 10**15))
    assert_allclose(model.fit(X, y).transform(X[:50]), held, atol=0.01)
    assert set(holds) == {False}


@pytest.mark.parametrize("asked", [{"method": "nystrom"}, {"landmarks": "uniform"}])
@pytest.mark.parametrize("kernel", ["linear", "cosine"])
def test_landmarks_can_stand_in_for_the_covariance(kernel, asked):
    X, y = rings(2100, 0)
    exact, nystrom = (KernelFisher(kernel, **more).fit(X, y) for more in ({}, asked))
    assert (exact.method_, nystrom.method_) == ("exact", "nystrom")
    assert_allclose(nystrom.eigenvalues_, exact.eigenvalues_, rtol=0.02)


def test_the_linear_kernel_is_linear_discriminant_analysis():
    X, y = load_wine(return_X_y=True)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    model = KernelFisher("linear", alpha=0, standardize=True).fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def test_held_out_accuracy_is_that_of_leaving_each_row_out():
    X, y = make_moons(80, noise=0.35, random_state=0)
    settings = {"gamma": 4, "alpha": 1e-3, "priors": "uniform"}
    right = [
        KernelFisher(**settings).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]]) == y[i]
        for i in range(80)
    ]
    model = KernelFisher(**settings).fit(X, y)
    assert model.score(X, y) > np.mean(right) + 0.1
    assert model.held_out_accuracy_ == pytest.approx(np.mean(right), abs=0.03)


def test_the_chosen_ridge_gives_honest_probabilities_on_noisy_classes():
    (X, y), (new, truth) = (make_moons(n, noise=0.35, random_state=n) for n in (300, 4000))
    model = KernelFisher(gamma=3).fit(X, y)
    assert model.score(new, truth) > KernelFisher(gamma=3, alpha=1e-6).fit(X, y).score(new, truth)
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(
        model.score(new, truth), abs=0.04
    )


@pytest.mark.parametrize("repeats", [1, 600])
@pytest.mark.parametrize("alpha", ["auto", 0])
def test_xor_separates_though_the_within_class_scatter_is_singular(repeats, alpha):
    X, y = (
        np.tile([[1, 1], [-1, -1], [1, -1], [-1, 1]], (repeats, 1)),
        ["a", "a", "b", "b"] * repeats,
    )
    model = KernelFisher("poly", degree=2, alpha=alpha).fit(X, y)
    assert model.predict(X).tolist() == y and np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("form", ["dask", "cluster", "sparse"])
def test_a_rare_class_with_text_labels_sorted_to_the_end(form, client):
    def data(n, seed):
        X = blobs(n, 3, seed)
        X[-12:] = 0.3 * X[-12:] + [0, 0, 3]
        return X, np.array(["common"] * (n - 12) + ["=rare"] * 12, dtype=object)

    (X, y), (new, truth) = data(12_000, 0), data(2000, 1)
    if form == "sparse":
        X, new = (
            scipy.sparse.hstack([part, scipy.sparse.csr_array((len(part), 500))]).tocsr()
            for part in (X, new)
        )
    else:
        X, y, new = (da.from_array(part, chunks=1700) for part in (X, y, new))
    compute = Compute(scheduler=client if form == "cluster" else None)
    model = KernelFisher(n_landmarks=150, compute=compute).fit(X, y)
    assert_array_equal(model.predict(new), truth)


def test_what_is_wrong_is_named():
    X, y = rings(4100, 0)
    for settings, labels, message in [
        ({}, y[:5], "one label for each"),
        ({}, 0 * y, "only one class"),
        ({}, X[:, 0], "continuous"),
        ({}, [None, *map(str, y[1:])], "row 0 .* is missing"),
        ({"kernel": "sigmoid"}, y, "n_kpca_components"),
        (
            {"n_landmarks": 4000, "compute": Compute(memory_limit="200MB")},
            y,
            "n_landmarks to at most",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            KernelFisher(**settings).fit(X, labels)


@pytest.mark.parametrize("n", [1500, 20_000])
def test_probabilities_of_a_rare_class_beat_its_prior(n):
    rng = np.random.default_rng(1)
    y = (rng.random(n + 20_000) < 0.01).astype(int)
    X = rng.normal(size=(len(y), 5)) + np.outer(y, [2.8, 0, 0, 0, 0])
    chances = KernelFisher().fit(X[:n], y[:n]).predict_proba(X[n:])
    assert log_loss(y[n:], chances) < 0.7 * log_loss(y[n:], np.full(20_000, 0.01))


def test_a_class_of_one_row_cannot_be_right_when_left_out():
    X = blobs(60)
    assert not KernelFisher().fit(X, np.r_[1:11, [0] * 50]).confusion_matrix_.diagonal()[1:].any()
    with pytest.raises(InputError, match="ids or measurements"):
        KernelFisher().fit(X, np.arange(60))


def test_the_linear_discriminant_ignores_units():
    X, y = blobs(2000, 2), np.arange(2000) % 2
    X[:, 0] += 9 * y
    assert KernelFisher("linear").fit(X * [1, 1e9], y).score(X * [1, 1e9], y) > 0.97
