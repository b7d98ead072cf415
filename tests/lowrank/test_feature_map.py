import numpy as np
from numpy.testing import assert_allclose

from scalekpca.kernels import RBF, Linear
from scalekpca.lowrank.feature_map import FeatureMap
from tests.reference import blobs, kernel_matrix

X, ORIGIN = blobs(80), np.zeros((1, 4))


def from_origin(A, B):
    def k(a, b):
        return kernel_matrix(a, b, gamma=0.2)

    return k(A, B) - k(A, ORIGIN) - k(ORIGIN, B) + 1


def test_features_project_onto_the_landmarks_span_however_it_grew():
    Z = X[:30]
    projected = from_origin(X, Z) @ np.linalg.solve(from_origin(Z, Z), from_origin(Z, X))
    start = FeatureMap.at(RBF(0.2), ORIGIN)
    for features in start.extended(Z), start.extended(Z[:12]).extended(Z[8:]):
        assert features.rank == 30
        assert_allclose(features(X) @ features(X).T, projected, atol=1e-9)
        left = (from_origin(X, X) - projected).diagonal()
        assert_allclose(features.unexplained(X), left, atol=1e-9)


def test_landmarks_that_add_nothing_are_left_out():
    features = FeatureMap.at(Linear(), ORIGIN).extended(X)
    assert features.rank == 4 and features.extended(2 * X) is features
    assert_allclose(features(X) @ features(X).T, X @ X.T.copy(), atol=1e-10)
