import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute
from scalekpca.kernels import RBF, Constructed, Exponential, Laplacian, Linear, Polynomial
from scalekpca.operators.base import Centered
from scalekpca.operators.coordinates import Coordinates
from scalekpca.operators.device import Rectangle
from scalekpca.operators.device_sweep import DeviceKernel
from scalekpca.operators.projection import Projection
from scalekpca.operators.tiles import TileSource
from scalekpca.points import squared_norms
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.device import Device
from scalekpca.runtime.session import open_session
from tests.kernels.test_kernels import KERNELS
from tests.reference import Reference, blobs, kernel_matrix

SMALL = 10**7  # bytes on the card, for tiles of 128 rows
ANCHORS = blobs(5, seed=3)


def rbf(A, B):
    return kernel_matrix(A, B, gamma=0.3)


COMBINED = [
    (RBF(0.3).with_baseline(1.0), lambda A, B: rbf(A, B) - 1),
    (Laplacian(0.3).with_baseline(1.0), lambda A, B: kernel_matrix(A, B, "laplacian", 0.3) - 1),
    (2 * RBF(0.3) + Linear(), lambda A, B: 2 * rbf(A, B) + A @ B.T),
    (RBF(0.3) * Polynomial(0.1), lambda A, B: rbf(A, B) * (0.1 * A @ B.T + 1) ** 3),
    (Constructed(RBF(0.3), ANCHORS), lambda A, B: rbf(A, ANCHORS) @ rbf(ANCHORS, B)),
]


def assert_near(found, expected, dtype):
    share = 1e-12 if dtype == "float64" else 1e-5
    assert_allclose(found, expected, rtol=0, atol=share * abs(expected).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("kernel", "named"), KERNELS + [(k, {"kernel": f}) for k, f in COMBINED])
def test_every_kernel_follows_its_formula(device, kernel, named, dtype, products):
    A, B, U, V = blobs(301), blobs(139, seed=1), blobs(301, 3, 2), blobs(139, 3, 3)
    A[0], A[1] = 0, B[1]
    rectangle = Rectangle(kernel, dtype, Device(device, memory=SMALL), Rows.of(A), Rows.of(B))
    down, across = rectangle.times(V, mirrored=U)
    assert_near(down, kernel_matrix(A, B, **named) @ V, dtype)
    assert_near(across, kernel_matrix(B, A, **named) @ U, dtype)
    assert products == [dtype]  # a sound device passes its check the first time


@pytest.mark.parametrize("kernel", [RBF(0.3), Exponential(0.3)])
def test_close_rows_far_from_the_origin_keep_their_digits(device, kernel):
    A, V = blobs(200), blobs(200, 2)
    A[:80] += 1e5
    (found,) = Rectangle(kernel, "float32", Device(device), Rows.of(A)).times(V)
    assert_near(found, kernel_matrix(A, A, type(kernel).__name__.lower(), 0.3) @ V, "float32")


@pytest.mark.parametrize(("d", "width"), [(1, 1), (14, 15), (15, 16), (62, 63), (63, 5), (3, 64)])
def test_both_sides_of_each_limit_of_the_fused_product(device, d, width, products):
    A, B, V = blobs(131, d), blobs(4099, d, 1), blobs(4099, width, 2)
    rectangle = Rectangle(RBF(0.3 / d), "float32", Device(device), Rows.of(A), Rows.of(B))
    assert_near(rectangle.times(V)[0], kernel_matrix(A, B, gamma=0.3 / d) @ V, "float32")
    assert_array_equal(rectangle.times(V)[0], rectangle.times(V)[0])
    assert set(products) == {"float32"}


def test_vectors_of_any_size_keep_their_digits(device):
    A, V = blobs(300), blobs(300, 4, 2) * [1e-20, 1, 1e20, 0]
    (found,) = Rectangle(RBF(0.3), "float32", Device(device), Rows.of(A)).times(V)
    for column, expected in zip(found.T, (rbf(A, A) @ V).T, strict=True):
        assert_near(column, expected, "float32")


@pytest.mark.parametrize("kind", ["?", "u1", "u2", "i8", "u8", "f2", ">f4", ">f8", "longdouble"])
def test_rows_of_any_type_and_layout(device, kind):
    A, V = abs(3 * blobs(40)).round().astype(kind)[::-1].T.copy().T[::-1], blobs(40, 2)
    A.flags.writeable = False
    rows = Rows.of(A).scaled(Scaling(np.full(4, 0.5), np.full(4, 2.0)))
    (found,) = Rectangle(RBF(0.3), "float64", Device(device), rows).times(V)
    assert_near(found, rbf(A / np.float64(2), A / np.float64(2)) @ V, "float64")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    n=st.integers(2, 400),
    panel=st.integers(60, 400),
    width=st.integers(1, 9),
    dtype=st.sampled_from(["float32", "float64"]),
    storage=st.sampled_from(["streamed", "rows stay", "tiles stay"]),
)
def test_any_tiling_gives_the_centred_kernel(device, n, panel, width, dtype, storage):
    X, vectors = blobs(n), blobs(n, width, seed=1)
    reference, card = (
        Reference(X, gamma=0.2),
        Device(device, memory=SMALL * (storage != "streamed")),
    )
    with open_session(Compute(n_workers=2)) as session:
        source, hold = TileSource(RBF(0.2), dtype), storage == "tiles stay"
        operator = Centered(DeviceKernel(Rows.of(X), source, panel, hold, session.executor, card))
        for _ in range(2):
            assert_near(operator(vectors), reference.centered @ vectors, dtype)
        assert_near(operator.row_means, reference.means, dtype)
        assert_near(operator.to_dense(), reference.centered, dtype)


@pytest.mark.parametrize("memory", [10**4, 10**8])  # the basis streamed in panels, and kept
def test_an_expansion_and_its_transpose(device, memory, card_memory):
    X, basis, weights, offset = blobs(2503), blobs(1030, seed=1), blobs(1030, 7), np.arange(7.0)
    scaling = Scaling(X.mean(axis=0), X.std(axis=0))
    dense = kernel_matrix(scaling(X), basis, gamma=0.2) @ weights - offset
    reach = np.median(squared_norms(scaling(X)))  # so that both precisions are used
    projection = Projection(RBF(0.2), scaling, Rows.of(basis), weights, offset, reach)
    card_memory(memory)
    with open_session(Compute(device=device)) as session:
        matrix = Coordinates(projection, Rows.of(X).scaled(scaling), session, None)
        small, tall = blobs(7, 3), blobs(2503, 3, seed=2)
        assert_near(matrix.times(small), dense @ small, "float32")
        assert_near(matrix.transposed_times(tall), dense.T @ tall, "float32")
