"""A Dask source need not give the same rows twice, and a model's rows may change under it."""

import gc
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from dask.cache import Cache
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelFisher, KernelPCA, load, tune
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.reference import Reference, blobs

X = blobs(2300)
RBF = {"kernel": "rbf", "gamma": 0.2}
REFERENCE = Reference(X, **RBF)
FEATURES = ["a", "b", "c"]


def reshuffled(calls=None):
    """X with its labels in the last column, in another order each time that a chunk is computed."""

    def chunk(span):
        if calls is not None:
            calls.append(span)
        return np.random.default_rng().permutation(np.c_[X, X[:, 0] > 0][span])

    spans = [slice(start, start + 230) for start in range(0, len(X), 230)]
    return da.concatenate([da.from_delayed(dask.delayed(chunk)(s), (230, 5), float) for s in spans])


@pytest.fixture(params=["memory", "disk", "cluster"])
def compute(request, monkeypatch):
    if request.param == "disk":
        monkeypatch.setattr("scalekpca.runtime.lazy._HELD_BYTES", 1000)
        monkeypatch.setattr("scalekpca.decomposition.exact.route._LOADED_FRACTION", 0)
    on_cluster = request.param == "cluster"
    return Compute(scheduler=request.getfixturevalue("client") if on_cluster else None)


@pytest.fixture
def merged():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"key": rng.integers(0, 500, 3000), "a": rng.normal(size=3000)})
    left = left.assign(b=rng.normal(size=3000), y=left.a > 0)
    right = pd.DataFrame({"key": np.arange(500), "c": rng.normal(size=500)})
    lazy = dd.from_pandas(left, npartitions=6).merge(dd.from_pandas(right, npartitions=3))
    return left.merge(right), lazy


def test_rows_are_computed_once(compute):
    model = KernelPCA(3, **RBF, compute=compute)
    scores = model.fit_transform(reshuffled()[:, :4]).compute()
    assert_allclose(model.eigenvalues_, REFERENCE.values[:3], rtol=1e-6)
    assert_allclose(scores, REFERENCE.scores(model.X_fit_.compute(), 3), atol=1e-3)
    copy = pickle.loads(pickle.dumps(model.set_params(compute=None)))
    del model
    gc.collect()
    assert_allclose(copy.transform(X[:9]), REFERENCE.scores(X[:9], 3), atol=1e-3)


def test_labels_stay_with_their_rows(compute, merged):
    both = reshuffled()
    fisher = KernelFisher(compute=compute).fit(both[:, :4], both[:, 4])
    assert fisher.score(both[:, :4], both[:, 4]) == fisher.score(X, X[:, 0] > 0) > 0.97
    whole, lazy = merged
    fisher.fit(lazy[FEATURES], lazy.y)
    assert fisher.score(lazy[FEATURES], lazy.y) == fisher.score(whole[FEATURES], whole.y) > 0.98
    tuned = tune(lazy[FEATURES], lazy.y, n_components=3, kernels=["linear"], compute=compute)
    assert tuned.best["score"] > 0.95


def test_what_cannot_be_matched_after_a_merge_is_said(merged):
    whole, lazy = merged
    for labels in whole.y.to_numpy(), lazy.y.to_dask_array():
        with pytest.raises(InputError, match="persist"):
            KernelFisher().fit(lazy[FEATURES], labels)
    model = KernelPCA(2).fit(lazy[FEATURES])
    with pytest.warns(ScaleKPCAWarning, match="persist"):
        model.transform(lazy[FEATURES])
    fixed = lazy[FEATURES].persist()
    assert_allclose(model.transform(fixed), model.transform(fixed.compute()))


def test_arrays_made_apart_from_an_unstable_frame_are_refused(merged):
    frame = dd.from_pandas(merged[0], npartitions=3).map_partitions(lambda p: p.sample(frac=1))
    assert KernelFisher().fit(frame[FEATURES], frame.y).held_out_accuracy_ > 0.98
    rows, y = frame[FEATURES], frame.y
    for pair in (rows.values, y.values), (rows.values, y), (rows, y.values):
        with pytest.raises(InputError, match="no fixed order"):
            KernelFisher().fit(*pair)


def test_a_reduction_is_not_run_for_every_span():
    rows = reshuffled(calls := [])[:, :4]
    model = KernelPCA(3, **RBF).fit(rows - rows.mean(axis=0))
    assert len(calls) == 2 * 10  # for the mean, and for the rows
    assert_allclose(model.eigenvalues_, REFERENCE.values[:3], rtol=1e-6)


def test_the_copy_on_disk_goes_with_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr("scalekpca.runtime.lazy._HELD_BYTES", 1000)
    KernelPCA(2, compute=Compute(work_dir=tmp_path)).fit(reshuffled())
    gc.collect()
    assert not list(tmp_path.glob(".scalekpca-*"))


def test_chunks_count_as_what_they_are(compute):
    lazy, model = da.from_array(X, chunks=(500, 3)), KernelPCA(3, **RBF, compute=compute)
    for rows in lazy.map_blocks(np.asarray, dtype="u1"), lazy.map_blocks(scipy.sparse.coo_array):
        assert_allclose(model.fit(rows).eigenvalues_, REFERENCE.values[:3], rtol=1e-6)
    masked = da.ma.masked_equal(lazy, X[700, 3])
    for call in lambda: model.transform(masked).compute(), lambda: model.fit(masked):
        with pytest.raises(InputError, match="masked"):
            call()


def test_a_dask_cache_gives_no_other_rows_scores():
    model, rows = KernelPCA(2, **RBF).fit(X[:1500]), np.tile(X, (9, 1))
    right = model.transform(rows + 1)
    with Cache(1e9):
        model.transform(rows)
        assert_allclose(model.transform(rows + 1), right)


@pytest.mark.parametrize("form", ["array", "sparse", "zarr"])
def test_changed_training_rows_are_an_error(form, tmp_path, monkeypatch):
    monkeypatch.setattr("scalekpca.decomposition.exact.route._LOADED_FRACTION", 0)
    rows = cells = X.copy()
    if form == "sparse":
        cells = (rows := scipy.sparse.csr_array(X)).data
    if form == "zarr":
        rows = cells = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(500, 4))
    models = KernelPCA(2, **RBF).fit(rows), KernelFisher(method="exact").fit(rows, X[:, 0] > 0)
    cells[1000] = -cells[1000]
    for model in models:
        for call in lambda m: m.transform(X[:5]), lambda m: m.save(tmp_path / "model.zarr"):
            with pytest.raises(InputError, match="training rows have changed"):
                call(model)


def test_a_loaded_model_whose_folder_is_saved_over(tmp_path):
    KernelPCA(2, **RBF).fit(X).save(path := tmp_path / "model.zarr")
    small, held = load(path, compute=Compute(memory_limit="500kB")), load(path)
    KernelPCA(2, **RBF).fit(X[::-1]).save(path, overwrite=True)
    assert_allclose(held.transform(X[:5]), REFERENCE.scores(X[:5], 2), atol=1e-3)
    with pytest.raises(InputError, match="was replaced"):
        small.set_params(compute=None).transform(X[:5])
