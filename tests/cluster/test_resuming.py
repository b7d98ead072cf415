import json
import re
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA
from scalekpca.jobs import running
from scalekpca.operators.projection import Projection
from scalekpca.operators.sweep import TiledKernel
from tests.reference import Reference, blobs

X = blobs(2200, 5)
RBF = {"kernel": "rbf", "gamma": 0.15}


def results(folder):
    summary = json.loads(Path(folder, "summary.json").read_text())
    return summary, zarr.open_array(Path(folder, "embedding.zarr"), mode="r")[:]


@pytest.mark.parametrize(
    ("solver", "stop_at"), [("block", 1), ("randomized", 1), ("randomized", 4), ("arpack", 12)]
)
def test_finished_sweeps_are_kept(tmp_path, monkeypatch, solver, stop_at):
    whole = KernelPCA(4, eigen_solver=solver, **RBF).fit(X).n_passes_
    model, sweep = (
        KernelPCA(4, eigen_solver=solver, compute=Compute(work_dir=tmp_path), **RBF),
        TiledKernel.times,
    )

    def interrupted(self, *blocks):
        if self.n_sweeps == stop_at:
            raise KeyboardInterrupt
        return sweep(self, *blocks)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TiledKernel, "times", interrupted)
        model.fit(X)
    reference = Reference(X, **RBF)
    reference.assert_solved_by(model.fit(X), 1e-4)
    assert model.n_passes_ <= whole - stop_at + 1
    reference.assert_solved_by(model.fit(X), 1e-4)
    assert model.n_passes_ == 0
    assert_allclose(model.transform(X[:9]), reference.scores(X[:9], 4), atol=1e-4)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_nothing_stale_or_damaged_is_used(tmp_path, method):
    def check(rows, **settings):
        settings = RBF | {"method": method} | settings
        kept = KernelPCA(3, compute=Compute(work_dir=tmp_path), **settings).fit_transform(rows)
        assert_allclose(kept, KernelPCA(3, **settings).fit_transform(rows), atol=1e-6)

    changed = X.copy()
    changed[1234, 2] += 2
    for rows, settings in [
        (X, {}),
        (changed, {}),
        (X, {"standardize": True}),
        (X, {"gamma": 0.1}),
        (X, {}),
    ]:
        check(rows, **settings)
    for path in tmp_path.glob("scalekpca-checkpoints/**/*"):
        if path.is_file() and path.stat().st_size > 5000:
            content = bytearray(path.read_bytes())
            content[2000] ^= 64
            path.write_bytes(content)
    check(X)


def test_a_store_is_reused_whatever_the_task_sizes(tmp_path):
    rows, written = blobs(2100, 300) + 7, []
    for n_workers, limit in [(1, "90MB"), (2, "4GB")]:
        compute = Compute(
            work_dir=tmp_path, kernel_storage="zarr", n_workers=n_workers, memory_limit=limit
        )
        KernelPCA(n_workers, kernel="rbf", gamma="scale", standardize=True, compute=compute).fit(
            rows
        )
        written.append({p: p.stat().st_mtime_ns for p in tmp_path.glob("*/*/tiles/c/*/*")})
    assert written[0] == written[1] != {}


def test_the_model_and_finished_scores_are_kept(cli, monkeypatch):
    np.save("x.npy", blobs(600_000, 2))
    command = (
        "fit",
        "x.npy",
        "-o",
        "out",
        "--set=compute.work_dir=work",
        "--set=model.n_landmarks=150",
    )
    with monkeypatch.context() as patch:
        patch.setattr(running, "render_report", lambda *_: 1 / 0)
        assert cli(*command)[0] == 1
    with monkeypatch.context() as patch:
        patch.delattr(Projection, "values")  # no kernel value may be needed
        assert cli(*command)[0] == 0
    assert not list(Path("work").glob("*/scores"))
    summary, scores = results("out")
    assert_allclose((scores**2).sum(axis=0), summary["eigenvalues"], rtol=1e-5)


def test_a_run_killed_at_several_points_ends_as_an_undisturbed_one(processes, cli, tmp_path):
    np.save("x.npy", blobs(12_000, 5))
    assert cli("fit", "x.npy", "-o", "calm")[0] == 0
    settings = [
        "compute.work_dir=work",
        "compute.kernel_storage=zarr",
        "model.eigen_solver=randomized",
    ]
    for sign in ("work/kernel.zarr/*/tiles/c/2/*", "work/*/*/sweep-*", "out/.*/embedding.zarr"):
        job = processes.job("fit", "x.npy", "-o", "out", settings=settings)
        processes.until(lambda sign=sign: any(tmp_path.glob(sign)), job)
        if "tiles" in sign:  # meanwhile, a second run on the folder
            assert (
                "Another run"
                in cli("fit", "x.npy", "-o", "other", *(f"--set={s}" for s in settings))[1]
            )
        job.kill()
        job.wait()
        assert not list(tmp_path.glob("out/[!.]*"))
    assert cli("fit", "x.npy", "-o", "out", *(f"--set={s}" for s in settings))[0] == 0
    assert_allclose(results("out")[1], results("calm")[1], atol=1e-3)
    assert results("out")[0]["n_passes"] <= 1
    assert not list(tmp_path.glob("*/.scalekpca-*"))


def test_a_disk_that_fills_is_a_clear_error_with_nothing_lost(processes, cli):
    np.save("x.npy", X)
    cli("fit", "x.npy", "-o", "out")
    before = results("out")
    arguments = (
        "fit",
        "x.npy",
        "-o",
        "out",
        "--overwrite",
        "--set=compute.kernel_storage=zarr",
        "--set=compute.work_dir=work",
    )
    job = processes.job(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    )
    text = job.communicate(timeout=90)[1]
    assert (job.returncode, "Make room" in text, "Traceback" in text) == (1, True, False)
    assert results("out")[0] == before[0]
    assert cli(*arguments)[0] == 0
    assert_allclose(results("out")[1], before[1], atol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a folder that even root cannot write")
def test_a_read_only_output_is_found_before_computing(cli):
    status, text = cli("fit", "never-read.npy", "-o", "/proc/sys")
    assert (status, "cannot be written" in text) == (2, True)


def test_one_failed_job_does_not_stop_the_batch_and_lines_are_timestamped(cli):
    for name, source in [
        ("a", "example: circles, rows: 400"),
        ("b", "path: no.csv"),
        ("c", "example: circles, rows: 400"),
    ]:
        Path(f"{name}.yaml").write_text(f"input: {{{source}}}\noutput: {{dir: {name}}}")
    status, text = cli("run", "a.yaml", "b.yaml", "c.yaml")
    assert (status, [Path(name).exists() for name in "abc"]) == (2, [True, False, True])
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", line) for line in text.splitlines())
