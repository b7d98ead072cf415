from dataclasses import replace

import pytest

from scalekpca.runtime import device as devices
from scalekpca.runtime import session


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)  # as for BLAS
    return torch


@pytest.fixture(params=["torch:cpu", "cuda"])
def device(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no CUDA card.")
    return request.param


@pytest.fixture
def card_memory(monkeypatch):
    """Call it with a number of bytes, to have runs find only that much on their card."""

    def limit(size):
        def found(*arguments):
            return replace(devices.find_device(*arguments), memory=size)

        monkeypatch.setattr(session, "find_device", found)

    return limit


@pytest.fixture
def products(monkeypatch):
    """The type of each product that a device makes in this process."""
    from scalekpca.operators.device import Rectangle

    seen, original = [], Rectangle._products

    def counted(rectangle, given, dtype):
        seen.append(dtype)
        return original(rectangle, given, dtype)

    monkeypatch.setattr(Rectangle, "_products", counted)
    return seen
