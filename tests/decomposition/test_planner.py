import re
import tracemalloc
from dataclasses import replace

import dask.array as da
import pytest

from scalekpca import Compute, KernelPCA
from scalekpca.decomposition.exact.route import planner_for
from scalekpca.errors import InputError, LimitError
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import open_session
from tests.reference import blobs


def plan(n, d, k=10, **compute):
    rows = Rows.of(da.empty((n, d), chunks=(1000, d)))
    with open_session(Compute(n_workers=2, **compute)) as session:
        return planner_for(rows, Settings(n_components=k, kernel="rbf"), session).plan("float32")


def test_cheap_tiles_are_recomputed_and_costly_ones_kept():
    assert plan(200_000, 13, memory_limit="1GB").storage == "recompute"
    assert plan(20_000, 784, memory_limit="4GB").storage == "memory"
    assert plan(15_000, 784, memory_limit="400MB").storage == "zarr"


def test_a_million_rows_keep_their_warm_start_in_little_memory():
    roomy, tight = (plan(10**6, 13, memory_limit=size) for size in ("16GB", "1.6GB"))
    assert (tight.landmarks, tight.rank) == (roomy.landmarks, roomy.rank)
    assert tight.rank > tight.count and tight.expected_sweeps == roomy.expected_sweeps
    assert (roomy.holds_coordinates, tight.holds_coordinates) == (True, False)


def test_the_solvers_basis_is_counted_and_the_advice_works():
    with pytest.raises(LimitError) as refusal:
        plan(1_000_000, 13, k=100, memory_limit="2GB")
    needed, most = re.search(
        r"memory_limit of (.+?), but.*at most (\d+) comp", str(refusal.value)
    ).groups()
    assert plan(1_000_000, 13, k=100, memory_limit=needed).count == 100
    assert plan(1_000_000, 13, k=int(most), memory_limit="2GB").count == int(most)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_storage": "memory"}, "set kernel_storage to 'auto'"),
        ({"kernel_storage": "zarr"}, "of disk.*'recompute'"),
        ({"k": None}, "set n_components"),
    ],
)
def test_the_impossible_is_refused(options, message):
    with pytest.raises(LimitError, match=message):
        plan(20_000_000, 3, memory_limit="100GB", **options)


def test_a_chunk_larger_than_the_limit_is_refused():
    with pytest.raises(LimitError, match="smaller chunks"):
        KernelPCA(2, compute=Compute(memory_limit="1GB")).fit(da.empty((5000, 10**6), chunks=-1))


@pytest.mark.parametrize(
    ("shape", "k", "solver", "storage", "megabytes"),
    [
        ((12000, 5), 10, "auto", "auto", 30),
        ((6000, 300), 10, "auto", "recompute", 40),
        ((5000, 20), 60, "auto", "auto", 60),
        ((4000, 5), 10, "arpack", "zarr", 60),
        ((5000, 5), 10, "randomized", "memory", 100),
        ((1200, 5), 10, "dense", "auto", 90),
    ],
)
def test_arrays_stay_within_the_limit(shape, k, solver, storage, megabytes):
    X = blobs(*shape)
    compute = Compute(memory_limit=megabytes * 10**6, kernel_storage=storage, n_workers=2)
    model = KernelPCA(k, kernel="rbf", gamma="scale", eigen_solver=solver, compute=compute)
    KernelPCA(1, compute=compute).fit(X[:9])  # imports are not the call's
    tracemalloc.start()
    try:
        model.fit_transform(X)
        model.transform(X)
        assert tracemalloc.get_traced_memory()[1] < megabytes * 10**6
    finally:
        tracemalloc.stop()


def test_thousands_of_tasks_take_little_memory_and_keep_their_order():
    with open_session(Compute(n_workers=2)) as session:
        tracemalloc.start()
        try:
            results = session.executor.gather("", abs, [(-i,) for i in range(2345)])
            assert tracemalloc.get_traced_memory()[1] < 8e6
        finally:
            tracemalloc.stop()
    assert results == list(range(2345))


@pytest.mark.parametrize("limit", ["", "GB", "-1GB", "lots", 0, "2 gigs", float("inf")])
def test_a_wrong_memory_limit_is_refused(limit):
    with pytest.raises(InputError, match="memory_limit must be a size"):
        Compute(memory_limit=limit)


@pytest.mark.parametrize(("n_threads", "most_tasks"), [(2, 300), (100, 300), (1000, 2100)])
def test_a_million_rows_make_few_tasks_on_a_cluster(n_threads, most_tasks):
    rows = Rows.of(da.empty((10**6, 13), chunks=(1000, 13)))
    with open_session(Compute(kernel_storage="recompute")) as session:
        planner = planner_for(rows, Settings(n_components=10, kernel="rbf"), session)
        cluster = Resources(16 * 10**9, 0, 2 * 10**9, n_threads, threads_per_worker=1)
        panels = -(-(10**6) // replace(planner, resources=cluster).plan("float32").panel)
    assert n_threads < panels * (panels + 1) // 2 <= most_tasks
