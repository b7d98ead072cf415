"""Layouts in which a plausible reading would fit other rows than were meant."""

import json
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose

from scalekpca import load
from tests.reference import Reference, blobs

X = (blobs(40) + 20).round(2)
ROWS = [f"r{index}," + ",".join(map(str, row)) for index, row in enumerate(X)]
TOTAL = ",".join(map(str, X.sum(axis=0).round(2)))


@pytest.fixture
def fit(cli):
    def run(path, *settings, meant=X):
        """What it said if it refused. Otherwise it must have fitted the rows that were meant."""
        flags = [f"--set=input.{s}" for s in settings] + ["--set=model.standardize=false"]
        status, said = cli("fit", path, "-o", "out", "-k", 2, "--gamma", 0.1, "--overwrite", *flags)
        if not status:
            found = json.loads(Path("out/summary.json").read_text())["eigenvalues"]
            assert_allclose(found, Reference(meant, gamma=0.1).values[:2], rtol=1e-6)
        return said if status else None

    return run


def text(*lines):
    Path("x.csv").write_text("\n".join(lines) + "\n")
    return "x.csv"


def test_a_header_of_two_rows_costs_no_row_of_data(fit):
    assert not fit(text("name,Temp,,Press,", ",min,max,min,max", *ROWS), "header=2")
    assert load("out/model.zarr").feature_names_in_[1] == "Temp max"
    columns = pd.MultiIndex.from_product([["t", "p"], ["mean", "sd"]])
    pd.DataFrame(X, pd.Index(np.arange(40) ** 2, name="station"), columns).to_csv("x.csv")
    assert "input.header to 3" in fit("x.csv") and not fit("x.csv", "header=3")


@pytest.mark.parametrize(
    ("lines", "refusal"),
    [
        (["country,1990,2000,2010,2019", *(f"c,{i},{i % 7},9{i},2" for i in range(30))], "header"),
        (["name,a,b,c,d", *ROWS, "", "name,2021,2022,2023,2024", *ROWS], "second table"),
        (["name,a,b,c,d", f"Total,{TOTAL}", *ROWS], "sums of other rows"),
        (["1 1:0.5 3:2", "0 2:1.5 3:1", "1 1:2 2:4"], "LIBSVM"),
    ],
)
def test_refusals(fit, lines, refusal):
    assert refusal in fit(text(*lines))


def test_a_row_that_looks_like_a_comment(fit):
    path = text("name,a,b,c,d", *ROWS[:-1], "# " + ROWS[-1])
    assert "input.comments" in fit(path) and not fit(path, "comments=false")
    assert not fit(path, "comments=true", meant=X[:-1])


def test_a_firm_called_total_and_a_fingerprint_in_one_word(fit):
    assert not fit(text("name,a,b,c,d", ROWS[0].replace("r0", "Total"), *ROWS[1:]))
    bits = np.random.default_rng(0).integers(0, 2, (40, 16))
    assert not fit(text("name,bits", *("m," + "".join(map(str, row)) for row in bits)), meant=bits)


def test_netcdf_declares_what_is_valid(fit):
    cells = X.copy()
    cells[:2, 1] = 251, 9.969209968386869e36
    xarray.DataArray(cells, dims=("t", "s"), attrs={"valid_range": [0.0, 99]}).to_netcdf("x.nc")
    assert not fit("x.nc", "missing=drop", meant=X[2:])


def test_merged_cells_and_dates_in_a_workbook(fit):
    table = pd.DataFrame(X, columns=list("abcd")).assign(day=pd.date_range("2020", periods=40))
    table.assign(site="north").to_excel("x.xlsx", index=False)
    book = openpyxl.load_workbook("x.xlsx")
    book.active.merge_cells("F2:F41")
    book.save("x.xlsx")
    assert not fit("x.xlsx", "id=day", "keep=site")
    scores = pd.read_parquet("out/embedding.parquet")
    assert len(scores.merge(table, on="day")) == 40 and set(scores.site) == {"north"}


@pytest.mark.parametrize("name", ["x.xlsx", "x.ods"])
def test_the_one_sheet_with_cells_is_read(fit, name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame(X, columns=list("abcd")).to_excel(book, sheet_name="Rows", index=False)
    assert not fit(name)


def test_a_loaded_model_reads_what_the_job_read(fit, cli):
    expected = Reference(X, gamma=0.1).scores(X, 2)
    (cells := anndata.AnnData(np.log(X), layers={"counts": X})).write_h5ad("x.h5ad")
    assert not fit("x.h5ad", "key=layers/counts")
    assert_allclose(load("out/model.zarr").transform(cells), expected, atol=1e-9)
    index = pd.MultiIndex.from_product([[1, 2], range(20)], names=["site", "t"])
    table = pd.DataFrame(X, index, ["900", "902", "904", "906"])
    table.to_parquet("x.parquet")
    assert not fit("x.parquet")
    backwards = table.rename(columns=float).iloc[:, ::-1]
    assert_allclose(load("out/model.zarr").transform(backwards), expected, atol=1e-9)
    cli("transform", "out/model.zarr", "x.parquet", "-o", "new.csv")
    assert list(pd.read_csv("new.csv"))[:2] == ["site", "t"]


def test_a_folder_says_what_it_left_unread(cli):
    Path("rows/2024").mkdir(parents=True)
    for name in "rows/a.csv", "rows/2024/b.csv":
        Path(name).write_text("\n".join(["name,a,b,c,d", *ROWS]))
    assert "also holds 2024/b.csv" in cli("fit", "rows", "-o", "out")[1]
