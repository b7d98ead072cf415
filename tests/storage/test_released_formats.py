"""What each release stored must open in all later ones. Add archives; never change one."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scalekpca import load, open_kernel
from tests.reference import Reference, kernel_matrix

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
    spe = reference.spe((X + 1 - mean) / deviation, 2)
    assert_allclose(load(tmp_path / "exact.zarr").reconstruction_error(X + 1), spe)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr"), reference.K)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr", True), reference.centered, atol=1e-14)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_models_of_version_2_open(tmp_path):
    with tarfile.open(Path(__file__).parent / "released/model-version-2.tar.gz") as files:
        files.extractall(tmp_path)
    for name in ("inverse", "linear"):
        model = load(tmp_path / f"{name}.zarr")
        assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-5)
    reference = Reference(X, kernel=lambda A, B: kernel_matrix(A, B, gamma=0.1) + 0.01 * A @ B.T)
    monitor, spe = load(tmp_path / "monitor.zarr"), reference.spe(X + 1, 2)
    assert_allclose(monitor.spe(X + 1), spe)
    assert monitor.spe_limit_ == pytest.approx(np.quantile(spe, 0.995))
    assert load(tmp_path / "clustering.zarr").predict([X[0], X[0] + 99]).tolist() == [0, 1]
    assert load(tmp_path / "fisher.zarr").score(X, np.where(X[:, 0] > 1, "high", "low")) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*constant in training")
def test_models_of_version_3_open(tmp_path):
    with tarfile.open(Path(__file__).parent / "released/model-version-3.tar.gz") as files:
        files.extractall(tmp_path)
    table = pd.DataFrame(X, columns=list("abc")).assign(month=12.0, cut=list("xy" * 4))
    features = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.tile(np.eye(2), (4, 1))]
    expected = Reference(features, gamma=0.1).scores(features, 2)
    assert_allclose(abs(load(tmp_path / "job.zarr").transform(table)), abs(expected), atol=1e-9)
    fisher = load(tmp_path / "job.zarr", use="fisher")
    assert fisher.score(table, np.where(X[:, 0] > 1, "high", "low")) == 1
