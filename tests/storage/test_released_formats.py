"""What each release stored must open in all later ones. Add archives; never change one."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import load, open_kernel
from tests.reference import Reference

X = np.arange(24.0).reshape(8, 3) ** 2 % 7


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of tarfile, about its default filter
@pytest.mark.parametrize("archive", ["version-1.tar.gz"])
def test_released_stores_open(tmp_path, archive):
    with tarfile.open(Path(__file__).parent / "released" / archive) as files:
        files.extractall(tmp_path)
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    reference = Reference((X - mean) / deviation, gamma=0.1)
    expected = reference.scores((X + 1 - mean) / deviation, 2)
    for method in ("exact", "nystrom"):
        model = load(tmp_path / f"{method}.zarr")
        assert model.method_ == method
        assert_allclose(model.transform(X + 1), expected, atol=1e-7)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr"), reference.K)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr", True), reference.centered, atol=1e-14)
