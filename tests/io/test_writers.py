import numpy as np
import zarr
from numpy.testing import assert_array_equal

from scalekpca.io import writers
from scalekpca.io.dataset import Dataset
from scalekpca.rows.source import Rows
from scalekpca.storage import codecs
from tests.reference import blobs


def test_small_blocks_fill_larger_zarr_chunks_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(codecs, "CHUNK_BYTES", 20 * 4 * 8)
    scores = blobs(95)
    columns = list(map(writers.Column, "abcd"))
    with writers.embedding_writer(
        tmp_path / "e", "zarr", Dataset(Rows.of(scores), 95), columns
    ) as write:
        for block in np.split(scores, 19):
            write(block)
    stored = zarr.open_array(tmp_path / "e", mode="r")
    assert stored.chunks == (20, 4)
    assert_array_equal(stored[:], scores)
