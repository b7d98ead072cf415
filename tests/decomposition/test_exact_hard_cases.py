import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.hard_cases import CASES, RBF, TWO_CLUSTERS, B, C, L, check_exact, two_small_clusters
from tests.reference import Reference

SOLVERS = ["dense", "block", "randomized", "arpack"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", CASES)
def test_small(name, solver):
    check_exact(CASES[name], 1, eigen_solver=solver)


@pytest.mark.parametrize(
    ("solver", "storage", "shuffled"),
    [("block", "zarr", False), ("randomized", "recompute", True), ("arpack", "memory", False)],
)
@pytest.mark.parametrize("name", CASES)
def test_tiled(name, solver, storage, shuffled):
    case = CASES[name]
    repeats = 2100 // len(case.X) + 1
    order = np.random.default_rng(0).permutation(repeats * len(case.X)) if shuffled else np.s_[:]
    if name == "huge gamma":  # whether repeats make it "too large" is a matter of degree
        warnings.simplefilter("ignore", ScaleKPCAWarning)
        case = case._replace(warning=None)
    check_exact(case, repeats, order, eigen_solver=solver, compute=Compute(kernel_storage=storage))


@pytest.mark.parametrize("name", [name for name in CASES if name != "huge gamma"])
def test_from_a_warm_start_that_is_not_held(name, monkeypatch):
    monkeypatch.setattr("scalekpca.decomposition.exact.planner._LEVELS", [(3, 0, False)])
    repeats = 2100 // len(CASES[name].X) + 1
    check_exact(CASES[name], repeats, compute=Compute(kernel_storage="recompute"))


@pytest.mark.parametrize("seed", range(6))
def test_two_small_clusters_are_found_for_any_seed_and_order(seed):
    X = two_small_clusters()
    if seed % 2:
        X = np.random.default_rng(seed).permutation(X)
    model = KernelPCA(8, kernel="rbf", gamma=0.02, random_state=seed).fit(X)
    assert_allclose(model.eigenvalues_, TWO_CLUSTERS, rtol=2e-6)
    assert model.n_passes_ <= 3


@pytest.mark.parametrize("storage", ["recompute", "memory"])  # from a warm start, and a random one
@pytest.mark.parametrize("seed", range(3))
def test_a_loose_cluster_in_a_slowly_decaying_spectrum_is_found(seed, storage):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2200, 12))
    X[:120] = 60 + 1.15 * X[:120]
    settings = {"kernel": "rbf", "gamma": 0.06}
    model = KernelPCA(
        13, random_state=seed, compute=Compute(kernel_storage=storage), **settings
    ).fit(X)
    Reference(X, **settings).assert_solved_by(model, 1e-4)


@pytest.mark.parametrize("name", ["tiny gamma", "beyond float32", "five distinct rows"])
def test_forcing_float32_is_right_or_refused(name):
    case, compute = CASES[name], Compute(precision="float32")
    if name == "tiny gamma":
        check_exact(case, 6, compute=compute)
    else:
        with pytest.raises(InputError, match=r"float32 cannot meet.*'auto'"):
            check_exact(case, 6, compute=compute)


def test_no_fifth_component_is_invented():
    assert KernelPCA().fit(B + 1e9).n_components_ == 4


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(3))
def test_signs_are_fixed(solver, seed):
    options = {"eigen_solver": solver, "random_state": seed}
    for X in (L, da.from_array(L, chunks=1)):
        scores = np.asarray(KernelPCA(1, **options).fit_transform(X))
        assert_allclose(scores.ravel(), [-4 / 3, -1 / 3, 5 / 3])
    assert_allclose(KernelPCA(2, **options).fit_transform(C), C, atol=1e-12)  # ties: first row wins


def test_variance_ratio_is_of_the_whole_trace():
    assert_allclose(KernelPCA(1).fit(C).explained_variance_ratio_, [0.8])


def test_dask_chunks_may_be_ragged_or_unknown():
    chunked = da.from_array(C, chunks=(2, 1))
    for X in (chunked, chunked[chunked[:, 0] > -9]):
        assert_allclose(KernelPCA(2).fit(X).eigenvalues_, [8, 2])


def test_median_gamma_ignores_row_order():
    X = np.vstack([B + 10 * cluster for cluster in range(6)])
    model = KernelPCA(2, kernel="rbf", gamma="median")
    in_order = model.fit(X).gamma_
    assert model.fit(np.random.default_rng(0).permutation(X)).gamma_ == pytest.approx(in_order, 0.1)


def test_median_gamma_ignores_duplicates():
    X = np.vstack([B[:80], np.tile(B[0], (320, 1))])
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    gamma = KernelPCA(2, kernel="rbf", gamma="median").fit(X).gamma_
    assert gamma == pytest.approx(1 / np.median(distances[distances > 0]))


def test_a_constant_column_is_not_blown_up_by_standardizing():
    model = KernelPCA(2, standardize=True, **RBF).fit(np.c_[B, np.full(400, 0.1)])
    assert_allclose(model.transform([[*B[0], 0.1001]]), model.transform([[*B[0], 0.1]]), atol=1e-8)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:gamma=.* is too large")
def test_in_memory_by_lanczos(name):
    case = CASES[name]
    too_large = "large" in (case.warning or "")  # with repeats, that is a matter of degree
    check_exact(case._replace(warning=None) if too_large else case, 700 // len(case.X))


@pytest.mark.filterwarnings("ignore:gamma=.* is too large")
def test_more_equal_eigenvalues_than_lanczos_has_vectors():
    counts = np.r_[np.full(12, 150), np.arange(60, 73)]
    X = np.repeat(100 * np.eye(25), counts, axis=0)
    model = KernelPCA(14, kernel="rbf", gamma=1, compute=Compute(kernel_storage="memory")).fit(X)
    true = np.linalg.eigvalsh(np.diag(counts) - np.outer(counts, counts) / len(X))[::-1]
    assert_allclose(model.eigenvalues_, true[:14], rtol=1e-5)
