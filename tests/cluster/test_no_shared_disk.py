import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from numpy.testing import assert_allclose

from tests.cluster.conftest import ON_LOOPBACK
from tests.reference import blobs


def can_unshare():
    return sys.platform == "linux" and not subprocess.run("unshare -rm true", shell=True).returncode


@pytest.mark.skipif(not can_unshare(), reason="needs mount namespaces")
def test_a_worker_that_sees_another_disk(processes, cli, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(disk))
    X = blobs(3000)
    np.save(disk / "x.npy", X)
    np.save(disk / "same_name.npy", X)
    np.save(tmp_path / "other.npy", X + 1)
    np.save("shared.npy", X)
    pd.DataFrame(X, columns=list("abcd")).to_csv(disk / "x.csv", index=False)
    processes.scheduler()
    script = f"mount -t tmpfs none {disk} && cp other.npy {disk}/same_name.npy"
    script += f" && exec {sys.executable} -m dask worker"
    command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f"{script} {processes.address} --no-nanny {' '.join(ON_LOOPBACK)}",
    ]
    processes.started.append(
        subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | processes.environment)
    )
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=60)

    def fit(source, *settings):
        settings += (f"compute.scheduler={processes.address}", "output.format=zarr")
        return cli(
            "fit", source, "-o", disk / "out", "--overwrite", *(f"--set={s}" for s in settings)
        )

    for source, settings, message in [
        (disk / "x.npy", [], "cannot see"),
        (disk / "same_name.npy", [], "sees other data"),
        ("shared.npy", ["compute.kernel_storage=zarr"], "cannot all see the work folder"),
        ("shared.npy", [f"compute.work_dir={disk}/work"], "cannot all see the work folder"),
    ]:
        status, text = fit(source, *settings)
        assert (status, message in text) == (2, True), text

    # A table is parsed here and sent; scores come back here if the workers cannot write them.
    for method in ("exact", "nystrom"):
        assert cli("fit", "shared.npy", "-o", method, "--set", f"model.method={method}")[0] == 0
        assert fit(disk / "x.csv", f"model.method={method}")[0] == 0
        expected = zarr.open_array(f"{method}/embedding.zarr", mode="r")[:]
        assert_allclose(
            zarr.open_array(disk / "out/embedding.zarr", mode="r")[:], expected, atol=1e-3
        )
        assert json.loads(Path(disk, "out/summary.json").read_text())["method"] == method

    # So it is for further fits, and for the training rows that an exact model projects with.
    pd.DataFrame(X[:600]).add_prefix("x").assign(y=X[:600, 0] > 0).to_csv(
        disk / "y.csv", index=False
    )
    status, text = fit(disk / "y.csv", "input.label=y", "monitor={}", "fisher={}", "denoise={}")
    assert status == 0, text
    more = f"transform.more={disk}/y.csv"
    assert (
        fit(disk / "y.csv", "input.label=y", more, "fisher.method=exact", "fisher.n_landmarks=99")[
            0
        ]
        == 0
    )
