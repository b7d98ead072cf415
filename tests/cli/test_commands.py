import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose

from tests.reference import Reference, blobs

CONFIGS = Path(__file__).parents[2] / "configs"
X = blobs(150) * [1, 10, 100, 1000]
EXPECTED = Reference((X - X.mean(axis=0)) / X.std(axis=0), gamma=0.2)
FIT = ("-o", "out", "-k", 3, "--set", "model.gamma=0.2")
READ = {
    "npy": np.load,
    "zarr": lambda path: zarr.open_array(path, mode="r")[:],
    "csv": lambda path: pd.read_csv(path).to_numpy(),
    "parquet": lambda path: pd.read_parquet(path).to_numpy(),
}


def save(form):
    frame = pd.DataFrame(X, columns=list("abcd"))
    {
        "npy": lambda path: np.save(path, np.asfortranarray(X)),
        "zarr": lambda path: zarr.create_array(path, data=X, chunks=(40, 3)),
        "csv": lambda path: frame.to_csv(path, index=False),
        "parquet": frame.to_parquet,
    }[form](f"x.{form}")
    return f"x.{form}"


def summary():
    return json.loads(Path("out/summary.json").read_text())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("output", READ)
@pytest.mark.parametrize("source", READ)
def test_every_input_gives_every_output(cli, source, output):
    assert cli("fit", save(source), *FIT, "--set", f"output.format={output}")[0] == 0
    scores = READ[output](f"out/embedding.{output}")
    assert_allclose(scores, EXPECTED.vectors[:, :3] * np.sqrt(EXPECTED.values[:3]), atol=1e-10)
    assert_allclose(summary()["eigenvalues"], EXPECTED.values[:3])
    assert (summary()["n_samples"], summary()["n_features"]) == X.shape


def test_the_summarys_job_runs_again_as_it_is(cli):
    cli("fit", save("npy"), *FIT)
    first = summary()
    assert first["job"]["model"]["standardize"] is True
    assert first["job"]["output"]["format"] == "zarr"
    Path("job.yaml").write_text(json.dumps(first["job"]))
    assert cli("run", "job.yaml", "--overwrite")[0] == 0
    assert summary()["eigenvalues"] == first["eigenvalues"]


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_run(cli, config):
    smaller = ("--set", "input.rows=2500") if "rows:" in config.read_text() else ()
    here = ("--set", "output.dir=out", "--set", "compute.work_dir=work")
    assert cli("run", config, *here, *smaller, "--set", "compute.memory_limit=8GB")[0] == 0
    assert summary()["warnings"] == []


def test_plan_says_what_would_run_and_writes_nothing(cli):
    roomy = ("--set", "compute.memory_limit=8GB", "--set", "output.dir=out")
    status, text = cli("plan", CONFIGS / "quickstart.yaml", *roomy)
    assert status == 0
    assert all(word in text for word in ("exact", "zarr", "Memory:", "1.95 GB", "Time:"))
    assert not contents(".")


def test_results_are_replaced_only_on_request_and_only_our_own(cli):
    cli("fit", save("csv"), *FIT)
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    status, text = cli("fit", "x.csv", *FIT)
    assert (status, contents("out")) == (2, before)
    assert "--overwrite" in text
    assert cli("fit", "x.csv", *FIT, "--overwrite", "--set", "output.format=npy")[0] == 0
    assert {path.name for path in Path("out").iterdir()} == {"notes.txt", *summary()["files"]}
    assert "embedding.parquet" not in summary()["files"]


@pytest.mark.parametrize("name", ["summary.json", "embedding.parquet"])
def test_a_strangers_file_is_never_replaced(cli, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    status, text = cli("fit", save("csv"), *FIT, "--overwrite")
    assert (status, contents("out")) == (2, {Path("out", name): b"{}"})
    assert "never replaced" in text


def test_results_never_replace_their_own_input(cli):
    cli("fit", save("csv"), *FIT)
    status, text = cli("fit", "out/embedding.parquet", *FIT, "--overwrite")
    assert status == 2
    assert "their own input" in text


def test_a_failed_run_leaves_earlier_results_whole(cli):
    cli("fit", save("npy"), *FIT)
    before = contents("out")
    hopeless = ("--set", "model.eigen_solver=randomized", "--set", "model.max_iter=1")
    status, text = cli("fit", "x.npy", *FIT, "--overwrite", *hopeless)
    assert (status, contents("out")) == (1, before)
    assert "Raise max_iter" in text


def test_bad_input_leaves_no_output_folder(cli):
    np.save("x.npy", np.where(X > 500, np.nan, X))
    status, text = cli("fit", "x.npy", *FIT)
    assert status == 2
    assert "NaN in row" in text
    assert not Path("out").exists()


def test_progress_goes_to_standard_error(cli):
    np.save("x.npy", blobs(2500))
    assert "Sweep 1:" in cli("fit", "x.npy", *FIT, "--set", "compute.progress=true")[1]
    assert "Sweep" not in cli("fit", "x.npy", *FIT, "--overwrite")[1]


def test_a_115_gb_kernel_is_solved_within_the_limit(tmp_path):
    np.save(tmp_path / "x.npy", np.repeat([[0.0], [1], [3]], 40_000, axis=0))
    settings = ["model.gamma=0.5", "model.standardize=false", "model.method=exact"]
    settings += ["compute.memory_limit=500MB", "compute.n_workers=2"]
    command = [sys.executable, "-m", "scalekpca", "fit", "x.npy", "-o", "out", "-k", "2"]
    subprocess.run(command + [f"--set={s}" for s in settings], cwd=tmp_path, check=True)
    result = json.loads((tmp_path / "out/summary.json").read_text())
    assert_allclose(result["eigenvalues"], [44468.38, 15452.29], rtol=1e-5)
    assert result["peak_memory_bytes"] < 500e6


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_stopping_leaves_nothing_behind(tmp_path, stop):
    np.save(tmp_path / "x.npy", blobs(40_000))
    command = [sys.executable, "-m", "scalekpca", "fit", "x.npy", "-o", "out"]
    command += ["--set=compute.kernel_storage=zarr", "--set=model.eigen_solver=arpack"]
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env={"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(scratch.glob("*/kernel.zarr/*/tiles/c")):
            time.sleep(0.02)
        process.send_signal(stop)
        text = process.communicate()[1]
    assert process.returncode == 1
    assert "Traceback" not in text
    assert not any(scratch.iterdir())
    assert not (tmp_path / "out").exists()
