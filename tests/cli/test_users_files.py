"""Results are never taken for input, users' files are never replaced, and secrets stay hidden."""

import json
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

from scalekpca import KernelPCA
from scalekpca.errors import InputError
from scalekpca.redacting import keep_secret, redacted
from tests.reference import blobs

TABLE = pd.DataFrame(blobs(60), columns=list("abcd"))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_glob_leaves_out_our_results(cli):
    TABLE.to_csv("rows.csv", index=False)
    command = "fit", "**/*.csv", "-o", "out", "-k", 4, "--set=output.format=csv", "--overwrite"
    assert cli(*command)[0] == 0
    assert cli("transform", "out/model.zarr", "rows.csv", "-o", "scores.csv")[0] == 0
    assert cli(*command)[0] == 0 and summary("out")["n_samples"] == 60
    assert cli("fit", "out/*.csv", "-o", "second")[0] == 0  # where only results match
    assert summary("second")["columns"][0] == "pc1"


def test_the_input_is_never_replaced(cli):
    TABLE.to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "-o", "out", "-k", 4)
    Path("link.parquet").symlink_to("out/embedding.parquet")
    before = Path("out/embedding.parquet").read_bytes()
    for source in "out/*.parquet", "link.parquet", "l*.parquet":
        status, text = cli("fit", source, "-o", "out", "--overwrite")
        assert status == 2 and "replace their own input" in text
    status, text = cli("transform", "out/model.zarr", "r*.csv", "-o", "rows.csv", "--overwrite")
    assert status == 2 and "replace their own input" in text
    assert cli("transform", "out/model.zarr", "rows.csv", "-o", "out/model.zarr", "--overwrite")[0]
    assert Path("out/embedding.parquet").read_bytes() == before


@pytest.mark.parametrize("form", ["csv", "parquet", "npy", "zarr"])
def test_only_unchanged_results_are_replaced(cli, form):
    TABLE.to_csv("rows.csv", index=False)
    fit = "fit", "rows.csv", "-o", "out", f"--set=output.format={form}", "--overwrite"
    transform = "transform", "out/model.zarr", "rows.csv", "--overwrite", "-o"
    for _ in range(2):
        assert cli(*fit)[0] == cli(*transform, f"new.{form}")[0] == 0
    (shutil.copytree if form == "zarr" else shutil.copy)(f"new.{form}", f"copy.{form}")
    for name in f"new.{form}", f"out/embedding.{form}":
        with Path(name, ".notes" * (form == "zarr")).open("ab") as file:
            file.write(b"mine")
    for command in fit, (*transform, f"new.{form}"), (*transform, f"copy.{form}"):
        status, text = cli(*command)
        assert status == 2 and "never replaced" in text


def test_results_of_earlier_releases_are_known_by_their_summary(cli):
    TABLE.to_csv("rows.csv", index=False)
    for changed_later, status in (0, 0), (3600, 2):
        cli("fit", "rows.csv", "-o", "out", "--overwrite")
        without = {key: value for key, value in summary("out").items() if key != "digests"}
        Path("out/summary.json").write_text(json.dumps(without))
        os.utime("out/report.html", (0, Path("out/summary.json").stat().st_mtime + changed_later))
        assert cli("fit", "rows.csv", "-o", "out", "--overwrite")[0] == status


def test_saving_over_a_model_keeps_what_else_is_there(tmp_path):
    model = KernelPCA(2).fit(TABLE)
    model.save(tmp_path / "model.zarr")
    (tmp_path / "model.zarr/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="never replaced"):
        model.save(tmp_path / "model.zarr", overwrite=True)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ftp://me:p@ss/w0rd@host/a.csv", "ftp://***@host/a.csv"),
        ("s3://KEY:se/cr?et@bucket/a.csv", "s3://***@bucket/a.csv"),
        ("""ftp://me:it's "x" y@host:21/a.csv""", "ftp://***@host:21/a.csv"),
        ("https://h/a.csv?TOKEN", "https://h/a.csv?***"),
        ("https://h/b.csv?sig=x/y%2Bz&to=a@b", "https://h/b.csv?***"),
        ("s3://b/part?.csv", "s3://b/part?.csv"),
        ("s3://b/a@b.csv", "s3://b/a@b.csv"),
    ],
)
def test_a_given_url_is_shown_without_its_secrets(url, shown):
    keep_secret(url)
    assert redacted(f"Read {url}.") == f"Read {shown}."
    assert shown in redacted(repr(url))


def test_secrets_are_hidden_and_labels_are_not(cli):
    labels = ["http://a/x?id=1", "http://a/x?id=2"]
    url = "memory://user:S3C'RET@host/rows.csv?sig=S3C/RET"
    with fsspec.open(url, "wb") as file:
        file.write(TABLE.assign(y=labels * 30).to_csv(index=False).encode())
    sections = "--set=fisher={}", "--set=monitor.false_alarm_rate=0.1"
    fitted = cli("fit", url, "-o", "out", "--label", "y", *sections)
    projected = cli("transform", "out/model.zarr", url, "-o", "new.csv")
    assert fitted[0] == projected[0] == 0, fitted[1]
    written = [Path("out", name).read_text() for name in ("summary.json", "report.html")]
    assert not any("S3C'" in text or "=S3C" in text for text in [fitted[1], projected[1], *written])
    assert summary("out")["fisher"]["classes"] == labels
    assert np.isin(pd.read_csv("new.csv").predicted, labels).all()
