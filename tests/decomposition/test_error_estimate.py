"""Nyström's error estimate, where every row is a probe and the whole remainder is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca.decomposition.nystrom.error import estimate_error
from tests.reference import Reference, blobs

REFERENCE = Reference(blobs(400), gamma=0.2)


@pytest.mark.parametrize("n_landmarks", [40, 120])
def test_the_estimate_is_the_true_shortfall(n_landmarks):
    K, Z = REFERENCE.centered, slice(n_landmarks)
    model = K[:, Z] @ np.linalg.solve(K[Z, Z], K[Z])
    values, vectors = (part[..., ::-1][..., :12] for part in np.linalg.eigh(model))
    remainders, bound = (K - model) @ vectors, np.linalg.eigvalsh(K - model)[-1]
    shortfalls, residuals = estimate_error(values, vectors, remainders, np.ones(400), bound, 4)
    assert_allclose(shortfalls, REFERENCE.values[:4] - values[:4], rtol=0.1)
    assert_allclose(residuals, np.linalg.norm(K @ vectors - vectors * values, axis=0)[:4])


def test_an_eigenvalue_that_the_landmarks_may_have_missed_counts():
    vectors = REFERENCE.vectors[:, :2]
    shortfalls, _ = estimate_error(np.array([9.0, 2]), vectors, 0 * vectors, np.ones(400), 5.0, 2)
    assert_allclose(shortfalls, [0, 3])
