import json

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression

from scalekpca import KernelPCA, tune
from scalekpca.errors import InputError, ScaleKPCAWarning
from scalekpca.kernels import RBF, Linear

X, y = make_circles(1500, noise=0.05, factor=0.3, random_state=0)
FEW = {"kernels": ["rbf", "linear"], "widths": [0.25, 1, 4, 16], "sample_size": 450}


def separation(**settings):
    scores = KernelPCA(2, **settings).fit_transform(X)
    return LogisticRegression().fit(scores, y).score(scores, y)


def test_labels_find_a_width_that_separates_the_circles():
    tuned = tune(da.from_array(X, chunks=400), np.array(["outer", "inner"])[y], sample_size=300)
    assert separation(kernel="rbf", gamma="median") < 0.7
    assert (
        separation(
            **{"kernel": "rbf"}
            | {k: v for k, v in tuned.best_params.items() if k != "n_components"}
        )
        > 0.99
    )
    assert len(tuned.table) == 31 and "<- best" in repr(tuned)


def test_a_quantity_with_gaps_is_regressed():
    radius = np.hypot(*X.T)
    radius[::5] = np.nan
    tuned = tune(X, radius, **FEW)
    assert "R²" in tuned.criterion and tuned.best["width"] >= 4 and tuned.best["score"] > 0.9


def test_without_labels_denoising_prefers_a_kernel_that_sees_the_rings():
    tuned = tune(X, n_components=16, noise=0.2, **FEW)
    assert tuned.table[-1]["score"] == pytest.approx(1, abs=0.15)  # linear keeps all of the noise
    assert tuned.best["kernel"] == "rbf" and tuned.best["width"] > 1 and tuned.best["score"] < 0.9


def test_kernel_objects_are_tried_as_they_are():
    kernel = RBF(4.0) + 0.01 * Linear()
    assert tune(X, y, kernels=["linear", kernel], sample_size=300).best_params["kernel"] is kernel


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[:9]}, "one label for each"),
        ({"y": 0 * y}, "one label, so"),
        ({"kernels": ["rfb"]}, "Did you mean 'rbf'"),
        ({"width": [1]}, "Did you mean 'widths'"),
        ({"X": np.where(np.arange(1500)[:, None] == 77, np.nan, X), "sample_size": 2000}, "row 77"),
    ],
)
def test_what_is_wrong_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        tune(**{"X": X} | arguments)


def test_a_job_fits_the_best_and_reports_the_table(cli, tmp_path):
    job = {"input": {"example": "circles", "rows": 900}, "model": {"n_components": 2}}
    (tmp_path / "job.yaml").write_text(json.dumps(job | {"tune": FEW, "output": {"dir": "out"}}))
    assert cli("run", "job.yaml")[0] == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["gamma"] == summary["tune"]["best"]["gamma"]
    assert summary["tune"]["best"]["score"] > 0.99
    assert "Held-out accuracy" in (tmp_path / "out/report.html").read_text()


def test_labels_that_say_nothing_draw_a_warning():
    with pytest.warns(ScaleKPCAWarning, match="better than a guess"):
        tune(X, [f"id{i}" for i in range(len(X))], kernels="linear", sample_size=100)
