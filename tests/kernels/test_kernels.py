import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scalekpca.kernels import RBF, Cosine, Linear, Polynomial, Sigmoid
from scalekpca.kernels.exp2 import exp2_minus
from tests.reference import blobs, kernel_matrix

KERNELS = [
    (Linear(), {"kernel": "linear"}),
    (Cosine(), {"kernel": "cosine"}),
    (RBF(0.3), {"kernel": "rbf", "gamma": 0.3}),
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


@given(st.floats(3, 12))
def test_rbf_resolves_neighbours_far_from_the_origin(exponent):
    X = blobs(30)
    X[:10] += 10**exponent
    assert_allclose(RBF(0.1).tile(X, X), kernel_matrix(X, X, gamma=0.1), atol=1e-12)
