"""The exact method with the RBF kernel, beside scikit-learn and beside the hardware's limit."""

from functools import partial

import datasets
import numpy as np
from dask.system import CPU_COUNT
from harness import Line, Run, error, measure, variances
from sklearn import decomposition
from sklearn.datasets import make_swiss_roll

from scalekpca import Compute, KernelPCA
from scalekpca.decomposition.exact.route import planner_for
from scalekpca.kernels import RBF
from scalekpca.kernels.exp2 import exp2_minus
from scalekpca.operators.sweep import TiledKernel
from scalekpca.operators.tiles import TileSource
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import blas_threads
from scalekpca.runtime.session import open_session

DECAYS = {"fast": 2, "slow": 0.5}


def fastest(runs, tol):
    """The name and run of the fastest that is accurate, or else of the most accurate."""
    return min(runs.items(), key=lambda item: (max(item[1].error, tol), item[1].seconds))


def compare(name, X, k, target=2):
    """Up to 2,000 rows both sides solve to float64's limit, and above to 1e-4 from float32 rows."""
    solvers, tol = (("arpack", "dense"), 0) if len(X) <= 2000 else (("arpack", "randomized"), 1e-4)
    X, kernel = (
        X.astype(np.float32 if tol else float),
        {"kernel": "rbf", "gamma": datasets.gamma(X)},
    )
    true = datasets.eigenvalues(f"{name}-{X.shape[1]}", X, k, **kernel)

    def run(kind, **options):
        fit = measure(lambda: kind(k, **kernel, **options).fit_transform(X), seconds=5)
        return fit.judged(lambda scores: error(variances(scores), true))

    ours = run(KernelPCA)
    runs = {s: run(decomposition.KernelPCA, eigen_solver=s, tol=tol) for s in solvers}
    solver, theirs = fastest(runs, tol or 1e-9)
    target = target or theirs.seconds / max(1.1 * theirs.seconds, theirs.seconds + 0.005)
    return Line(f"{name}, {len(X):,} x {X.shape[1]:,}, k = {k}", solver, theirs, ours, target)


def exact():
    for name, target in (("flights", 5), ("fashion", 3)):
        for k in (10, 50):
            yield compare(name, datasets.load(name, 20_000), k, target)
    for n, d, k in [(5000, 3, 2), (5000, 100, 10), (5000, 3000, 10), (5000, 30, 500)]:
        for name, decay in DECAYS.items():
            yield compare(name, datasets.generated(n, d, decay), k)
    for name, decay in DECAYS.items():
        yield compare(name, datasets.generated(12_000, 300, decay), 100)
    yield compare("Swiss roll", make_swiss_roll(30_000, noise=0.3, random_state=0)[0], 10)


def small():
    """The target is to be at most 5 ms or 10% slower."""
    for n, d, k in [(200, 3, 2), (200, 3000, 10), (500, 30, 10), (1000, 100, 50), (2000, 10, 2)]:
        for name, decay in DECAYS.items():
            yield compare(name, datasets.generated(n, d, decay), k, None)
    yield compare("flights", datasets.load("flights", 2000), 500, None)
    yield compare("fashion", datasets.load("fashion", 2000), 10, None)


def transform():
    """After fitting 20,000 rows. The error is the largest in a score, over their deviation."""
    for name in ("flights", "fashion"):
        X = datasets.load(name, 40_000).astype(np.float32)
        train, kernel = X[:20_000], {"kernel": "rbf", "gamma": datasets.gamma(X)}
        true = KernelPCA(10, tol=1e-9, **kernel).fit(train).transform(X[-200:].astype(float))
        peer = decomposition.KernelPCA(10, eigen_solver="arpack", tol=1e-4, **kernel)
        models = peer.fit(train), KernelPCA(10, **kernel).fit(train)

        def wrong(scores, true=true):
            return np.abs(scores[-200:] - true[-len(scores) :]).max() / true.std()

        for count, target in ((20_000, 5), (1, 1)):
            runs = (measure(m.transform, X[-count:], most=30).judged(wrong) for m in models)
            yield Line(f"transform {count:,} of {name}", "scikit-learn", *runs, target)


def sweep():
    """One float32 sweep of 15 vectors, beside its arithmetic at the best rates of single tiles."""
    for n, d, target in ((40_000, 16, 0.7), (20_000, 784, 0.85)):
        X, kernel = datasets.generated(n, d, 1), RBF(0.05)
        with open_session(Compute(kernel_storage="recompute")) as session:
            settings = Settings(n_components=10, kernel=kernel)
            plan = planner_for(Rows.of(X), settings, session).plan("float32")
            source = TileSource(kernel, "float32", plan.tile)
            operator = TiledKernel(Rows.of(X), source, plan.panel, False, session.executor)
            ours = measure(operator.times, np.random.default_rng(0).normal(size=(n, 16)), seconds=8)
        limit = Run(n * n / 2 * _entry_seconds(d) / CPU_COUNT, 0)
        yield Line(f"one sweep, {n:,} x {d}", "the limit", limit, ours, target)


def _entry_seconds(d):
    """A core's time for each of the four steps, at whatever tile size suits that step best."""
    times = []
    with blas_threads(1):
        for side in (256, 384, 640, 1024):
            left, right = np.random.default_rng(0).random((2, side, d + 2), np.float32)
            tile, vectors = np.zeros((side, side), np.float32), np.ones((side, 16), np.float32)
            steps = [
                partial(exp2_minus, tile, 0),
                partial(np.matmul, left, right.T, out=tile),
                partial(np.matmul, tile, vectors),
                partial(np.matmul, tile.T, vectors),
            ]
            times.append([measure(step, most=30).seconds / side**2 for step in steps])
    return np.min(times, axis=0).sum()
