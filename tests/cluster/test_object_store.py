import json
import socket
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from upath import UPath

from scalekpca import Compute, KernelPCA, load, open_kernel
from scalekpca.errors import InputError
from scalekpca.operators.sweep import TiledKernel
from tests.cluster.conftest import Processes
from tests.reference import Reference, blobs

X, SECRET = blobs(1100), "not-a-real-secret"
SCORES = Reference(X, gamma=0.2).scores(X, 3)
SETTINGS = ["model.n_components=3", "model.gamma=0.2", "model.standardize=false"]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    processes = Processes(tmp_path_factory.mktemp("s3"))
    processes.start("moto.server", "-H", "127.0.0.1", "-p", port)
    processes.until(lambda: listening(port))
    yield f"http://127.0.0.1:{port}"
    processes.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    """Dummy credentials and a loopback endpoint, so that no client looks anywhere else."""
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": SECRET,
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3().mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def s3():
    return fsspec.filesystem("s3", use_listings_cache=False)


def stored(url):
    return {name: s3().cat_file(name) for name in s3().find(url)}


@pytest.fixture
def ftp(tmp_path, processes):
    (root := tmp_path / "served").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    login = ["-u", "me", "-P", "S3C'RET", "-w", "-d", root]
    processes.start("pyftpdlib", "-i", "127.0.0.1", "-p", port, *login)
    processes.until(lambda: listening(port))
    return f"ftp://me:S3C'RET@127.0.0.1:{port}"


@pytest.mark.parametrize("server", ["bucket", "ftp"])
def test_urls_with_brackets_or_credentials(server, request, cli):
    root = request.getfixturevalue(server)
    other, folder = UPath(f"{root}/run1"), f"{root}/run[1]"
    for path in other, UPath(folder):
        path.mkdir(exist_ok=True)
        (path / "x.csv").write_text(pd.DataFrame(X).add_prefix("x").to_csv(index=False))
    settings = [f"--set={setting}" for setting in [*SETTINGS, "output.format=zarr"]]
    for source, flags in ("x.csv", []), ("*.csv", ["--overwrite"]):
        status, text = cli("fit", f"{folder}/{source}", "-o", f"{folder}/out", *settings, *flags)
        assert status == 0 and "S3C" not in text, text
    assert b"S3C" not in UPath(f"{folder}/out/summary.json").read_bytes()
    assert_allclose(load(f"{folder}/out/model.zarr").transform(X), SCORES, atol=1e-9)
    status, text = cli("fit", f"{folder}/out/embedding.zarr", "-o", "again")
    assert status == 0 and "1,100 rows x 3" in text, text
    names = sorted(path.name for path in UPath(f"{folder}/out", use_listings_cache=False).iterdir())
    assert names == ["embedding.zarr", "model.zarr", "report.html", "summary.json"]
    assert [path.name for path in other.iterdir()] == ["x.csv"]


def test_a_cluster_job_with_everything_at_urls(bucket, processes, cli):
    zarr.create_array(f"{bucket}/x.zarr", data=X, chunks=(300, 4))
    processes.scheduler()
    processes.worker()
    settings = [*SETTINGS, f"compute.scheduler={processes.file}", "compute.kernel_storage=zarr"]
    settings += [f"compute.work_dir={bucket}/work", f"transform.again={bucket}/x.zarr"]
    command = ["fit", f"{bucket}/x.zarr", "-o", f"{bucket}/out", *(f"--set={s}" for s in settings)]
    status, text = cli(*command)
    assert status == 0, text
    for name in ("embedding", "again"):
        assert_allclose(
            zarr.open_array(f"{bucket}/out/{name}.zarr", mode="r")[:], SCORES, atol=1e-9
        )
    assert_allclose(load(f"{bucket}/out/model.zarr").transform(X), SCORES, atol=1e-9)
    assert_allclose(
        open_kernel(f"{bucket}/work/kernel.zarr"), Reference(X, gamma=0.2).K, atol=1e-12
    )

    s3().pipe_file(f"{bucket}/out/notes.txt", b"mine")
    assert cli(*command)[0] == 2
    assert cli(*command, "--overwrite", "--set=output.format=csv")[0] == 0
    files = stored(bucket)
    summary = json.loads(s3().cat_file(f"{bucket}/out/summary.json"))
    assert summary["n_passes"] == 1  # to check the store; the solver's sweeps were kept
    assert {name.split("/")[2] for name in files if "/out/" in name} == {
        *summary["files"],
        "notes.txt",
    }
    assert not any(SECRET.encode() in content for content in [*files.values(), text.encode()])


@pytest.mark.parametrize("name", ["x.npy", "f.npy", "x.npz", "x.csv.gz", "x.parquet", "part*.csv"])
def test_files_at_urls_are_read_and_written(bucket, cli, name):
    frame = pd.DataFrame(X, columns=list("abcd"))
    np.save("x.npy", X)
    np.save("f.npy", np.asfortranarray(X))
    np.savez("x.npz", X)
    frame.to_csv("x.csv.gz", index=False)
    frame.to_parquet("x.parquet")
    frame[:400].to_csv("part1.csv", index=False)
    frame[400:].to_csv("part2.csv", index=False)
    for path in Path().glob(name):
        s3().put_file(path, f"{bucket}/in/{path}")
    if not s3().exists(f"{bucket}/model"):
        KernelPCA(3, kernel="rbf", gamma=0.2).fit(X).save(f"{bucket}/model")
    status, text = cli(
        "transform", f"{bucket}/model", f"{bucket}/in/{name}", "-o", f"{bucket}/s.parquet"
    )
    assert status == 0, text
    with s3().open(f"{bucket}/s.parquet") as file:
        assert_allclose(pd.read_parquet(file), SCORES, atol=1e-9)


def test_without_locks_a_run_that_loses_its_store_to_another_is_still_right(bucket, monkeypatch):
    compute, sweep = (
        Compute(kernel_storage="zarr", work_dir=f"{bucket}/work"),
        TiledKernel.times,
    )
    other = KernelPCA(2, kernel="rbf", gamma=0.5, eigen_solver="dense", compute=compute)

    def meddled(self, *blocks):
        if self.n_sweeps == 1:
            other.fit(X)
        return sweep(self, *blocks)

    monkeypatch.setattr(TiledKernel, "times", meddled)
    model = KernelPCA(3, kernel="rbf", gamma=0.2, tol=1e-8, compute=compute).fit(X)
    Reference(X, gamma=0.2).assert_solved_by(model, 1e-8)
    Reference(X, gamma=0.5).assert_solved_by(other, 1e-8)


def test_a_missing_bucket_is_a_clear_error(bucket, cli):
    np.save("x.npy", X)
    for source, output in [("x.npy", f"{bucket}-typo/out"), (f"{bucket}-typo/x.npy", "out")]:
        assert cli("fit", source, "-o", output)[0] == 2
    assert not s3().exists(f"{bucket}-typo")
    with pytest.raises(InputError, match="cannot be opened"):
        load("nosuchprotocol://x")


def test_a_token_in_a_url_reaches_no_result_or_log(bucket, endpoint, cli):
    s3().pipe_file(f"{bucket}/x.csv", pd.DataFrame(X).to_csv().encode())
    url = s3().url(f"{bucket}/x.csv")
    assert url.startswith(endpoint)
    for source in (url, url.replace("x.csv", "y.csv")):
        status, text = cli("fit", source, "-o", "out", "--overwrite")
        assert status == (0 if source == url else 2), text
        written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
        assert b"Signature" not in written + text.encode()
