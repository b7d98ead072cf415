"""A device that rounds coarsely or computes wrongly gives the right answer, or an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelFisher, KernelPCA
from scalekpca.errors import DeviceError, InputError
from scalekpca.operators.device import Rectangle
from tests.reference import Reference, blobs

X = blobs(2077, 6)
RBF = {"kernel": "rbf", "gamma": 0.15}
WIDE = blobs(2077, 80) * 0.8 ** np.arange(80)  # too wide to be fused


@pytest.fixture
def spoil(torch, monkeypatch):
    """Have `change(tile)` alter the result of each matmul that makes a tile."""
    matmul = torch.matmul

    def start(change):
        monkeypatch.setattr("scalekpca.kernels.distance.can_fuse_product", lambda *_: False)
        monkeypatch.setattr(torch, "matmul", lambda a, b, out: change(matmul(a, b, out=out)))

    return start


def coarse_float32(tile):
    if tile.itemsize == 4:
        tile.copy_(tile.bfloat16())


def test_coarse_float32_is_measured_and_not_used(device, spoil, products):
    spoil(coarse_float32)
    model = KernelPCA(6, compute=Compute(device=device), **RBF).fit(X)
    Reference(X, **RBF).assert_solved_by(model, 1e-4)
    assert "float32" not in products[products.index("float64") :]
    with pytest.raises(InputError, match="float32 cannot meet"):
        model.set_params(compute=Compute(device=device, precision="float32")).fit(X)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_coarse_float32_does_not_reach_the_scores(device, method, spoil):
    model = KernelPCA(6, method=method, **RBF).fit(X)
    expected, values = model.transform(X + 1), model.eigenvalues_
    spoil(coarse_float32)
    model.set_params(compute=Compute(device=device))
    assert_allclose(model.transform(X + 1), expected, atol=1e-5)
    assert_allclose(model.fit(X).eigenvalues_, values, rtol=1e-5)


@pytest.mark.parametrize("setting", ["high", "medium"])  # TF32 and bfloat16, where there are any
def test_a_program_that_lowers_the_precision_of_matmuls(device, setting, torch):
    expected, model = Reference(WIDE, **RBF), KernelPCA(6, **RBF)
    true = model.fit(WIDE).transform(WIDE[:500] + 0.1)
    torch.set_float32_matmul_precision(setting)
    try:
        model.set_params(compute=Compute(device=device))
        assert_allclose(model.transform(WIDE[:500] + 0.1), true, atol=1e-5)
        expected.assert_solved_by(model.fit(WIDE), 1e-4)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("work", ["dense", "sweeps", "nystrom", "fisher", "transform"])
def test_a_device_that_is_wrong_in_float64_too_is_an_error(device, work, spoil):
    compute, fitted = Compute(device=device), KernelPCA(6, **RBF).fit(X)
    spoil(lambda tile: tile.mul_(1.001))
    with pytest.raises(DeviceError, match=r"gives wrong numbers.*device to 'cpu'"):
        if work == "fisher":
            KernelFisher(compute=compute, **RBF).fit(X, X[:, 0] > 0)
        elif work == "transform":
            fitted.set_params(compute=compute).transform(X[:1])
        else:
            method = "nystrom" if work == "nystrom" else "exact"
            KernelPCA(6, method=method, compute=compute, **RBF).fit(
                X[: 200 if work == "dense" else None]
            )


def test_a_fault_that_only_large_tiles_show(device, spoil):
    spoil(lambda tile: tile.mul_(1.001) if min(tile.shape) > 400 else None)
    with pytest.raises(DeviceError):
        KernelPCA(6, compute=Compute(device=device), **RBF).fit(X)


def test_held_tiles_that_decay(device, monkeypatch):
    times = Rectangle.times

    def decaying(rectangle, *vectors, **mirrored):
        for *_, tile in rectangle._held[-1:]:
            tile *= 0.99
        return times(rectangle, *vectors, **mirrored)

    monkeypatch.setattr(Rectangle, "times", decaying)
    compute = Compute(device=device, kernel_storage="memory")
    Reference(X, **RBF).assert_solved_by(KernelPCA(6, compute=compute, **RBF).fit(X), 1e-4)


def test_a_card_that_fills_up(device, spoil, torch):
    def full(_):
        raise torch.OutOfMemoryError

    spoil(full)
    with pytest.raises(DeviceError, match=r"ran out of memory.*another card"):
        KernelPCA(6, compute=Compute(device=device), **RBF).fit(X)


def test_an_overflow_is_the_datas_fault_not_the_devices(device):
    with pytest.raises(InputError, match="overflows"):
        model = KernelPCA(2, kernel="poly", degree=5, compute=Compute(device=device))
        model.fit(X[:100]).transform(X[:50] * 1e70)
