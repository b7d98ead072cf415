import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from scalekpca import KernelPCA, plot
from scalekpca.errors import InputError
from tests.reference import blobs

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "gpu quic background-networking component-update sync"


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs chromium on PATH")
def test_the_page_shows_in_a_browser_with_labels_as_text(cli, tmp_path):
    label = "<img src=x onerror=\"document.title='ran'\">"
    pd.DataFrame(blobs(60), columns=list("abcd")).assign(kind=[label, "東京"] * 30).to_csv("x.csv")
    assert cli("fit", "x.csv", "-o", "out", "--set", "input.label=kind")[0] == 0
    Path("look.html").write_text(
        '<iframe src="out/report.html" onload="const page = this.contentDocument;'
        "document.body.textContent = [page.title, [...page.images].map(i => i.naturalWidth > 0),"
        " page.body.innerText].join('|')\"></iframe>"
    )
    command = [BROWSER, "--headless", "--no-first-run", f"--user-data-dir={tmp_path}/profile"]
    command += [f"--disable-{name}" for name in QUIET.split()] + ["--allow-file-access-from-files"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += ["--dump-dom", (tmp_path / "look.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    title, images, text = shown.split("|", 2)
    assert title.endswith("x.csv")
    assert images == "true,true"
    assert all(part in text for part in ("onerror", "東京", "pc10", "Peak memory", "gamma: median"))


@pytest.mark.parametrize(
    "settings", [["model.n_components=1"], ["model.kernel=sigmoid"], ["input.label=a"]]
)
def test_the_page_copes_with_unusual_results(cli, settings):
    pd.DataFrame(blobs(60), columns=list("abcd")).to_csv("x.csv")
    assert cli("fit", "x.csv", "-o", "out", *(f"--set={s}" for s in settings))[0] == 0
    page = Path("out/report.html").read_text()
    assert page.count("data:image/png") == (1 if "sigmoid" in settings[0] else 2)
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]


def test_scatter_draws_dots_or_a_density():
    scores = blobs(30_000, 3)
    ax = plot.scatter(scores[:50], ["_a", "$\\oops$"] * 25, (3, 1), ax=Figure().subplots())
    assert sorted(map(tuple, ax.collections[0].get_offsets())) == sorted(
        map(tuple, scores[:50, [2, 0]])
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$\\oops$", "_a"]
    ax.figure.draw_without_rendering()
    ax = plot.scatter(scores, scores[:, 0], ax=Figure().subplots())
    assert (len(ax.images), len(ax.collections)) == (1, 0)
    with pytest.raises(InputError, match="count from 1"):
        plot.scatter(scores, components=(0, 1))


def test_pareto_adds_up_the_shares():
    model = KernelPCA(4).fit(blobs(50))
    ax = plot.pareto(model, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), np.cumsum(model.explained_variance_ratio_))
