import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.base import clone

from scalekpca import Compute, KernelPCA
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.reference import Reference, blobs

X, NEW = blobs(333) + 5, blobs(40, seed=1) + 5


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine"])
def test_conventions_are_scikit_learns(kernel):
    ours, theirs = KernelPCA(3, kernel=kernel), decomposition.KernelPCA(3, kernel=kernel)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-8)
    assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-8)
    assert_allclose(ours.explained_variance_, theirs.eigenvalues_ / 332)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_new_rows_are_standardized_as_the_training_rows_were(kernel):
    model = KernelPCA(3, kernel=kernel, gamma="scale", standardize=True).fit(X)
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    reference = Reference((X - mean) / deviation, kernel=kernel, gamma=1 / 4)
    assert_allclose(
        model.transform(3 * NEW), reference.scores((3 * NEW - mean) / deviation, 3), atol=1e-8
    )


def test_gamma_scale_uses_the_variance_of_all_cells():
    rows = X + np.arange(4)
    assert KernelPCA(1, kernel="rbf", gamma="scale").fit(rows).gamma_ == pytest.approx(
        1 / 4 / rows.var()
    )


@pytest.mark.parametrize("limit", ["26MB", "1GB"])
@pytest.mark.parametrize("kind", ["zarr", "dask"])
def test_lazy_input_gives_lazy_output(kind, limit, tmp_path):
    rows = blobs(2300, 250) * 0.9 ** np.arange(250)  # at the lower limit, too much to load
    if kind == "zarr":
        lazy = zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(170, 100))
    else:
        lazy = da.from_array(rows, chunks=(170, 100))
    model = KernelPCA(3, kernel="rbf", tol=1e-6, compute=Compute(memory_limit=limit, n_workers=1))
    scores, again = model.fit_transform(lazy), model.transform(lazy)
    assert all(isinstance(a, da.Array) for a in (scores, again, model.eigenvectors_, model.X_fit_))
    assert model._model.projection.basis.in_memory == (limit == "1GB")
    expected = KernelPCA(3, kernel="rbf", tol=1e-8).fit_transform(rows)
    assert_allclose(scores.compute(), expected, atol=1e-5)
    assert_allclose(again.compute(), expected, atol=1e-5)


def test_a_persisted_dask_array_is_fitted_on_its_cluster(client):
    lazy = client.persist(da.from_array(X, chunks=(100, 2)))
    model = KernelPCA(3, kernel="rbf", compute=Compute(scheduler=client)).fit(lazy)
    reference = Reference(X)
    assert_allclose(model.transform(NEW), reference.scores(NEW, 3), atol=1e-8)
    assert_allclose(
        client.compute(model.transform(lazy)).result(), reference.scores(X, 3), atol=1e-8
    )


def test_changing_the_input_afterwards_does_not_change_the_model():
    rows = X.copy()
    model = KernelPCA(2, kernel="rbf").fit(rows)
    before = model.transform(NEW)
    assert_allclose(rows, X, rtol=0)
    rows[:] = 0
    assert_allclose(model.transform(NEW), before, rtol=0)


def test_rows_far_beyond_the_training_rows_get_float64():
    rows = blobs(2100)
    model = KernelPCA(2, kernel="poly").fit(rows)
    assert model._model.report.details["precision"] == "float32"
    expected = Reference(rows, kernel="poly").scores(1e15 * NEW, 2)
    assert_allclose(model.transform(1e15 * NEW), expected, rtol=1e-3)


def test_it_clones_and_pickles():
    model = KernelPCA(2, kernel="rbf", compute=Compute(memory_limit="1GB"))
    assert_allclose(
        pickle.loads(pickle.dumps(clone(model).fit(X))).transform(X),
        model.fit_transform(X),
        atol=1e-10,
    )


def test_too_many_components_are_cut():
    with pytest.warns(ScaleKPCAWarning, match="cut to the number of rows, 5"):
        assert KernelPCA(9).fit_transform(X[:5]).shape == (5, 5)


def test_an_indefinite_kernel_has_no_shares_of_variance():
    with pytest.warns(ScaleKPCAWarning, match="indefinite"):
        model = KernelPCA(2, kernel="sigmoid").fit(X - 5)
    with pytest.raises(AttributeError, match="indefinite"):
        _ = model.explained_variance_ratio_


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]
)
def test_a_bad_cell_is_named(value, name, lazy):
    rows = X.copy()
    rows[217, 2] = value
    rows = da.from_array(rows, chunks=50) if lazy else rows
    with pytest.raises(InputError, match=f"{name} in row 217, column 2"):
        KernelPCA(2).fit(rows)
    with pytest.raises(InputError, match=f"{name} in row 217, column 2"):
        np.asarray(KernelPCA(2).fit(X).transform(rows))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.empty((0, 4)), "empty"),
        (da.empty((5, 0)), "empty"),
        (np.arange(5.0), "Reshape your data"),
        (da.ones((2, 2, 2)), "two dimensions"),
        (np.ones((3, 2), complex), "Complex"),
        ([["a", "b"]], "strings"),
        (np.ma.masked_less(X, 3), "masked"),
    ],
)
def test_wrong_shapes_and_types_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        KernelPCA(1).fit(rows)


def test_the_wrong_number_of_columns_is_refused():
    with pytest.raises(InputError, match="3 features, but KernelPCA is expecting 4"):
        KernelPCA(1).fit(X).transform(X[:, :3])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rfb"}, "kernel must be .* Did you mean 'rbf'"),
        ({"gamma": -1}, "gamma must be a number, at least 0"),
        ({"gamma": np.nan}, "gamma must be a number, at least 0"),
        ({"n_components": 0}, "n_components must be"),
        ({"compute": {}}, "compute must be a scalekpca.Compute"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        KernelPCA(**settings).fit(X)


def test_numpy_numbers_and_random_states_are_settings():
    model = KernelPCA(np.int64(2), gamma=np.float32(0.5), random_state=np.random.RandomState(0))
    assert model.fit(X).n_components_ == 2


def test_dask_input_works_while_dask_is_still_importing_distributed():
    script = (
        "import dask.array as da, scalekpca; X = da.random.random((600, 6000), chunks=(60, -1));"
        "scalekpca.KernelPCA(1, kernel='rbf').fit(X)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("solver", ["auto", "block", "arpack"])
def test_one_row_has_no_variance(solver):
    with pytest.warns(ScaleKPCAWarning, match="constant"):
        assert KernelPCA(1, eigen_solver=solver).fit_transform(X[:1]).tolist() == [[0]]


def test_a_saturated_kernel_is_said():
    with pytest.warns(ScaleKPCAWarning, match="Every component is zero"):
        KernelPCA(2, kernel="sigmoid").fit(X + 10)
