"""How right the approximate answers are: python benchmarks/accuracy.py [honesty] [digits]"""

import datasets
import numpy as np
from harness import header, main, row
from sklearn import decomposition
from sklearn.datasets import load_digits

from scalekpca import KernelPCA


def honesty_inputs():
    rng, n = np.random.default_rng(0), 40_000
    clusters = (
        rng.normal(size=(n, 8)) + 6 * rng.normal(size=(300, 8))[np.sort(rng.zipf(1.6, n) % 300)]
    )
    rbf = {"kernel": "rbf", "gamma": "scale"}
    yield "flights", datasets.load("flights"), 10, rbf
    yield "flights", datasets.load("flights", n), 50, rbf
    yield "fashion", datasets.load("fashion"), 10, rbf
    yield "flights, poly", datasets.load("flights", n), 10, {"kernel": "poly"}
    yield "normal", rng.normal(size=(n, 16)), 10, rbf
    yield "Student t2", rng.standard_t(2, (n, 10)), 10, rbf | {"gamma": 0.05}
    yield "Cauchy", rng.standard_cauchy((n, 4)), 10, rbf | {"gamma": 0.1}
    yield "log-normal, poly", rng.lognormal(size=(n, 12)), 10, {"kernel": "poly"}
    yield "sorted Zipf clusters", clusters, 20, rbf | {"gamma": 0.02}


def honesty():
    """Ten seeds each at the default approx_tol of 0.01."""
    header("Input", "k", "Landmarks", "Largest true error", "Estimate / true, where true > 1e-4")
    for name, X, k, kernel in honesty_inputs():
        true = datasets.eigenvalues(name, X, k, **kernel)
        fits = [KernelPCA(k, method="nystrom", random_state=s, **kernel).fit(X) for s in range(10)]
        wrong = np.array([np.abs(fit.eigenvalues_ / true - 1) for fit in fits])
        ratios = (np.array([fit.eigenvalue_error_ for fit in fits]) / wrong)[wrong > 1e-4]
        spread = "none above"
        if ratios.size:
            spread = "{:.2f} to {:.1f}, median {:.1f}".format(*np.quantile(ratios, [0, 1, 0.5]))
        counts = "{} to {}".format(*np.sort([fit.n_landmarks_ for fit in fits])[[0, -1]])
        row(f"{name}, {len(X):,} x {X.shape[1]}", k, counts, f"{wrong.max():.1e}", spread)


def digits():
    rng = np.random.default_rng(0)
    images = rng.permutation(load_digits().data / 16)
    train, clean = images[:700], images[700:]
    noisy, settings = clean + rng.normal(0, 0.25, clean.shape), {"kernel": "rbf", "gamma": 0.03}

    def there_and_back(model):
        return np.mean((model.fit(train).inverse_transform(model.transform(noisy)) - clean) ** 2)

    header("Digits", "Mean squared error")
    row("The best linear PCA", f"{min(there_and_back(KernelPCA(k)) for k in range(1, 64)):.4f}")
    for name, kind in (
        ("scikit-learn's inverse", decomposition.KernelPCA),
        ("Our inverse", KernelPCA),
    ):
        row(name, f"{there_and_back(kind(32, fit_inverse_transform=True, **settings)):.4f}")
    denoised = KernelPCA(32, **settings).fit(train).denoise(noisy)
    row("denoise", f"{np.mean((denoised - clean) ** 2):.4f}")


if __name__ == "__main__":
    main(honesty, digits)
