import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

from scalekpca import KernelPCA, load
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.hard_cases import RBF
from tests.reference import Reference, blobs, kernel_matrix

X, NEW = blobs(2200), blobs(40, seed=1)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "cosine"])
@pytest.mark.parametrize(("method", "tol"), [("exact", 1e-4), ("nystrom", 0.03)])
def test_reconstruction_error(kernel, method, tol, tmp_path):
    settings, rows = {"kernel": kernel, "gamma": 0.05}, np.vstack([NEW, NEW[:1] + 100])
    KernelPCA(3, method=method, tol=1e-5 if method == "exact" else "auto", **settings).fit(
        X[:1200]
    ).save(tmp_path / "m")
    expected = Reference(X[:1200], **settings).spe(rows, 3)
    found = load(tmp_path / "m").reconstruction_error(da.from_array(rows, chunks=(9, 4)))
    assert_allclose(found, expected, rtol=tol, atol=tol * np.median(expected))


def test_a_given_alpha_is_kernel_ridge_with_an_intercept():
    rows = X[:300] + 100
    model = KernelPCA(5, fit_inverse_transform=True, alpha=0.1, **RBF)
    scores, new = model.fit_transform(rows), model.transform(NEW + 100)
    system = np.block(
        [
            [kernel_matrix(scores, scores, **RBF) + 0.1 * np.eye(300), np.ones((300, 1))],
            [np.ones(300), 0],
        ]
    )
    solution = np.linalg.solve(system, np.vstack([rows, np.zeros(4)]))
    assert_allclose(
        model.inverse_transform(new),
        kernel_matrix(new, scores, **RBF) @ solution[:-1] + solution[-1],
    )
    assert_allclose(model.X_transformed_fit_, scores)
    assert_allclose(model.dual_coef_, solution[:-1], atol=1e-7)


@pytest.mark.parametrize("n", [500, 60_000])
def test_the_way_back_is_in_the_inputs_units_at_any_size(n, tmp_path):
    units, origin = np.array([1e-3, 1, 1e3, 1e6]), np.array([0, 1e4, -5, 1e9])
    method = "nystrom" if n > 2000 else "exact"
    model = KernelPCA(12, method=method, standardize=True, fit_inverse_transform=True, **RBF)
    model.fit(blobs(n) * units + origin).save(tmp_path / "m")
    back = load(tmp_path / "m").inverse_transform(model.transform(NEW * units + origin))
    assert np.median(np.abs((back - origin) / units - NEW)) < 0.01
    assert len(model.dual_coef_) <= 2000


def test_an_inverse_that_was_not_learned_says_so():
    model = KernelPCA(2, **RBF).fit(X[:50])
    assert not hasattr(model, "dual_coef_")
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        model.inverse_transform(NEW[:, :2])
    with pytest.raises(InputError, match="2 components"):
        KernelPCA(2).fit(X).inverse_transform(NEW)


@pytest.mark.parametrize("settings", [{}, {"method": "nystrom"}, {"kernel": "poly"}])
def test_denoising_digits_beats_the_best_linear_pca(settings):
    rng = np.random.default_rng(0)
    digits = rng.permutation(load_digits().data / 16)
    train, clean = digits[:700], digits[700:1100]
    noisy, mean = clean + rng.normal(0, 0.25, clean.shape), train.mean(axis=0)
    axes = np.linalg.svd(train - mean, full_matrices=False)[2]
    linear = min(
        np.mean(((noisy - mean) @ axes[:k].T @ axes[:k] + mean - clean) ** 2) for k in range(64)
    )
    model = KernelPCA(32, **{"kernel": "rbf", "gamma": 0.03} | settings).fit(train)
    margin = 1.35 if "kernel" in settings else 0.92  # a learned inverse keeps more of the noise
    assert np.mean((model.denoise(noisy) - clean) ** 2) < margin * linear


@pytest.mark.parametrize("gamma", [0.02, 0.3])
def test_the_fixed_point_is_a_peak_of_the_likeness_to_the_projection(gamma):
    reference = Reference(X, gamma=gamma)
    mixtures = reference.scores(NEW, 8) @ (
        reference.vectors[:, :8] / np.sqrt(reference.values[:8])
    ).T + 1 / len(X)
    found = (
        KernelPCA(8, kernel="rbf", gamma=gamma).fit(X + 50).denoise(NEW + 50, return_far=True)[0]
        - 50
    )
    pulls = mixtures * kernel_matrix(found, X, gamma=gamma)
    assert_allclose(pulls @ X / pulls.sum(axis=1, keepdims=True), found, atol=3e-3)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_a_far_row_is_finite_and_flagged(kernel, method):
    model = KernelPCA(3, kernel=kernel, gamma=0.1, method=method).fit(X[:400])
    rows = np.vstack([X[:5], [1e6, 0, 0, 0]])
    denoised, far = model.denoise(rows, return_far=True)
    assert np.isfinite(denoised).all() and far.tolist() == [False] * 5 + [True]
    with pytest.warns(ScaleKPCAWarning, match="1 of the rows"):
        model.denoise(rows)


def test_the_inverse_keeps_the_tails_of_skewed_rows():
    rows = np.exp(np.random.default_rng(0).normal(size=(2001, 4)))
    model = KernelPCA(6, kernel="poly", standardize=True, fit_inverse_transform=True)
    whole, by_landmarks = (
        np.mean((model.inverse_transform(model.fit_transform(x)) - x) ** 2)
        for x in (rows[:2000], rows)
    )
    assert by_landmarks < 1.5 * whole
