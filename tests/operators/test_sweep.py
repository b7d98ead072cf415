from contextlib import closing

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scalekpca.kernels import RBF
from scalekpca.operators.base import Centered
from scalekpca.operators.sweep import TiledKernel
from scalekpca.operators.tiles import TileSource
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import Threads
from scalekpca.storage.kernel_store import KernelStore
from tests.reference import Reference, blobs


@given(
    n=st.integers(1, 60),
    tile=st.integers(4, 25),
    tiles_per_panel=st.integers(1, 4),
    width=st.integers(1, 9),
    storage=st.sampled_from(["recompute", "memory", "zarr"]),
)
def test_any_tiling_gives_the_centred_kernel(
    tmp_path_factory, n, tile, tiles_per_panel, width, storage
):
    X, vectors = blobs(n), blobs(n, width, seed=1)
    reference, store = Reference(X, gamma=0.2), None
    if storage == "zarr":
        path = tmp_path_factory.mktemp("store") / "kernel.zarr"
        store = KernelStore.prepare(path, np.zeros(n), tile, "float64", "identity")
    source = TileSource(RBF(0.2), "float64", tile, store)
    with closing(Threads(2, progress=False)) as threads:
        tiled = TiledKernel(
            Rows.of(X), source, tile * tiles_per_panel, storage == "memory", threads
        )
        operator = Centered(tiled)
        for _ in range(2):
            assert_allclose(operator(vectors), reference.centered @ vectors, atol=1e-12)
        assert_allclose(operator.row_means, reference.means)
        assert_allclose(operator.to_dense(), reference.centered, atol=1e-13)
    assert tiled.n_sweeps == 3


def test_a_sweep_computes_one_triangle():
    source = TileSource(RBF(0.2), "float64", 10)
    assert sum(tile.size for *_, tile in source.tiles(Rows.of(blobs(100)))) == 5500


def test_a_triangle_of_tiles_reads_its_rows_once(monkeypatch):
    reads, read = [], Rows.read
    monkeypatch.setattr(Rows, "read", lambda rows: reads.append(rows) or read(rows))
    tiles = list(TileSource(RBF(0.1), "float64", 8).tiles(Rows.of(np.eye(20))))
    assert (len(tiles), len(reads)) == (6, 1)
