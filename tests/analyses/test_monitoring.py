import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import Compute, KernelMonitor, KernelPCA, load
from scalekpca.errors import InputError, ScaleKPCAWarning
from scalekpca.rows.selection import select
from scalekpca.rows.source import Rows
from tests.hard_cases import RBF
from tests.reference import Reference

rng = np.random.default_rng(0)
X, FRESH = rng.normal(size=(500, 10)), rng.normal(size=(10_000, 10))


def process(n, seed):
    """Six sensors that follow two hidden drivers."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    return np.c_[a, a + b, 2 * a - b, b, 50 + a, 1e3 * b] + rng.normal(size=(n, 6)) * [
        0.1,
        0.1,
        0.1,
        0.1,
        0.1,
        100,
    ]


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_fresh_rows_alarm_at_the_rate_and_far_rows_always(method):
    monitor = KernelMonitor(KernelPCA(0.85, method=method, **RBF)).fit(X)
    assert 0.002 < np.mean(monitor.predict(FRESH) == -1) < 0.02
    far = 100 * np.eye(10)
    assert (monitor.predict(far) == -1).all() and (monitor.t2(far) < monitor.t2_limit_).all()


def test_statistics_and_calibrated_limits_match_the_reference(tmp_path):
    reference, calibration = Reference(X, **RBF), FRESH[:900]
    KernelMonitor(KernelPCA(20, **RBF), 0.05).fit(X, calibration).save(tmp_path / "m")
    monitor = load(tmp_path / "m")
    t2 = (reference.scores(calibration, 20) ** 2 / reference.values[:20] * 499).sum(axis=1)
    spe = reference.spe(calibration, 20)
    assert_allclose(monitor.t2(calibration), t2)
    assert_allclose(monitor.spe(da.from_array(calibration, chunks=(70, 4))), spe)
    assert_allclose([monitor.t2_limit_, monitor.spe_limit_], np.quantile([t2, spe], 0.975, axis=1))
    assert np.mean(monitor.predict(FRESH[900:]) == -1) == pytest.approx(0.05, abs=0.015)


def test_blocks_are_contiguous_so_repeated_readings_do_not_shrink_the_limits():
    monitor = KernelMonitor(KernelPCA(0.85, **RBF)).fit(np.repeat(X[:300], 4, axis=0))
    assert np.mean(monitor.predict(FRESH) == -1) < 0.03


def test_with_no_variance_left_over_spe_raises_no_alarm():
    monitor = KernelMonitor(KernelPCA(10, standardize=True)).fit(X + 1e6)
    assert not monitor.spe(3 * FRESH + 1e6).any()
    assert np.mean(monitor.predict(FRESH + 1e6) == -1) == pytest.approx(0.01, abs=0.008)


@pytest.mark.parametrize("form", ["zarr", "dask", "sparse"])
def test_held_out_limits_out_of_core_and_on_a_cluster(form, client, tmp_path):
    rows = process(12_000, 0)
    given = {
        "zarr": lambda: zarr.create_array(tmp_path / "X", data=rows, chunks=(700, 6)),
        "dask": lambda: da.from_array(rows, chunks=(700, 6)),
        "sparse": lambda: scipy.sparse.csr_array(rows),
    }[form]()
    compute = Compute(scheduler=client if form == "zarr" else None, work_dir=tmp_path / "work")
    kpca = KernelPCA(8, method="nystrom", standardize=True, compute=compute, **RBF)
    alarms = KernelMonitor(kpca).fit(given).predict(process(10_000, 1)) == -1
    assert 0.003 < alarms.mean() < 0.016


@pytest.mark.parametrize(
    "settings", [{"n_components": 2}, {"n_components": 12, "kernel": "rbf", "gamma": 0.05}]
)
def test_contributions_name_the_faulty_inputs(settings):
    monitor = KernelMonitor(KernelPCA(standardize=True, **settings)).fit(process(800, 0))
    stuck = np.array([[1.5, 2.5, 2, 1, 50, 1e3]])  # at its usual value, while the others moved
    assert monitor.predict(stuck) == -1 and monitor.contributions(stuck).argmax() == 4
    assert monitor.contributions(stuck[:0]).shape == (0, 6)
    far = process(20, 1) + np.array([100, 0, 0, 100, 0, 0])
    assert (np.sort(np.argsort(monitor.contributions(far))[:, -2:]) == [0, 3]).mean() > 0.9


def test_linear_contributions_are_the_closed_form():
    rows, new = process(800, 0), process(9, 1) * 1.0
    new[:, 2] += 0.8
    monitor = KernelMonitor(KernelPCA(2, standardize=True)).fit(rows)
    Z, z = ((part - rows.mean(axis=0)) / rows.std(axis=0) for part in (rows, new))
    variances, axes = (part[..., -2:] for part in np.linalg.eigh(np.cov(Z.T)))
    form = (axes / variances) @ axes.T / monitor.t2_limit_ + (
        np.eye(6) - axes @ axes.T
    ) / monitor.spe_limit_
    assert_allclose(monitor.contributions(new), (z @ form) ** 2 / form.diagonal(), rtol=1e-6)


def test_limits_that_cannot_hold_draw_a_warning():
    with pytest.warns(ScaleKPCAWarning, match="too few"):
        KernelMonitor(KernelPCA(2)).fit(X, FRESH[:50])
    with pytest.warns(ScaleKPCAWarning, match="between -9999 .* column 3"):
        KernelMonitor(KernelPCA(2, standardize=True)).fit(np.vstack([X, -9999 * np.eye(10)[3]]))
    with pytest.warns(ScaleKPCAWarning, match="Lower gamma"):
        KernelMonitor(KernelPCA(5, **RBF)).fit(rng.standard_cauchy((600, 3)))


def test_what_cannot_be_monitored_is_refused():
    for monitor, rows, message in [
        (KernelMonitor(KernelPCA(2), 5), X, "false_alarm_rate"),
        (KernelMonitor("rbf"), X, "scalekpca.KernelPCA"),
        (KernelMonitor(KernelPCA(2)), X[:4], "calibration set"),
        (KernelMonitor(KernelPCA(2, kernel="precomputed")), X @ X.T, "precomputed"),
    ]:
        with pytest.raises(InputError, match=message):
            monitor.fit(rows)


@given(st.lists(st.integers(0, 10_000), min_size=2, max_size=9, unique=True), st.integers(0, 50))
def test_a_selection_reads_the_rows_of_its_spans(edges, start):
    edges = sorted(edges)
    spans = list(map(slice, edges[::2], edges[1::2]))
    expected, rows = (
        np.concatenate([FRESH[span] for span in spans]),
        select(Rows.of(FRESH), spans, 0),
    )
    span = slice(min(start, len(expected) - 1), len(expected))
    assert_array_equal(rows.part(span).read(), expected[span])
