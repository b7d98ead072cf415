"""Each use through each interface: the estimator, a job, and two one-thread Dask workers.

A job's peer is a script that reads and writes the same Parquet files. Both are whole processes.
"""

import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import numpy as np
import pandas as pd
import peers
from distributed import Client, LocalCluster
from harness import Line, Run, error, job, measure, peak, python, reset_peak, variances
from sklearn.datasets import make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from scalekpca import KernelFisher, KernelKMeans, KernelMonitor, KernelPCA, tune


class Use(NamedTuple):
    name: str  # of the function in peers.py
    work: str
    peer: str
    X: np.ndarray
    gamma: float
    ours: Callable[[], np.ndarray]
    settings: list[str]  # of the job
    columns: str  # a pattern for those of the job's output that `ours` gives too
    wrong: Callable[[np.ndarray], float]
    y: Any = None
    new: Any = None  # the rows whose results count, if not X


def rbf(k, gamma, **more):
    return KernelPCA(k, kernel="rbf", gamma=gamma, **more)


def fitting(name, peer, X):
    gamma = datasets.gamma(X)
    true = datasets.eigenvalues("flights", X, 10, kernel="rbf", gamma=gamma)
    ours, work = partial(rbf(10, gamma).fit_transform, X), f"{name}, {len(X):,} flights"
    return Use(name, work, peer, X, gamma, ours, [], "pc", lambda s: error(variances(s), true))


def projecting(X, new):
    """The errors are the largest, over the deviation of the true values."""
    gamma = datasets.gamma(X)
    true = rbf(10, gamma, tol=1e-9).fit(X)

    def differing(values):
        return lambda found: np.abs(found.reshape(values.shape) - values).max() / values.std()

    def scores():
        return rbf(10, gamma).fit(X).transform(new)

    def spe():
        return KernelMonitor(rbf(10, gamma)).fit(X).spe(new)

    work, wrong = f"{len(X):,} and {len(new):,} flights", differing(true.transform(new))
    yield Use(
        "transform", f"transform, {work}", "arpack", X, gamma, scores, [], "pc", wrong, new=new
    )
    wrong, section = differing(true.reconstruction_error(new)), ["monitor={}"]
    yield Use("monitor", f"monitor, {work}", "PyOD", X, gamma, spe, section, "spe", wrong, new=new)


def denoising(images):
    """Half-size images, with noise of deviation 0.25 on the second half. The error is squared."""
    X, clean = np.split(images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 196), 2)
    noisy = clean + 0.25 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return Use(
        *("denoise", f"denoise, {len(X):,} and {len(X):,} images", "inverse_transform", X, 0.01),
        ours=lambda: rbf(32, 0.01).fit(X).denoise(noisy),
        settings=["denoise={}", "model.n_components=32"],
        columns="denoised",
        wrong=lambda found: np.mean((found - clean) ** 2),
        new=noisy,
    )


def classifying(images):
    X, new = np.split(images, [60_000])
    y, true = np.split(np.load(datasets.path("fashion_labels.npy")), [60_000])
    gamma = datasets.gamma(X)
    return Use(
        *("fisher", "Fisher, 60,000 and 10,000 images", "Nystroem + LDA", X, gamma),
        ours=lambda: KernelFisher(gamma=gamma).fit(X, y).predict(new),
        settings=["fisher={}", "model.method=nystrom"],  # a job fits the components too
        columns="predicted",
        wrong=lambda found: np.mean(found.ravel().astype(int) != true),
        y=y,
        new=new,
    )


def on_rings():
    """The error is the share of rows put in the wrong ring. Both k-means get 100 landmarks."""
    X, ring = make_circles(10**6, noise=0.05, factor=0.3, random_state=0)
    X = X.astype(np.float32)
    yield Use(
        *("clustering", "k-means, 1,000,000 x 2", "Nystroem + PCA + KMeans", X, 4.0),
        ours=lambda: KernelKMeans(rbf(2, 4.0, n_landmarks=100), 2).fit(X).labels_,
        settings=["clustering.n_clusters=2", "model.n_components=2", "model.n_landmarks=100"],
        columns="cluster",
        wrong=lambda found: 0.5 - abs(np.mean(found.ravel() == ring) - 0.5),
    )
    few, y = X[:10_000], ring[:10_000]
    yield Use(
        *("tune", "tune and fit, 10,000 x 2", "GridSearchCV", few, 1.2),
        ours=lambda: KernelPCA(**tune(few, y, kernels=["rbf"]).best_params).fit_transform(few),
        settings=["tune.kernels=[rbf]", "model.n_components=2"],
        columns="pc",
        wrong=lambda scores: 1 - LinearDiscriminantAnalysis().fit(scores, y).score(scores, y),
        y=y,
    )


def uses():
    flights, images = datasets.load("flights", 20_000), datasets.load("fashion").astype(np.float32)
    yield fitting("exact", "arpack", flights := flights.astype(np.float32))
    yield fitting("nystrom", "Nystroem + PCA", datasets.load("flights").astype(np.float32))
    yield from projecting(*np.split(flights, 2))
    yield denoising(images[:20_000])
    yield classifying(images)
    yield from on_rings()


def as_processes(use):
    """The peer's script, and our job."""
    with tempfile.TemporaryDirectory() as folder:
        source, more, out = (Path(folder, f"{name}.parquet") for name in ("rows", "new", "out"))
        table = pd.DataFrame(use.X).add_prefix("x")
        (table if use.y is None else table.assign(label=use.y)).to_parquet(source)
        pd.DataFrame(use.X[:1] if use.new is None else use.new).add_prefix("x").to_parquet(more)
        script = python(peers.__file__, use.name, use.gamma, source, more, out)
        yield Run(script.seconds, int(script.result), pd.read_parquet(out).to_numpy())

        settings = [f"model.gamma={use.gamma}", "model.standardize=false", *use.settings]
        settings += ["input.label=label"] * (use.y is not None)
        settings += [f"transform.new={more}"] * (use.new is not None)
        name = "embedding.parquet" if use.new is None else "new.parquet"

        def read(results):
            return pd.read_parquet(results / name).filter(like=use.columns).to_numpy()

        yield job(source, *settings, read=read)


@contextmanager
def workers(count):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        rbf(2, 1.0).fit(datasets.generated(3000, 3, 1))  # start-up aside
        yield client


def on_a_cluster(use):
    """The memory is what this process and the workers added, each at its own peak."""
    with workers(2) as client:
        before = sum(client.run(reset_peak).values())
        run = measure(use.ours)
        return run._replace(memory=run.memory + sum(client.run(peak).values()) - before)


def interfaces():
    for use in uses():
        peer = partial(getattr(peers, use.name), use.X, use.gamma, y=use.y, new=use.new)
        theirs = measure(peer).judged(use.wrong)
        yield Line(use.work, use.peer, theirs, measure(use.ours).judged(use.wrong))
        yield Line(f"{use.work}: job", "", *(run.judged(use.wrong) for run in as_processes(use)))
        yield Line(f"{use.work}: cluster", "", theirs, on_a_cluster(use).judged(use.wrong))
