import json
import sys
from functools import cache
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelFisher, KernelKMeans, KernelMonitor, KernelPCA, load
from scalekpca.errors import LimitError, ScaleKPCAWarning
from scalekpca.kernels import RBF as Gaussian
from scalekpca.operators.device_sweep import DeviceKernel
from tests.hard_cases import CASES, TWO_CLUSTERS, check_exact, check_nystrom, two_small_clusters
from tests.reference import Reference, blobs

X = blobs(2077, 6)  # no multiple of any tile size
RBF = {"kernel": "rbf", "gamma": 0.15}


@cache
def reference():
    return Reference(X, **RBF)


@pytest.fixture
def warm_start(monkeypatch):
    """Beside a card's sweeps, it pays only for far more rows than a test can have."""
    seconds = property(lambda plan: -1.0 * plan.landmarks)
    monkeypatch.setattr("scalekpca.decomposition.exact.plan.ExactPlan._warm_seconds", seconds)


@pytest.mark.parametrize("name", CASES)
def test_hard_cases_small(device, name, products):
    check_exact(CASES[name], 1, eigen_solver="dense", compute=Compute(device=device))
    assert products


@pytest.mark.filterwarnings("ignore:gamma=.* is too large")
@pytest.mark.parametrize("start", ["warm", "random"])
@pytest.mark.parametrize("name", CASES)
def test_hard_cases_tiled(device, name, start, card_memory, request):
    case = CASES[name]
    too_large = name == "huge gamma"  # with repeats, that is a matter of degree
    if start == "warm":
        request.getfixturevalue("warm_start")
    card_memory(10**8)
    storage = "recompute" if start == "warm" else "memory"
    check_exact(
        case._replace(warning=None) if too_large else case,
        2100 // len(case.X) + 1,
        eigen_solver="block",
        compute=Compute(device=device, kernel_storage=storage),
    )


@pytest.mark.parametrize("name", CASES)
def test_hard_cases_by_nystrom(device, name):
    check_nystrom(CASES[name], 10_000, compute=Compute(device=device))


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_two_small_clusters_are_found(device, method, request):
    if device != "cuda":  # where the many sweeps of a random start would take long
        request.getfixturevalue("warm_start")
    model = KernelPCA(8, kernel="rbf", gamma=0.02, method=method, compute=Compute(device=device))
    values = model.fit(two_small_clusters()).eigenvalues_
    assert_allclose(values, TWO_CLUSTERS, rtol=2e-6 if method == "exact" else 1e-3)


@pytest.mark.parametrize("solver", ["block", "arpack", "randomized", "dense"])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_tol_holds_for_every_solver_and_scheduler(device, solver, on_cluster, request):
    scheduler = request.getfixturevalue("client") if on_cluster else "threads"
    compute = Compute(device=device, scheduler=scheduler)
    model = KernelPCA(6, eigen_solver=solver, compute=compute, **RBF).fit(X)
    reference().assert_solved_by(model, 1e-4)
    assert_allclose(model.transform(X[:50] + 1), reference().scores(X[:50] + 1, 6), atol=3e-4)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6, 0])
def test_reported_residuals_cover_the_true_ones(device, tol):
    model = KernelPCA(12, tol=tol, compute=Compute(device=device), **RBF).fit(X)
    reference().assert_solved_by(model, tol or 1e-11)
    vectors, values = model.eigenvectors_, model.eigenvalues_
    true = np.linalg.norm(reference().centered @ vectors - vectors * values, axis=0) / values
    assert (true <= model.residuals_).all()


def test_rows_beyond_the_cards_memory_are_streamed(device, card_memory, torch, tmp_path):
    rows = blobs(1200, 3000) / 40
    stored = zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(100, 3000))
    card_memory(memory := 27 * 10**6)
    assert rows.nbytes > memory
    model = KernelPCA(2, kernel="poly", gamma=1, tol=1e-2, compute=Compute(device=device))
    model.set_params(eigen_solver="randomized")
    if device == "cuda":
        model.fit(X)  # so that cuBLAS has its workspaces
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    rows[:600, :50] += 0.2
    rows[::2, 50:100] += 0.1
    stored[:] = rows
    expected = Reference(rows, kernel="poly", gamma=1)
    expected.assert_solved_by(model.fit(stored), 1e-2)
    assert_allclose(model.transform(rows[:9]), expected.scores(rows[:9], 2), atol=0.05)
    if device == "cuda":
        assert torch.cuda.max_memory_allocated() - before < memory


def test_held_tiles_are_made_once_and_refused_if_too_many(device, card_memory, monkeypatch):
    made, fill = [], Gaussian.fill

    def counted(kernel, left, right, out):
        made.append(0 if isinstance(out, np.ndarray) else out.numel())
        fill(kernel, left, right, out)

    monkeypatch.setattr(Gaussian, "fill", counted)
    compute = Compute(device=device, kernel_storage="memory", precision="float64")
    card_memory(10**8)
    assert KernelPCA(6, compute=compute, **RBF).fit(X).n_passes_ > 3
    assert len(X) ** 2 / 2 < sum(made) < len(X) ** 2
    card_memory(10**7)
    with pytest.raises(LimitError, match=r"too much to hold on .* kernel_storage to 'auto'"):
        KernelPCA(6, compute=compute, **RBF).fit(X)


def test_a_start_made_on_the_card_is_accepted_only_after_a_checked_sweep(device, monkeypatch):
    times = DeviceKernel.times_tensor

    def skewed(operator, vectors):
        return 1.01 * times(operator, vectors) + 0.01 * vectors

    monkeypatch.setattr(DeviceKernel, "times_tensor", skewed)
    model = KernelPCA(6, compute=Compute(device=device), **RBF).fit(X)
    reference().assert_solved_by(model, 1e-4)


def test_only_that_sweep_brings_vectors_back(device, products):
    model = KernelPCA(6, compute=Compute(device=device, precision="float64"), **RBF).fit(X)
    assert model.n_passes_ > 3 and len(products) == 1


def test_landmarks_that_meet_tol_need_no_sweep(device, warm_start, products):
    rows = np.random.default_rng(0).random((2500, 2))
    model = KernelPCA(3, kernel="rbf", gamma=1, compute=Compute(device=device)).fit(rows)
    Reference(rows, gamma=1).assert_solved_by(model, 1e-4)
    assert model.n_passes_ == 0 and "float64" in products


def test_lazy_rows_are_projected_on_the_device_when_computed(device, products):
    model = KernelPCA(6, **RBF).fit(X).set_params(compute=Compute(device=device))
    scores = model.transform(da.from_array(X[:500] + 1, chunks=(123, -1)))
    assert not products
    assert_allclose(scores.compute(), reference().scores(X[:500] + 1, 6), atol=3e-4)
    assert products


@pytest.mark.parametrize("method", ["nystrom", "exact"])
def test_fisher_agrees_with_the_processor(device, method, products):
    labels = (X[:, :2] ** 2).sum(axis=1) > 5
    plain = KernelFisher(method=method, **RBF).fit(X, labels)
    model = KernelFisher(method=method, compute=Compute(device=device), **RBF).fit(X, labels)
    assert products
    assert_allclose(model.predict_proba(X + 0.1), plain.predict_proba(X + 0.1), atol=0.02)


def test_uses_of_the_components_agree_with_the_processor(device):
    def results(name):
        kpca, rows = KernelPCA(4, compute=Compute(device=name), **RBF), X[:300]
        monitor = KernelMonitor(kpca).fit(rows)
        clusters = KernelKMeans(kpca, 3).fit(rows).predict(rows)
        return monitor.spe(rows + 1), monitor.spe_limit_, clusters, kpca.fit(rows).denoise(rows)

    for found, expected in zip(results(device), results("cpu"), strict=True):
        assert_allclose(found, expected, atol=1e-8)


def test_a_fit_that_needs_no_tiles_says_that_it_ran_on_the_processor(device):
    with pytest.warns(ScaleKPCAWarning, match=f"on the processor, not on {device}"):
        model = KernelPCA(2, compute=Compute(device=device)).fit(X)
    assert_allclose(model.transform(X[:9]), Reference(X, kernel="linear").scores(X[:9], 2))


def test_the_same_fit_gives_the_same_bits(device):
    model = KernelPCA(6, compute=Compute(device=device), **RBF)
    assert_array_equal(model.fit_transform(X), model.fit_transform(X))


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_a_job_runs_there_and_its_model_needs_no_torch(device, scheduler, cli, monkeypatch):
    np.save("x.npy", X)
    np.save("new.npy", X[:50] + 1)
    options = [f"--set=compute.{s}" for s in (f"device={device}", f"scheduler={scheduler}")]
    model = ["-k", 6, "--set=model.gamma=0.15", "--set=model.standardize=false"]
    status, said = cli("fit", "x.npy", "-o", "out", *model, *options)
    assert status == 0 and f"{device} (" in said
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["device"].startswith(device)
    assert_allclose(summary["eigenvalues"], reference().values[:6], rtol=1e-4)
    assert cli("transform", "out/model.zarr", "new.npy", "-o", "there.npy", options[0])[0] == 0

    monkeypatch.setitem(sys.modules, "torch", None)
    expected = reference().scores(X[:50] + 1, 6)
    assert_allclose(np.load("there.npy"), expected, atol=3e-4)
    assert_allclose(load("out/model.zarr").transform(X[:50] + 1), expected, atol=3e-4)
