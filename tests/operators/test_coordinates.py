import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import Compute
from scalekpca.kernels import RBF
from scalekpca.operators.coordinates import Coordinates
from scalekpca.operators.projection import Projection
from scalekpca.points import squared_norms
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.session import open_session
from tests.reference import blobs, kernel_matrix


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_products_match_the_dense_matrix(hold, on_cluster, request):
    X, basis, weights, offset = blobs(5003), blobs(1030, seed=1), blobs(1030, 7), np.arange(7.0)
    scaling = Scaling(X.mean(axis=0), X.std(axis=0))
    dense = kernel_matrix(scaling(X), basis, gamma=0.2) @ weights - offset
    reach = np.median(squared_norms(scaling(X)))  # so that both precisions are used
    projection = Projection(RBF(0.2), scaling, Rows.of(basis), weights, offset, reach)
    rows = Rows.of(da.from_array(X, chunks=(777, -1))).scaled(scaling)
    scheduler = request.getfixturevalue("client") if on_cluster else "threads"

    with open_session(Compute(scheduler=scheduler)) as session:
        matrix = Coordinates(projection, rows, session, dense.astype("f4") if hold else None)
        small, tall = blobs(7, 3), blobs(5003, 3, seed=2)
        products = matrix.times(small), matrix.transposed_times(tall)
    for found, expected in zip(products, (dense @ small, dense.T @ tall), strict=True):
        assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
