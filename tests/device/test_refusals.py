import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

import numpy as np
import pytest
import scipy.sparse

from scalekpca import Compute, KernelFisher, KernelPCA
from scalekpca.errors import InputError
from scalekpca.kernels import RBF, BlockKernel, Constructed
from tests.reference import blobs

X = blobs(60)


def overlap(x, y):
    return x @ y


class Mine(BlockKernel):
    def block(self, a, b):
        return a @ b.T


@pytest.mark.parametrize(
    ("kernel", "rows", "named"),
    [
        (overlap, X, "your own kernel, overlap"),
        (RBF(1.0) + Mine(), X, "your own kernel, Mine"),
        (Constructed(overlap, 3), X, "your own kernel, overlap"),
        ("precomputed", X @ X.T, "a precomputed kernel"),
        ("rbf", scipy.sparse.random_array((60, 500), density=0.1, rng=0), "sparse rows"),
    ],
)
def test_what_has_no_device_form_is_refused_by_name(device, kernel, rows, named):
    compute, message = Compute(device=device), f"cannot run {named}.*device to 'cpu'"
    with pytest.raises(InputError, match=message):
        KernelPCA(2, kernel=kernel, compute=compute).fit(rows)
    with pytest.raises(InputError, match=message):
        KernelFisher(kernel, compute=compute).fit(rows, np.arange(60) % 2)
    model = KernelPCA(2, kernel=kernel, gamma=0.1 if kernel == "rbf" else None).fit(rows)
    with pytest.raises(InputError, match=message):
        model.set_params(compute=compute).transform(rows)


def test_storage_that_a_device_does_not_have(device, client):
    for more in ({"kernel_storage": "zarr"}, {"kernel_storage": "memory", "scheduler": client}):
        with pytest.raises(InputError, match=r"cannot be kept.*kernel_storage to 'auto'"):
            KernelPCA(2, kernel="rbf", compute=Compute(device=device, **more)).fit(X)


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:0\n", "mps", 0])
def test_an_unknown_device(name):
    with pytest.raises(InputError, match="device must be 'cpu', 'cuda'"):
        Compute(device=name)


def test_without_torch(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    np.save("x.npy", X)
    status, said = cli("fit", "x.npy", "-o", "out", "--set=compute.device=cuda")
    assert status == 2 and "needs PyTorch" in said and "Traceback" not in said


@pytest.mark.parametrize("on_cluster", [False, True])
def test_without_that_card(torch, on_cluster, request):
    scheduler = request.getfixturevalue("client") if on_cluster else "threads"
    problem = "a card that is not there" if torch.cuda.is_available() else "needs a CUDA card"
    with pytest.raises(InputError, match="On the worker tcp.*" * on_cluster + problem):
        KernelPCA(2, compute=Compute(device="cuda:99", scheduler=scheduler)).fit(X)


def test_torch_is_not_imported_unless_asked_for():
    program = (
        "import sys, numpy, scalekpca;"
        "scalekpca.KernelPCA(2, kernel='laplacian').fit_transform(numpy.eye(9) * numpy.arange(9));"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_workers_take_a_card_each_before_any_shares_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    # The second worker sees the cards in another order, as under dask-cuda.
    views = [("a", "b"), ("b", "a"), ("a", "b"), ("a", "b")]
    code = "__import__('scalekpca.runtime.device').runtime.device.claim_card({})[0]"
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in views]
        taken = [
            view[worker.submit(eval, code.format(view)).result()]
            for worker, view in zip(workers, views, strict=True)
        ]
    assert taken == ["a", "b", "a", "b"]
