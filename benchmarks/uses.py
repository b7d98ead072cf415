"""Monitoring, denoising, Fisher's discriminant, clustering and tuning. `outliers` needs pyod.

python benchmarks/uses.py [million] [fisher] [outliers] [digits] [rings]
"""

import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from harness import best_of, header, main, row, run_job
from sklearn import decomposition
from sklearn.datasets import load_digits, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from scalekpca import KernelFisher, KernelKMeans, KernelMonitor, KernelPCA, tune


def million():
    """The class is whether the arrival was later than most."""
    X = datasets.million_flights()
    header("Section, on 1,000,000 x 13", "Time", "Process peak, of 1 GB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        table = pd.DataFrame(X).add_prefix("x").assign(late=X[:, 7] > np.median(X[:, 7]))
        table.to_parquet(path, row_group_size=100_000)
        for section in (
            "model.n_components=10",
            "monitor={}",
            "denoise={}",
            "fisher={}",
            "clustering.n_clusters=8",
            "tune={}",
        ):
            seconds, summary = run_job(
                path, "input.label=late", "compute.memory_limit=1GB", section
            )
            name = section.split("=")[0].split(".")[0].replace("model", "none")
            row(name, f"{seconds:.1f} s", f"{summary['peak_memory_bytes'] / 1e6:.0f} MB")


def fisher():
    X, y = datasets.load("fashion"), np.load(datasets.path("fashion_labels.npy"))
    gamma, train, test = datasets.gamma(X), slice(60_000), slice(60_000, None)
    header("Fashion, 60,000", "Fit", "Test accuracy", "Ratio")
    single = X.astype(np.float32)
    peer = make_pipeline(
        Nystroem(gamma=gamma, n_components=3000, random_state=0),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4),
    )
    theirs = best_of(1, peer.fit, single[train], y[train])[0]
    row("Nystroem + LDA", f"{theirs:.1f} s", f"{peer.score(single[test], y[test]):.2%}", "")
    for width, seed in ((gamma, 0), (gamma, 1), (gamma, 2), ("median", 0)):
        seconds, model = best_of(
            1, KernelFisher(gamma=width, random_state=seed).fit, X[train], y[train]
        )
        name = f"KernelFisher, seed {seed}" + ", median gamma" * isinstance(width, str)
        row(
            name,
            f"{seconds:.1f} s",
            f"{model.score(X[test], y[test]):.2%}",
            f"{theirs / seconds:.1f}x",
        )


def outliers():
    from pyod.models.kpca import KPCA

    X = datasets.load("flights", 20_000)
    train, new, single = X[:10_000], X[10_000:], X.astype(np.float32)
    settings = {"n_components": 10, "kernel": "rbf", "gamma": datasets.gamma(X)}
    fitting, monitor = best_of(2, KernelMonitor(KernelPCA(**settings)).fit, train)
    scoring, spe = best_of(2, monitor.spe, new)
    peers = (KPCA(eigen_solver=solver, tol=1e-4, **settings) for solver in ("arpack", "randomized"))
    their_fit, peer = min(
        (best_of(1, p.fit, single[:10_000]) for p in peers), key=lambda run: run[0]
    )
    their_scoring, theirs = best_of(2, peer.decision_function, single[10_000:])
    header("Flights, 10,000", "PyOD", "scalekpca", "Ratio")
    for name, a, b in (("Fit", their_fit, fitting), ("Score 10,000 more", their_scoring, scoring)):
        row(name, f"{a:.2f} s", f"{b:.2f} s", f"{a / b:.1f}x")
    print(f"\nThe scores differ by at most {np.abs(spe - theirs).max():.0e}.")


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


def rings():
    X, ring = make_circles(10**6, noise=0.05, factor=0.3, random_state=0)
    header("Two rings, two components", "Time", "Rows right")
    seconds, tuned = best_of(1, tune, X, ring)
    for name, settings in (
        ("median rule", {"kernel": "rbf", "gamma": "median"}),
        ("tuned", tuned.best_params),
    ):
        scores = KernelPCA(**{"n_components": 2} | settings).fit_transform(X[:20_000])
        right = LogisticRegression().fit(scores, ring[:20_000]).score(scores, ring[:20_000])
        row(f"A linear classifier, {name}", f"{seconds:.1f} s" * (name == "tuned"), f"{right:.1%}")
    kpca = KernelPCA(2, kernel="rbf", gamma=1.5, standardize=True)
    seconds, model = best_of(1, KernelKMeans(kpca, 2).fit, X)
    agreeing = np.mean(model.labels_ == ring)
    row("KernelKMeans on 1,000,000", f"{seconds:.1f} s", f"{max(agreeing, 1 - agreeing):.3%}")


if __name__ == "__main__":
    main(million, fisher, outliers, digits, rings)
