"""Small inputs on which other tools go wrong, with eigenvalues from direct float64 arithmetic."""

import warnings
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import KernelPCA
from scalekpca.errors import InputError, ScaleKPCAWarning

B = np.random.default_rng(0).normal(size=(400, 4)) * [2, 1.4, 1, 0.5]
C = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])
L = np.array([[0.0], [1], [3]])
RBF = {"kernel": "rbf", "gamma": 0.1}
TWO_CLUSTERS = [694.5578, 683.0707, 68.40806, 26.08477, 25.35799, 17.44036, 12.0, 1.043131]


class Case(NamedTuple):
    X: np.ndarray
    settings: dict
    values: list
    warning: str | None = None


def changed(index, value):
    X = B.copy()
    X[index] = value
    return X


def two_small_clusters():
    X = np.random.default_rng(0).normal(size=(20000, 2))
    X[:12], X[12:24] = [40, 0], [0, 40]
    return X


_angles = np.arange(240) * 2 * np.pi / 240
_bytes = np.random.default_rng(0).integers(0, 256, (400, 16)) // np.arange(1, 17)

CASES = {
    "plain": Case(B, RBF, [59.809236, 38.335600, 29.109171]),
    "timestamps": Case(B + 1e9, RBF, [59.809236, 38.335600, 29.109171]),
    "timestamps, linear": Case(B + 1e9, {}, [1545.5465, 712.2861, 392.2615, 101.9274, 0]),
    "far cluster": Case(
        changed(np.s_[:150, 0], B[:150, 0] + 1e4), RBF, [79.177269, 38.779354, 23.998735]
    ),
    "outlier": Case(changed((0, 0), 1e9), RBF, [59.805173, 38.335657, 29.132108]),
    "tiny gamma": Case(
        B, RBF | {"gamma": 1e-10}, [3091.093e-10, 1424.572e-10, 784.523e-10], "nearly linear"
    ),
    "exponential": Case(B, RBF | {"kernel": "exponential"}, [24.491578, 14.116084, 8.439484]),
    "laplacian": Case(B, RBF | {"kernel": "laplacian"}, [27.093444, 18.976007, 13.351267]),
    "timestamps, exponential": Case(
        B + 1e9, RBF | {"kernel": "exponential"}, [24.491578, 14.116084]
    ),
    "huge gamma": Case(B, RBF | {"gamma": 100}, [1.384941, 1.093445, 1.057569], "gamma.*too large"),
    "five distinct rows": Case(
        np.repeat(B[:5], 80, axis=0), RBF, [97.28169, 47.65813, 19.62117, 5.526403, 0, 0, 0, 0]
    ),
    "sigmoid": Case(
        B,
        {"kernel": "sigmoid", "gamma": 0.5, "coef0": 1},
        [212.690128, 118.114503, 65.944715, 18.804301, 17.237593, 16.458599],
        "indefinite",
    ),
    "mostly negative": Case(
        np.arange(1.0, 5)[:, None],
        {"kernel": "sigmoid", "gamma": 1, "coef0": 0},
        [0.00297669, 0, 0, 0],
        "indefinite",
    ),
    "beyond float32": Case(
        B * 1e4, {"kernel": "poly", "degree": 5, "gamma": 0.25}, [1.741889e45, 3.926119e44]
    ),
    "bytes": Case(_bytes.astype(np.uint8), RBF | {"gamma": 1e-4}, [67.38752, 29.736264, 27.923786]),
    "tied pairs": Case(
        np.c_[np.cos(_angles), np.sin(_angles)],
        RBF | {"gamma": 1},
        [51.664629, 51.664629, 22.377368, 22.377368],
    ),
    "identity": Case(
        100.0 * np.arange(300)[:, None], RBF | {"gamma": 1}, [1] * 12, "gamma.*too large"
    ),
    "constant": Case(np.full((300, 3), 0.1), RBF, [0, 0, 0], "constant"),
    "constant, poly": Case(np.full((300, 3), 0.1), {"kernel": "poly"}, [0, 0], "constant"),
    "cross": Case(C, {}, [8, 2, 0, 0]),
    "line": Case(L, RBF | {"gamma": 0.5}, [1.111709, 0.386307]),
}


def check_exact(case, repeats, order=np.s_[:], **options):
    X = np.repeat(case.X, repeats, axis=0)[order]
    model = KernelPCA(len(case.values), **case.settings, **options)
    with pytest.warns(ScaleKPCAWarning, match=case.warning) if case.warning else nullcontext():
        scores = model.fit_transform(X)
    expected = repeats * np.array(case.values)
    assert_allclose(model.eigenvalues_, expected, rtol=2e-6)
    assert_allclose((scores**2).sum(axis=0), expected, rtol=2e-6)
    errors = np.linalg.norm(model.transform(X) - scores, axis=0)
    assert (errors <= (1e-4 if len(X) > 2000 else 1e-9) * np.sqrt(expected)).all()
    assert not model.transform(case.X[:3] + 1)[:, expected == 0].any()


def check_nystrom(case, size, **options):
    """Right or refused."""
    repeats = -(-size // len(case.X))
    X, model = (
        np.repeat(case.X, repeats, axis=0),
        KernelPCA(len(case.values), method="nystrom", **case.settings, **options),
    )
    if case.warning:
        warnings.simplefilter("ignore", ScaleKPCAWarning)
    if case.warning == "indefinite":
        with pytest.raises(InputError, match=r"indefinite.*'exact'"):
            model.fit(X)
        return
    scores, expected = model.fit_transform(X), repeats * np.array(case.values)
    assert_allclose(model.eigenvalues_, expected, rtol=0.02)
    assert_allclose((scores**2).sum(axis=0), model.eigenvalues_, rtol=1e-4)
    assert not model.transform(case.X[:3] + 1)[:, expected == 0].any()
