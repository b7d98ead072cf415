"""Nyström on whole data sets, beside Nystroem and PCA at the same eigenvalue error."""

from functools import partial

import datasets
import numpy as np
import peers
from harness import Line, error, measure, median, variances

from scalekpca import KernelPCA


def ours(X, gamma, landmarks, seed):
    options = {"n_landmarks": landmarks, "approx_tol": 0.1, "random_state": seed}
    return KernelPCA(10, kernel="rbf", gamma=gamma, **options).fit_transform(X)


def over_seeds(tool, landmarks, true):
    runs = (measure(tool, landmarks, seed) for seed in range(3))
    return median([run.judged(lambda scores: error(variances(scores), true)) for run in runs])


def nystrom():
    """Medians over three seeds. Ours gets the fewest landmarks that match the peer's error."""
    for name, X, their_landmarks, target in [
        ("flights", datasets.load("flights"), 1000, 8),
        ("fashion", datasets.load("fashion"), 2000, 8),
    ]:
        gamma = datasets.gamma(X)
        true = datasets.eigenvalues(name, X, 10, kernel="rbf", gamma=gamma)
        X = X.astype(np.float32)
        theirs = over_seeds(partial(peers.nystrom, X, gamma), their_landmarks, true)
        for landmarks in range(500, their_landmarks, 50):
            if (run := over_seeds(partial(ours, X, gamma), landmarks, true)).error <= theirs.error:
                break
        work = f"Nyström, {name}, {landmarks} landmarks"
        yield Line(work, f"Nystroem({their_landmarks}) + PCA", theirs, run, target)
