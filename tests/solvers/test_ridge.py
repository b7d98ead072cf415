import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca.solvers.ridge import solve_dense_ridge, solve_ridge
from tests.reference import blobs, kernel_matrix

A, TARGETS = kernel_matrix(blobs(300), blobs(300), gamma=0.2), blobs(300, 3, seed=1)
SHIFTED = A + 0.5 * np.eye(300)
SOLUTION = np.linalg.solve(SHIFTED, TARGETS)


@pytest.mark.parametrize("capacity", [24, 300])
def test_the_iteration_meets_its_tolerance_with_and_without_restarts(capacity):
    found = solve_ridge(A.__matmul__, TARGETS, 0.5, lambda r: r, 1e-8, capacity)
    residuals = np.linalg.norm(SHIFTED @ found - TARGETS, axis=0)
    assert (residuals <= 1e-8 * np.linalg.norm(TARGETS, axis=0)).all()


def test_a_perfect_preconditioner_takes_one_product():
    products = []
    found = solve_ridge(
        lambda x: products.append(x) or A @ x,
        *(TARGETS, 0.5, lambda r: np.linalg.solve(SHIFTED, r), 1e-8, 30),
    )
    assert len(products) == 1
    assert_allclose(found, SOLUTION, atol=1e-9)


def test_in_memory_and_for_a_singular_matrix():
    assert_allclose(solve_dense_ridge(A.copy(), TARGETS, 0.5), SOLUTION)
    assert_allclose(solve_dense_ridge(np.ones((2, 2)), np.ones(2), 0), 0.5, rtol=1e-3)
