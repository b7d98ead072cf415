"""The optional sections of a job give what their estimators give, for new rows too."""

import json

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from scalekpca import KernelFisher, KernelMonitor, KernelPCA, load
from scalekpca.jobs.loading import build_job
from tests.reference import blobs

FEATURES = ["a", "<b>", "c"]
SECTIONS = {
    "monitor": {"calibration": "calm.csv", "contributions": True},
    "denoise": None,
    "fisher": {"alpha": 0.1},
    "clustering": {"n_clusters": 3},
}


def table(n, seed):
    frame = pd.DataFrame(blobs(n, 3, seed), columns=FEATURES)
    return frame.assign(kind=np.where(frame.a**2 + frame.c > 2, "=out", "<i>in"), serial=range(n))


@pytest.fixture
def job(cli, tmp_path):
    train, new = table(400, 0), table(60, 2)
    train.loc[7, "a"], train.loc[[9, 10, 50], "kind"], new.loc[50:, "<b>"] = np.nan, None, 40
    for name, frame in {"train": train, "calm": table(500, 1), "new": new}.items():
        frame.to_csv(f"{name}.csv", index=False)

    def run(*arguments, **sections):
        document = {
            "input": {"path": "train.csv", "label": "kind", "id": "serial", "missing": "drop"},
            "model": {"n_components": 6},
            "transform": {"new": "new.csv"},
            "output": {"dir": "out"},
        }
        (tmp_path / "job.yaml").write_text(json.dumps(document | sections))
        return cli("run", "job.yaml", *arguments)

    return run, train.drop(7), new


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_all_sections_at_once(job, method, cli, tmp_path):
    run, train, new = job
    status, said = run(f"--set=model.method={method}", "--set=compute.work_dir=work", **SECTIONS)
    assert status == 0, said
    found, X = pd.read_parquet("out/new.parquet"), new[FEATURES]

    settings = {"kernel": "rbf", "gamma": "median", "standardize": True}
    monitor = KernelMonitor(KernelPCA(6, method=method, **settings))
    monitor.fit(train[FEATURES], table(500, 1)[FEATURES])
    assert_allclose(found[["t2", "spe"]], np.c_[monitor.t2(X), monitor.spe(X)], rtol=1e-6)
    assert found.alarm[50:].all() and found.far.tolist() == [False] * 50 + [True] * 10
    assert_allclose(
        found.filter(like="contribution_"),
        monitor.contributions(X) * found[["alarm"]].to_numpy(),
        1e-5,
        1e-8,
    )
    assert_allclose(
        found.filter(like="denoised_"), monitor.kpca_.denoise(X, return_far=True)[0], atol=1e-5
    )
    labelled = train.dropna()
    fisher = KernelFisher(alpha=0.1, **settings).fit(labelled[FEATURES], labelled.kind)
    assert_array_equal(found.predicted, fisher.predict(X))
    assert_allclose(found.probability, fisher.predict_proba(X).max(axis=1), rtol=1e-6)

    assert_array_equal(load("out/model.zarr", use="clustering").predict(new), found.cluster)
    assert_array_equal(load("out/model.zarr", use="monitor").predict(new) == -1, found.alarm)
    assert_array_equal(load("out/model.zarr", use="fisher").predict(new), found.predicted)
    assert isinstance(load("out/model.zarr"), KernelPCA)
    for _ in range(2):
        assert (
            cli("transform", "out/model.zarr", "new.csv", "-o", "again.csv", "--overwrite")[0] == 0
        )
    again = pd.read_csv("again.csv")
    assert_allclose(again.spe, found.spe)
    assert set(again.predicted) == {"'=out", "<i>in"}

    own = pd.read_parquet("out/embedding.parquet")
    assert own.iloc[7, 2:].isna().all() and own.drop(7).predicted.notna().all()
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert next(iter(summary["outputs"]["new"]["drivers"])) == "<b>"
    assert (
        summary["outputs"]["embedding"]["cluster_sizes"]
        == own.cluster.value_counts().sort_index().tolist()
    )
    assert summary["outputs"]["new"]["accuracy"] == np.mean(found.predicted == new.kind)
    assert build_job(summary["job"], []).denoise is not None
    report = (tmp_path / "out/report.html").read_text()
    assert "held-out accuracy" in report and "<i>in" not in report and "<b>\n" not in report


def test_an_array_output_names_its_columns(job):
    assert job[0]("--set=output.format=zarr", "--set=monitor={}")[0] == 0
    array = zarr.open_array("out/new.zarr")
    assert array.attrs["columns"][-3:] == ["t2", "spe", "alarm"] and array[50:, -1].all()


def test_a_classifier_saved_in_python_is_applied_by_the_command(job, cli):
    labelled, new = job[1].dropna(), job[2]
    model = KernelFisher().fit(labelled[FEATURES], labelled.kind)
    model.save("fisher.zarr")
    assert cli("transform", "fisher.zarr", "new.csv", "-o", "out.parquet")[0] == 0
    assert_array_equal(pd.read_parquet("out.parquet").predicted, model.predict(new[FEATURES]))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"fisher": None, "input": {"path": "calm.csv"}}, "input.label"),
        ({"clustering": None}, "n_clusters is missing"),
        ({"monitor": {"calibration": "absent.csv"}}, "absent.csv"),
        ({"monitor": {"rate": 0.1}}, "monitor.rate is not a setting"),
    ],
)
def test_a_wrong_section_is_refused_before_the_fit(job, sections, message):
    status, said = job[0](**sections)
    assert status == 2 and message in said and "Method:" not in said


@pytest.mark.parametrize(
    ("trained", "tested", "classes", "said"),
    [
        (["0.0", "1.0", "NA"], ["0", "1", ""], [0, 1], "100 rows have no label"),
        (
            ["True", "False", ""],
            ["TRUE", "false", "NA"],
            ["false", "true"],
            "100 rows have no label",
        ),
        (
            ["EU", "NA", "APAC"],
            ["EU", "NA", "APAC"],
            ["APAC", "EU", "NA"],
            "'NA' is taken as a class",
        ),
    ],
)
def test_labels_as_programs_write_them(cli, trained, tested, classes, said):
    for name, labels in {"a.csv": trained, "b.csv": tested}.items():
        rows = blobs(300, 2) + 30 * (np.arange(300) % 3)[:, None]
        pd.DataFrame({"u": rows[:, 0], "v": rows[:, 1], "y": labels * 100}).to_csv(
            name, index=False
        )
    settings = ("input.label=y", "fisher={}", "transform.b=b.csv")
    text = cli("fit", "a.csv", "-o", "out", "-k", 2, *(f"--set={s}" for s in settings))[1]
    assert said in text and "in b, 100.0% classified right" in text
    assert load("out/model.zarr", use="fisher").classes_.tolist() == classes


def test_known_scores_give_the_columns_that_projecting_would(job):
    run, _, _ = job
    sections = {name: SECTIONS[name] for name in ("fisher", "clustering")}
    assert run(transform={"again": "train.csv"}, **sections)[0] == 0
    known, projected = (pd.read_parquet(f"out/{name}.parquet") for name in ("embedding", "again"))
    pd.testing.assert_frame_equal(known, projected, atol=1e-9)
