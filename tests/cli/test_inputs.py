"""Jobs from file to scores and on to next month's file, for each kind of input."""

import json
from pathlib import Path

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pytest
import scipy.sparse
import xarray
import zarr
from numpy.testing import assert_allclose

from scalekpca import load
from scalekpca.errors import InputError, ScaleKPCAWarning
from tests.reference import Reference, blobs

X = blobs(120, 4).round(3)
FRAME = pd.DataFrame(X, columns=list("abcd"))
GRADES = np.array(["good", "fair", "poor", "good"] * 30)


def standardized(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def expected(features, new=None):
    return Reference(features, gamma=0.2).scores(features if new is None else new, 2)


def result(name="out/embedding.parquet"):
    return pd.read_parquet(name)


def scores(name="out/embedding.parquet"):
    return result(name)[["pc1", "pc2"]].to_numpy()


def summary():
    return json.loads(Path("out/summary.json").read_text())


@pytest.fixture
def fit(cli):
    def run(path, *options, status=0):
        options = [o if o.startswith("--") else f"--set={o}" for o in options]
        found, said = cli(
            "fit", path, "-o", "out", "--overwrite", "-k", 2, "--gamma", 0.2, *options
        )
        assert found == status, said
        return said

    return run


@pytest.fixture
def transform(cli):
    def run(path, *options, status=0):
        found, said = cli(
            "transform", "out/model.zarr", path, "-o", "new.parquet", "--overwrite", *options
        )
        assert found == status, said
        return said

    return run


def test_a_workbook_and_the_common_flags(fit):
    table = FRAME.assign(serial=np.arange(120) * 7, grade=GRADES, e=1.5)
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="March", startrow=2, index=False)
    flags = "--id=serial", "--label=grade", "--columns=a, b", "--columns=c,d,e", "--exclude=e"
    said = fit("book.xlsx", *flags, "--kernel=rbf")
    assert_allclose(scores(), expected(standardized(X)), atol=1e-9)
    assert len(table.merge(result(), on=["serial", "grade"])) == 120
    assert summary()["source"]["key"] == "March"
    assert all("March in " in text for text in (said, Path("out/report.html").read_text()))


@pytest.mark.parametrize("form", ["zarr", "npy"])
def test_a_cube_keeps_its_shape(fit, cli, form):
    cube = np.r_[X, np.full((6, 4), np.nan)].T.reshape(4, 21, 6)
    xarray.DataArray(cube, dims=("band", "y", "x"), name="scene").to_netcdf("x.nc")
    fit("x.nc", "input.feature_axis=band", "input.missing=drop", f"output.format={form}")
    assert cli("transform", "out/model.zarr", "x.nc", "-o", f"new.{form}")[0] == 0
    for path in (f"out/embedding.{form}", f"new.{form}"):
        image = np.load(path) if form == "npy" else zarr.open_array(path)[:]
        assert_allclose(image[:20], expected(standardized(X)).reshape(20, 6, 2), atol=1e-9)
        assert image.shape == (21, 6, 2) and np.isnan(image[20]).all()


def test_cells_keep_their_names_and_genes_are_matched_by_name(fit, transform):
    counts = scipy.sparse.random_array((120, 450), density=0.02, rng=0, format="csr")
    obs = pd.DataFrame({"kind": pd.Categorical(GRADES)}, [f"cell{i}" for i in range(120)])
    var = pd.DataFrame(index=[f"g{i}" for i in range(450)])
    cells = anndata.AnnData(2 * counts, obs, var, layers={"counts": counts})
    cells.write_h5ad("x.h5ad")
    fit("x.h5ad", "--label=kind", "input.key=layers/counts")
    assert_allclose(scores(), right := expected(counts.toarray()), atol=1e-9)
    assert result().set_index("obs_names").kind.to_dict() == obs.kind.to_dict()

    cells[:9, ::-1].copy().write_h5ad("new.h5ad")
    assert "layers/counts in " in transform("new.h5ad")
    assert_allclose(scores("new.parquet"), right[:9], atol=1e-9)
    turned = cells[:, ::-1]
    assert_allclose(load("out/model.zarr").transform(turned), right, atol=1e-9)
    cells[:, 1:].copy().write_h5ad("new.h5ad")
    assert "no column 'g0'" in transform("new.h5ad", status=2)
    assert "Did you mean 'kind'" in fit("x.h5ad", "--label=kinds", status=2)


def test_embeddings_score_next_months_export(fit, transform):
    table = pd.DataFrame({"vector": list(X), "page": np.arange(120) % 9})
    table.to_parquet("x.parquet")
    fit("x.parquet", "input.keep=page")
    transform("x.parquet")
    for found in (scores(), scores("new.parquet"), load("out/model.zarr").transform(table)):
        assert_allclose(found, expected(standardized(X)), atol=1e-9)
    assert result("new.parquet").page.equals(table.page)


def test_features_in_rows_stay_so_for_new_samples(fit, transform):
    table = FRAME.set_axis([f"sample{i}" for i in range(120)]).T
    table.to_csv("x.csv", index_label="gene")
    table.iloc[::-1, :5].to_csv("new.csv", index_label="gene")
    fit("x.csv", "input.transpose=true")
    transform("new.csv")
    assert_allclose(scores("new.parquet"), expected(standardized(X))[:5], atol=1e-9)
    assert list(result("new.parquet").id) == list(table.columns[:5])


@pytest.mark.parametrize("more", [[], ["monitor={}"], ["model.kernel=linear"]])
def test_categories_are_indicators_that_keep_their_scale(fit, transform, more):
    FRAME.assign(grade=GRADES).to_csv("x.csv", index=False)
    fit("x.csv", "input.categorical=[grade]", *more)
    features = np.c_[standardized(X), GRADES[:, None] == ["fair", "good", "poor"]]
    reference = Reference(
        features, **{"kernel": "linear"} if "linear" in str(more) else {"gamma": 0.2}
    )
    assert_allclose(scores(), reference.scores(features, 2), atol=1e-9)

    later = FRAME[:3].assign(grade=["good", "new", "poor"]).iloc[:, ::-1]
    later.rename(columns=str.upper).to_csv("new.csv", index=False)
    assert "1 rows of" in (said := transform("new.csv")) and "has not seen: new" in said
    features = features.copy()
    features[1, 4:] = 0
    assert_allclose(scores("new.parquet"), right := reference.scores(features[:3], 2), atol=1e-9)
    with pytest.warns(ScaleKPCAWarning, match="has not seen"):
        assert_allclose(
            load("out/model.zarr").transform(polars.from_pandas(later)), right, atol=1e-9
        )
    assert_allclose(load("out/model.zarr").transform(dd.from_pandas(later, 2)), right, atol=1e-9)


def test_too_many_categories(fit):
    pd.DataFrame({"a": np.arange(1200.0) % 7, "code": np.arange(1200)}).to_csv("x.csv", index=False)
    assert "more than 1,000 categories" in fit("x.csv", "input.categorical=code", status=2)


IDS = {
    "whole": np.arange(120) ** 2,
    "large": 1.2e11 + np.arange(120.0),
    "text": [f"{i:03}" for i in range(120)],
    "time": pd.date_range("2024", periods=120, tz="UTC"),
    "raw": [bytes([i, 255]) for i in range(120)],
}


@pytest.mark.parametrize("name", IDS)
def test_ids_keep_their_type(fit, name):
    (table := FRAME.assign(key=IDS[name])).to_parquet("x.parquet")
    fit("x.parquet", "--id=key")
    assert result().key.equals(table.key)
    fit("x.parquet", "--id=key", "output.format=csv")
    assert pd.read_csv("out/embedding.csv").key.is_unique
    if name in ("whole", "large", "text"):
        table.to_csv("x.csv", index=False)
        fit("x.csv", "--id=key")
        assert result().key.equals(table.key)


@pytest.mark.parametrize(
    ("code", "dtype"),
    [(-200, "f8"), (-999.9, "f4"), (9999, "f8"), (-32768, "i2"), (9.96921e36, "f4")],
)
@pytest.mark.parametrize("name", ["x.csv", "x.npy"])
def test_a_code_for_gaps_is_refused_until_it_is_settled(fit, transform, code, dtype, name):
    values, gaps = (60 + 5 * X).astype(dtype), blobs(120, 4, seed=1) > 2.8
    coded = np.where(gaps, code, values).astype(dtype)
    np.save("x.npy", coded)
    pd.DataFrame(coded, columns=list("abcd")).to_csv("x.csv", index=False)
    advice = fit(name, "input.missing=drop", status=2).partition("missing_values to ")[2]
    fit(
        name,
        "input.missing=drop",
        "output.format=parquet",
        f"input.missing_values={advice.split()[0]}",
    )
    transform(name)
    whole = ~gaps.any(axis=1)
    right = np.full((120, 2), np.nan)
    right[whole] = expected(standardized(values[whole].astype(float)))
    for found in (scores(), scores("new.parquet"), load("out/model.zarr").transform(coded)):
        assert_allclose(found, right, atol=1e-4)
    fit(name, "input.missing_values=[]")
    assert summary()["n_samples"] == 120


def test_codes_do_not_hide_each_other_and_new_files_are_checked_too(fit, transform):
    FRAME.assign(a=np.r_[-999, -999, -998, -998, 9999, 9999, X[6:, 0]]).to_csv("y.csv", index=False)
    assert "[-999, 9999]" in fit("y.csv", status=2)
    assert "repeats -998" in fit(
        "y.csv", "input.missing=drop", "input.missing_values=[-999, 9999]", status=2
    )
    FRAME.to_csv("x.csv", index=False)
    fit("x.csv")
    assert "input.missing_values" in transform("y.csv", status=2)


def test_ordinary_columns_hold_no_code(fit):
    rng = np.random.default_rng(0)
    columns = {
        "signs": rng.choice([-1, 0, 1], 120),
        "either": rng.choice([1, 99], 120),
        "off": rng.choice([0, 1], 120) * rng.normal(230, 1, 120),
        "capped": np.minimum(rng.exponential(40, 120), 99).round(),
        "outlier": np.r_[9999, X[1:, 0]],
        "pixel": np.r_[255, 255, 40, np.zeros(117)],
    }
    pd.DataFrame(columns).to_csv("x.csv", index=False)
    fit("x.csv")


def test_another_unit_than_the_models(fit, transform):
    for name, unit in (("x.csv", "kg"), ("new.csv", "lb")):
        FRAME.assign(a=FRAME.a.map(f"{{}} {unit}".format)).to_csv(name, index=False)
    fit("x.csv")
    assert_allclose(load("out/model.zarr").transform(pd.read_csv("x.csv")), scores(), atol=1e-9)
    assert "'a' in lb, but the model has it in kg" in transform("new.csv", status=2)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "cosine"])
def test_a_column_that_was_constant_moves_no_score_but_is_an_alarm(fit, transform, kernel):
    FRAME.assign(month=1).to_csv("x.csv", index=False)
    (later := FRAME.assign(month=[12, 1] * 60)).to_csv("new.csv", index=False)
    fit("x.csv", f"--kernel={kernel}", "monitor.contributions=true", "denoise={}")
    assert "month (from 1 to 12)" in transform("new.csv")
    before, after = result(), result("new.parquet")
    assert_allclose(scores("new.parquet"), scores(), atol=1e-9)
    assert after.alarm[::2].all() and after.alarm[1::2].equals(before.alarm[1::2])
    assert list(after.contribution_month) == [1, 0] * 60
    assert_allclose(after.denoised_month, 1)
    with pytest.warns(ScaleKPCAWarning, match="month"):
        assert_allclose(load("out/model.zarr").transform(later), scores(), atol=1e-9)
    assert (load("out/model.zarr", use="monitor").predict(later)[::2] == -1).all()


def test_a_loaded_job_skips_rows_with_gaps_but_gives_them_no_class(fit):
    (table := FRAME.assign(b=np.r_[np.nan, X[1:, 1]])).to_csv("x.csv", index=False)
    fit("x.csv", "input.missing=drop", "clustering.n_clusters=2")
    assert_allclose(load("out/model.zarr").transform(table), scores(), atol=1e-9)
    with pytest.raises(InputError, match="NaN in row 0"):
        load("out/model.zarr", use="clustering").predict(table)
