"""A CUDA card beside dense PyTorch, and beside this machine's processor.

python benchmarks/gpu.py [sweeps] [lobpcg] [processor] [jobs]

Every time includes moving the rows to the card and the scores back.
"""

import tempfile
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import torch
from harness import header, job, main, measure, megabytes, row, variances

from scalekpca import Compute, KernelPCA

CARD = "cuda"
TOL = 1e-4
CHECKED_ROWS = 70_000


def model(X, device=CARD, k=10, **settings):
    usual = {"kernel": "rbf", "gamma": datasets.gamma(X)}
    return KernelPCA(k, compute=Compute(device=device), **usual | settings)


def residual(X, scores):
    """The largest |Kc v - value v| / value, in float64, from up to 70,000 whole rows of K."""
    gamma, values = datasets.gamma(X), torch.tensor(variances(scores), device=CARD)
    X, vectors = (torch.tensor(a, dtype=torch.float64, device=CARD) for a in (X, scores))
    vectors = (vectors - vectors.mean(axis=0)) / values.sqrt()
    chosen = torch.randperm(len(X), device=CARD)[:CHECKED_ROWS]
    parts = [
        torch.cdist(X[some], X).square_().mul_(-gamma).exp_() @ vectors - values * vectors[some]
        for some in chosen.split(500)
    ]
    left = torch.cat(parts)
    norms = (left - left.mean(axis=0)).norm(dim=0) * (len(X) / len(chosen)) ** 0.5
    return float((norms / values).max())


def sweeps():
    header("Full sweeps", "First call, s", "Seconds", "Target", "Sweeps", "Card MB", "Residual")
    for name, X, target in (
        ("flights", datasets.million_flights().astype("f4"), 10),
        ("fashion", datasets.load("fashion").astype("f4"), 1),
    ):
        kpca = model(X, eigen_solver="block")
        torch.cuda.reset_peak_memory_stats()
        first, best = (measure(kpca.fit_transform, X, most=most) for most in (1, 5))
        times = f"{first.seconds:.2f}", f"{best.seconds:.2f}", target
        peak = megabytes(torch.cuda.max_memory_allocated())
        wrong = f"{residual(X, best.result):.1e}"
        row(f"{name}, {len(X):,} x {X.shape[1]}", *times, kpca.n_passes_, peak, wrong)


def dense_lobpcg(X, gamma, width, tol, k=10):
    rows = torch.tensor(X, device=CARD)
    sizes = gamma * rows.square().sum(axis=1, keepdim=True)
    left = torch.hstack([2 * gamma * rows, -sizes, torch.ones_like(sizes)])
    K = (left @ torch.hstack([rows, torch.ones_like(sizes), -sizes]).T).exp_()
    means = K.mean(axis=1)
    means -= means.mean() / 2
    K.sub_(means).sub_(means[:, None])
    torch.manual_seed(0)
    values, vectors = torch.lobpcg(K, k, n=width, tol=tol, niter=100)
    return (vectors * values.sqrt()).cpu().numpy()


def lobpcg():
    """The peer gets its fastest block width and tolerance among those that meet ours."""
    header("Work", "lobpcg's width, tol", "Seconds", "Ratio", "Target", "Residual")
    for name in ("flights", "fashion"):
        X = datasets.load(name, 50_000).astype("f4")
        judge, peer, tried = partial(residual, X), partial(dense_lobpcg, X, datasets.gamma(X)), {}
        for width in (10, 16, 32):
            for tol in (1e-3, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6):
                if (run := measure(peer, width, tol, most=3).judged(judge)).error <= TOL:
                    tried[width, tol] = run
                    break
        settings, theirs = min(tried.items(), key=lambda item: item[1].seconds)
        ours = measure(model(X).fit_transform, X).judged(judge)
        row(
            f"{name}, 50,000 x {X.shape[1]}",
            "{}, {:g}".format(*settings),
            f"{theirs.seconds:.3f} / {ours.seconds:.3f}",
            f"{theirs.seconds / ours.seconds:.2f}",
            2,
            f"{theirs.error:.1e} / {ours.error:.1e}",
        )


def processor():
    header("Work", "Processor, s", "Card, s", "Ratio", "Scores differ by")
    flights, fashion = (datasets.load(name).astype("f4") for name in ("flights", "fashion"))
    some, few = datasets.load("flights", 50_000).astype("f4"), fashion[:2000]
    fitted = model(fashion).fit(fashion)

    def fit(X, **settings):
        return lambda device: partial(model(X, device, **settings).fit_transform, X)

    def transform(X):
        return lambda device: partial(
            fitted.set_params(compute=Compute(device=device)).transform, X
        )

    for name, call in {
        "Exact, flights, 50,000": fit(some),
        "The same, Laplacian": fit(some, kernel="laplacian"),
        "The same, exponential": fit(some, kernel="exponential"),
        "The same, k = 50": fit(some, k=50),
        "Exact, fashion, 2,000": fit(few),
        "Nyström, flights": fit(flights, method="nystrom"),
        "Nyström, fashion": fit(fashion, method="nystrom"),
        "Transform, fashion, 20,000 by 70,000": transform(fashion[:20_000]),
        "The same, one row": transform(fashion[:1]),
    }.items():
        here, there = (measure(call(device), seconds=2, most=3) for device in ("cpu", CARD))
        apart = np.linalg.norm(here.result - there.result) / np.linalg.norm(here.result)
        times = f"{here.seconds:.3f}", f"{there.seconds:.3f}"
        row(name, *times, f"{here.seconds / there.seconds:.1f}", f"{apart:.0e}")


def jobs():
    header("Job, from start to exit", "Seconds", "Peak MB", "Sweeps")
    exact = "model.eigen_solver=block", "model.gamma=scale", "model.standardize=false"
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), datasets.million_flights())
        for scheduler in ("threads", "processes"):
            run = job(path, *exact, f"compute.device={CARD}", f"compute.scheduler={scheduler}")
            facts = f"{run.seconds:.1f}", megabytes(run.memory), run.result["n_passes"]
            row(f"flights, 1,000,000 x 13, on {scheduler}", *facts)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name(CARD)}, PyTorch {torch.__version__}")
    main(sweeps, lobpcg, processor, jobs)
