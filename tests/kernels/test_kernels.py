import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scalekpca.kernels import (
    RBF,
    Cosine,
    Exponential,
    Laplacian,
    Linear,
    Logistic,
    Polynomial,
    Sigmoid,
)
from scalekpca.kernels.exp2 import exp2_minus, tanh
from scalekpca.points import SparseRows
from tests.reference import blobs, kernel_matrix

KERNELS = [
    (Linear(), {"kernel": "linear"}),
    (Cosine(), {"kernel": "cosine"}),
    (RBF(0.3), {"kernel": "rbf", "gamma": 0.3}),
    (Exponential(0.3), {"kernel": "exponential", "gamma": 0.3}),
    (Laplacian(0.3), {"kernel": "laplacian", "gamma": 0.3}),
    (Logistic(0.3, -1), {"kernel": "logistic", "gamma": 0.3, "coef0": -1}),
    (Sigmoid(0.3, -1), {"kernel": "sigmoid", "gamma": 0.3, "coef0": -1}),
    *[
        (
            Polynomial(0.01, 2, degree),
            {"kernel": "poly", "gamma": 0.01, "coef0": 2, "degree": degree},
        )
        for degree in (1, 2, 2.5, 3, 6, 7)
    ],
]


@pytest.mark.parametrize(("kernel", "settings"), KERNELS)
def test_tiles_and_diagonals_follow_the_formula(kernel, settings):
    A, B = blobs(37), blobs(21, seed=1)
    A[0] = 0
    assert_allclose(kernel.tile(A, B), kernel_matrix(A, B, **settings), atol=1e-12)
    assert_allclose(kernel.tile(A, B, "float32"), kernel_matrix(A, B, **settings), 1e-5, 1e-5)
    assert_allclose(kernel.diagonal(A), kernel_matrix(A, A, **settings).diagonal(), atol=1e-12)


@pytest.mark.parametrize(("kernel", "settings"), KERNELS[:8])
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 150), st.integers(0, 99))
def test_any_shape_dense_or_sparse(kernel, settings, height, width, d, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(height + width, d)) * (
        rng.random((height + width, d)) < 1 / np.arange(1, d + 1)
    )
    X[-1] = X[0]
    A, B = X[:height], X[height:]
    expected = kernel_matrix(A, B, **settings)
    assert_allclose(kernel.tile(A, B), expected, atol=1e-12)
    assert_allclose(kernel.tile(SparseRows(A), SparseRows(B)), expected, atol=1e-12)
    assert_allclose(kernel.tile(SparseRows(A), SparseRows(B), "float32"), expected, 1e-5, 2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.floats(-12, 1.7))
def test_exp2_keeps_every_digit(dtype, exponent):
    t = -(10**exponent * np.linspace(0.5, 1, 33)).astype(dtype)
    for offset, function in [(0, np.exp), (1, np.expm1)]:
        values = t.copy()
        exp2_minus(values, offset)
        expected = function(t.astype(np.longdouble) * np.log(np.longdouble(2)))
        slack = 1 if np.finfo(np.longdouble).eps < 1e-17 else 20  # the reference's own rounding
        assert_allclose(values, expected, rtol=2 * slack * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", [RBF, Exponential])
@given(st.floats(3, 12))
def test_neighbours_far_from_the_origin_are_resolved(kind, exponent):
    X = blobs(30)
    X[:10] += 10**exponent
    assert_allclose(
        kind(0.1).tile(X, X), kernel_matrix(X, X, kind.__name__.lower(), 0.1), atol=1e-12
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.floats(-12, 3))
def test_tanh_keeps_every_digit(dtype, exponent):
    t = (10**exponent * np.linspace(-1, 1, 33)).astype(dtype)
    tanh(values := t.copy())
    assert_allclose(values, np.tanh(t.astype(np.longdouble)), rtol=4 * np.finfo(dtype).eps)
