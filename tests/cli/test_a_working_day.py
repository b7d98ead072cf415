import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from scalekpca import load
from tests.reference import Reference, blobs

X, NEW = blobs(120, 3) * [1, 10, 100] + 50, blobs(25, 3, seed=1) * [1, 10, 100] + 50
MEAN, DEVIATION = X.mean(axis=0), X.std(axis=0)
REFERENCE = Reference((X - MEAN) / DEVIATION, gamma=0.2)
JOB = """
input: {path: train.csv, id: serial, label: kind}
model: {n_components: 2, gamma: 0.2}
output: {dir: out}
"""


def expected(rows):
    return REFERENCE.scores((rows - MEAN) / DEVIATION, 2)


def table(rows):
    frame = pd.DataFrame(rows, columns=["width", "mass", "price"])
    return frame.assign(serial=[f"{i:03}" for i in range(len(rows))], kind="a")


def scores(path):
    frame = pd.read_csv(path) if path.endswith("csv") else pd.read_parquet(path)
    return frame[["pc1", "pc2"]].to_numpy()


def summary():
    return json.loads(Path("out/summary.json").read_text())


@pytest.fixture
def run(cli):
    table(X).to_csv("train.csv", index=False)
    Path("job.yaml").write_text(JOB)
    return lambda *settings: cli("run", "job.yaml", *(f"--set={s}" for s in settings))


def test_new_rows_are_matched_by_name_and_scaled_as_in_training(cli, run):
    later = table(NEW).drop(columns="kind").iloc[:, ::-1].rename(columns=str.upper).assign(more=3.5)
    later.to_csv("test.csv", sep=";", decimal=",", index=False)
    assert run("transform.test=test.csv")[0] == 0
    assert summary()["warnings"] == []
    Path("train.csv").unlink()
    assert cli("transform", "out/model.zarr", "test.csv", "-o", "next/month.parquet")[0] == 0
    for path in ("out/test.parquet", "next/month.parquet"):
        assert_allclose(scores(path), expected(NEW), atol=1e-9)
        assert pd.read_parquet(path)["SERIAL"][7] == "007"
    assert_allclose(load("out/model.zarr").transform(later), expected(NEW), atol=1e-9)


def test_unnamed_columns_are_matched_by_position(cli, run):
    run()
    np.save("new.npy", NEW)
    np.savetxt("new.txt", NEW)
    for source in ("new.npy", "new.txt"):
        _, text = cli("transform", "out/model.zarr", source, "-o", f"{source}.csv")
        assert "order is taken to be width, mass, price" in text
        assert_allclose(scores(f"{source}.csv"), expected(NEW), atol=1e-9)
    np.save("narrow.npy", NEW[:, :2])
    status, text = cli("transform", "out/model.zarr", "narrow.npy", "-o", "x.csv")
    assert status == 2
    assert "2 features, but the model has 3: width, mass, price" in text


def test_a_wrong_test_file_is_found_before_the_fit(run):
    table(NEW).drop(columns="mass").to_csv("test.csv", index=False)
    status, text = run("transform.test=test.csv")
    assert status == 2
    assert "no column 'mass'" in text
    assert "Method:" not in text


@pytest.mark.parametrize("name", ["embedding", "../up", "model"])
def test_a_transform_cannot_take_another_results_name(run, name):
    Path("job.yaml").write_text(JOB + f"transform:\n  {name}: train.csv\n")
    assert "line 6" in run()[1]


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_dropped_rows_keep_their_places(run, form, method):
    gaps = [0, 0, 40, 120]
    table(np.insert(X, gaps, [np.nan, 1, 2], axis=0)).to_csv("train.csv", index=False)
    assert run("input.missing=drop", f"output.format={form}", f"model.method={method}")[0] == 0
    assert_allclose(
        scores(f"out/embedding.{form}"), np.insert(expected(X), gaps, np.nan, axis=0), atol=1e-6
    )
    assert (summary()["n_samples"], summary()["n_dropped"]) == (120, 4)


def test_worst_rows_count_dropped_rows_too(run):
    rows = np.vstack([np.full((5, 3), [np.nan, 1, 2]), X, MEAN + 9 * DEVIATION])
    table(rows).to_csv("train.csv", index=False)
    run("input.missing=drop", f"model.landmarks={X[:60].tolist()}")
    assert summary()["worst_rows"][0]["row"] == 125


def test_the_training_mean_fills_new_rows(cli, run):
    run("input.missing=mean")
    gappy, filled = NEW.copy(), NEW.copy()
    gappy[3:, 1], filled[3:, 1] = np.nan, MEAN[1]
    table(gappy).to_csv("new.csv", index=False)
    assert cli("transform", "out/model.zarr", "new.csv", "-o", "new.parquet")[0] == 0
    assert_allclose(scores("new.parquet"), expected(filled), atol=1e-9)
    assert_allclose(load("out/model.zarr").transform(gappy), expected(filled), atol=1e-9)


@pytest.mark.parametrize("factor", [1000, 2.54, 0.001])
def test_a_change_of_units_is_said(cli, run, factor):
    run()
    table(NEW * [factor, 1, 1]).to_csv("new.csv", index=False)
    status, text = cli("transform", "out/model.zarr", "new.csv", "-o", "new.npy")
    assert status == 0
    assert re.search(r"far outside the training data.*: width runs[^)]*\)\. Check the units", text)


@pytest.mark.parametrize("name", ["s.csv", "s.parquet", "s.npy", "s.zarr"])
def test_transform_replaces_only_its_own_files_and_only_on_request(cli, run, name):
    run()
    command = ("transform", "out/model.zarr", "train.csv", "-o", name)
    assert [cli(*command)[0], cli(*command)[0], cli(*command, "--overwrite")[0]] == [0, 2, 0]
    if name == "s.zarr":
        shutil.rmtree(name)
        Path(name).mkdir()
    else:
        own = {"s.npy": lambda path: np.save(path, X), "s.csv": table(X).to_csv}
        own.get(name, table(X).to_parquet)(name)
    assert "never replaced" in cli(*command, "--overwrite")[1]


def test_text_stays_text(run):
    hostile = [
        "=1+1",
        "+x",
        "-2+3",
        "@SUM(A1)",
        "-1",
        "+1.5e3",
        "<script>alert(1)</script>",
        "$\\x$",
    ]
    frame = table(X).assign(kind=hostile * 15).rename(columns={"mass": "<b>mass", "kind": "=kind"})
    frame.to_csv("train.csv", index=False)
    assert run("output.format=csv", "input.label='=kind'")[0] == 0
    with Path("out/embedding.csv").open() as file:
        written = [row[1] for row in csv.reader(file)][:9]
    assert written == ["'=kind", *("'" + text for text in hostile[:4]), *hostile[4:]]
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "<b>mass" not in page
    assert "&lt;script&gt;alert(1)" in page


def test_sparse_input_and_point_clouds_are_not_standardized(cli):
    scipy.sparse.save_npz(
        "x.npz", scipy.sparse.random_array((60, 900), density=0.1, format="csr", rng=0)
    )
    np.savetxt("x.xyz", X)
    for source in ("x.npz", "x.xyz"):
        assert cli("fit", source, "-o", "out", "-k", 2, "--overwrite")[0] == 0
        assert summary()["job"]["model"]["standardize"] is False
        assert cli("transform", "out/model.zarr", source, "-o", f"{source}.csv")[0] == 0
        assert_allclose((scores(f"{source}.csv") ** 2).sum(axis=0), summary()["eigenvalues"])


def test_help_imports_nothing_heavy():
    script = "import sys, scalekpca.cli.main; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_training_files_decimal_mark_settles_a_doubt(cli, run):
    table(X).to_csv("train.csv", sep="\t", decimal=",", index=False)
    run()
    Path("new.tsv").write_text("width\tmass\tprice\n50\t55\t1.050\n51\t45\t70\n")
    assert cli("transform", "out/model.zarr", "new.tsv", "-o", "new.csv")[0] == 0
    rows = np.array([[50, 55, 1050], [51, 45, 70]])
    assert_allclose(scores("new.csv"), expected(rows), atol=1e-9)


def test_unnamed_columns_keep_their_order_however_they_are_listed(cli):
    np.save("x.npy", X)
    columns = "--set=input.columns=[column3, column1, column2]"
    cli("fit", "x.npy", "-o", "out", "-k", 2, "--set=model.gamma=0.2", columns)
    assert_allclose(load("out/model.zarr").transform(NEW), expected(NEW), atol=1e-9)
