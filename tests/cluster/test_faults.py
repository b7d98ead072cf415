import os
import shutil
import signal
import subprocess
import threading
from functools import cache

import numpy as np
import pytest
import zarr
from distributed import Client
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

from scalekpca import Compute, KernelPCA
from scalekpca.errors import ClusterError, InputError
from scalekpca.runtime.executor import Executor
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import open_session
from tests.reference import blobs

X = blobs(9000, 5)
SETTINGS = {"n_components": 4, "kernel": "rbf", "gamma": 0.15}


@cache
def undisturbed(method):
    return KernelPCA(**SETTINGS, method=method).fit_transform(X)


@pytest.fixture
def midway(monkeypatch):
    """Arrange for something to happen as the first result of a named stage comes in."""
    actions, each = {}, Executor.each

    def disturbed(self, label, function, tasks, consume):
        def consume_and_act(index, result):
            actions.pop(label, lambda: None)()
            consume(index, result)

        each(self, label, function, tasks, consume_and_act)

    monkeypatch.setattr(Executor, "each", disturbed)
    yield actions
    assert not actions


def fit(processes, method="exact", **compute):
    model = KernelPCA(
        **SETTINGS, method=method, compute=Compute(scheduler=processes.file, **compute)
    )
    assert_allclose(model.fit_transform(X), undisturbed(method), atol=1e-4)
    return model


def with_workers(processes, count):
    processes.scheduler()
    workers = [processes.worker() for _ in range(count)]
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=60)
    return workers


@pytest.mark.parametrize(
    ("method", "storage", "stage"),
    [("exact", "memory", "Sweep 1"), ("exact", "zarr", "Sweep 1"), ("nystrom", "auto", "Fitting")],
)
def test_a_worker_is_killed_and_not_replaced(processes, midway, method, storage, stage):
    midway[stage] = with_workers(processes, 2)[0].kill
    fit(processes, method, kernel_storage=storage)


def test_a_worker_leaves_in_every_stage(processes, monkeypatch):
    """By turns it is killed, or retired as an adaptive cluster does, and another one joins."""
    from scalekpca.runtime.cluster import Cluster

    workers, stages, run = with_workers(processes, 2), [], Cluster._counting
    client = Client(processes.address, set_as_default=False)

    def disturbed(self, label, total, consume):
        if label not in stages:
            stages.append(label)
            count_workers = self._count_workers

            def count_and_lose_one():  # so that it is still on the list when data is sent to it
                count_workers()
                self._count_workers = count_workers
                if len(stages) % 2:
                    present = client.run(os.getpid).values()
                    next(worker for worker in workers if worker.pid in present).kill()
                else:
                    client.retire_workers(self._workers[:1], close_workers=True)
                processes.until(lambda: len(client.nthreads()) < len(self._workers))
                workers.append(processes.worker())

            client.wait_for_workers(2, timeout=60)
            self._count_workers = count_and_lose_one
        return run(self, label, total, consume)

    monkeypatch.setattr(Cluster, "_counting", disturbed)
    with client:
        model = fit(processes)
        assert {"Reading", "Sampling", "Checking precision", "Fitting", "Sweep 1"} <= set(stages)
        stages[:] = ["so that the next is killed"] * 2
        assert_allclose(model.transform(X), undisturbed("exact"), atol=1e-4)
    assert stages[2:] == ["Projecting"]


def test_a_queue_that_refuses_the_job_is_quoted(cli, tmp_path, monkeypatch):
    for name, body in ("sbatch", "echo 'invalid partition: nromal' >&2; exit 1"), ("scancel", ""):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    np.save("x.npy", X[:50])
    cluster = "class: dask_jobqueue.SLURMCluster, cores: 1, memory: 2GB"
    for more in "", ", n_workers: 2":
        scheduler = f"{{{cluster}, scheduler_options: {{host: 127.0.0.1}}{more}}}"
        status, text = cli("fit", "x.npy", "-o", "out", f"--set=compute.scheduler={scheduler}")
        assert status == 2 and "invalid partition: nromal" in text and "#SBATCH" not in text


def test_the_only_worker_is_killed_and_a_late_one_takes_over(processes, midway):
    processes.scheduler()
    first = processes.worker()  # not there yet when the fit begins
    midway["Sweep 1"] = lambda: (first.kill(), processes.worker())
    fit(processes, kernel_storage="memory")


def test_with_no_worker_left_it_is_an_error_and_a_rerun_resumes(processes, midway, tmp_path):
    midway["Sweep 2"] = with_workers(processes, 1)[0].kill
    with pytest.raises(ClusterError, match=r"no worker for 1 s.*resumes"):
        fit(processes, work_dir=tmp_path / "work", worker_timeout=1)
    model = KernelPCA(**SETTINGS, compute=Compute(work_dir=tmp_path / "work"))
    assert_allclose(model.fit_transform(X), undisturbed("exact"), atol=1e-4)
    afresh = KernelPCA(**SETTINGS, compute=Compute(work_dir=tmp_path / "other")).fit(X)
    assert model.n_passes_ == afresh.n_passes_ - 1


def test_losing_the_scheduler_is_a_clear_error(processes, midway):
    with_workers(processes, 1)
    midway["Sweep 1"] = processes.started[0].kill
    with pytest.raises(ClusterError, match="scheduler was lost"):
        fit(processes)


@pytest.mark.parametrize(
    ("source", "message"),
    [("__version__ = '0.0.1'", "has scalekpca 0.0.1"), ("import nowhere", "cannot import")],
)
def test_a_worker_with_the_wrong_package_is_named_at_once(processes, tmp_path, source, message):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/scalekpca.py").write_text(source)
    processes.scheduler()
    processes.worker(environment={"PYTHONPATH": str(tmp_path / "other")})
    with pytest.raises(InputError, match=f"worker tcp.*{message}"):
        fit(processes)


def test_held_tiles_stay_on_their_workers(client, midway):
    def bytes_received():
        totals = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(totals.values())

    before = bytes_received()
    compute = Compute(scheduler=client, kernel_storage="memory")
    model = KernelPCA(**SETTINGS, eigen_solver="randomized", compute=compute).fit(X)
    per_sweep = (bytes_received() - before) / model.n_passes_
    assert per_sweep < 12 * 8 * 16 * len(X) < 4 * len(X) ** 2 / 2 / 10


def test_workers_get_one_blas_thread_for_our_tasks_and_their_own_back(processes):
    def threads():

        return max(info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas")

    processes.scheduler()
    processes.worker(environment={"OPENBLAS_NUM_THREADS": "2"})
    with Client(processes.address) as client, open_session(Compute()) as session:
        assert not session.executor.in_process  # it found the active client
        before = client.submit(threads, pure=False).result()
        assert session.executor.gather("", threads, [()] * 4) == [1] * 4
        assert client.submit(threads, pure=False).result() == before


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        ({"class": "subprocess.Popen", "args": "true"}, "not a Dask cluster class"),
        ({"class": "distributed.Client"}, "not a Dask cluster class"),
        ({"class": "distributed.SpecCluster"}, "not a Dask cluster class"),
        (
            {"class": "dask_jobqueue.SLURMCluster", "scheduler_options": {"host": "127.0.0.1"}},
            "cores",
        ),
        ("missing.json", "scheduler file"),
    ],
)
def test_a_wrong_scheduler_is_refused(scheduler, message):
    with pytest.raises(InputError, match=message):
        KernelPCA(1, compute=Compute(scheduler=scheduler)).fit(X)


def test_a_slurm_cluster_is_started_and_cancelled(cli, tmp_path, monkeypatch):
    """With stand-ins for sbatch and scancel that run the real job script here."""
    scripts = {
        "sbatch": 'cp "$1" job.sh; setsid bash job.sh &>/dev/null </dev/null & echo $!',
        "scancel": 'touch cancelled; kill -- "-$1"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    np.save("x.npy", X[:500])
    (tmp_path / "job.yaml").write_text("""
input: {path: x.npy}
output: {dir: out}
compute:
  n_workers: 1
  worker_timeout: 60
  scheduler:
    class: dask_jobqueue.SLURMCluster
    cores: 1
    memory: 2GB
    queue: short
    job_script_prologue: [export TOKEN=hunter2]
    scheduler_options: {host: 127.0.0.1}
    worker_extra_args: [--host 127.0.0.1, --dashboard-address 127.0.0.1:0]
""")
    status, text = cli("run", "job.yaml")
    assert status == 0, text
    assert "#SBATCH -p short" in (tmp_path / "job.sh").read_text()
    assert (tmp_path / "cancelled").exists()
    assert "hunter2" not in text + "".join(p.read_text() for p in (tmp_path / "out").glob("[rs]*"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_dasks_tls_settings_are_honoured(processes, tmp_path):
    pem = tmp_path / "tls.pem"
    command = f"openssl req -x509 -newkey rsa -nodes -subj /CN=t -keyout {pem} -out {pem}.crt"
    subprocess.run(command.split(), check=True, capture_output=True)
    prefix = "DASK_DISTRIBUTED__COMM__"
    processes.environment |= {
        f"{prefix}REQUIRE_ENCRYPTION": "True",
        f"{prefix}TLS__CA_FILE": f"{pem}.crt",
    }
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        processes.environment |= {
            f"{prefix}TLS__{role}__KEY": str(pem),
            f"{prefix}TLS__{role}__CERT": f"{pem}.crt",
        }
    processes.scheduler("--protocol", "tls")
    processes.worker()
    np.save(tmp_path / "x.npy", X[:500])
    job = processes.job(
        "fit", "x.npy", "-o", "out", settings=[f"compute.scheduler={processes.address}"]
    )
    assert processes.address.startswith("tls://")
    assert job.wait(90) == 0, job.stderr.read()


def test_a_worker_that_dies_while_being_checked_is_not_blamed(processes):
    stuck, _ = with_workers(processes, 2)
    stuck.send_signal(signal.SIGSTOP)
    threading.Timer(1.5, stuck.kill).start()
    fit(processes)


@pytest.mark.parametrize("event", ["scheduler lost", "ctrl-c", "ctrl-c with local workers"])
def test_a_stopped_job_says_one_thing_and_leaves_nothing(processes, tmp_path, event):
    np.save(tmp_path / "x.npy", blobs(20_000, 5))
    settings = ["compute.kernel_storage=zarr", "model.eigen_solver=arpack", "compute.n_workers=1"]
    if "local" not in event:
        with_workers(processes, 1)
    settings += [f"compute.scheduler={'processes' if 'local' in event else processes.file}"]
    job = processes.job(
        *("fit", "x.npy", "-o", "out"),
        settings=settings,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    processes.until(lambda: any(tmp_path.glob(".scalekpca-*/kernel.zarr/*/tiles/c")), job)
    processes.started[0].kill() if "lost" in event else os.killpg(job.pid, signal.SIGINT)
    text = job.communicate(timeout=60)[1]
    assert (job.returncode, "Traceback" in text) == (1, False), text
    assert ("scheduler was lost" if "lost" in event else "Stopped") in text.splitlines()[-1]
    assert not list(tmp_path.glob("**/.scalekpca-*"))


def test_small_workers_are_told_what_to_raise():
    resources = Resources(10**9, 0, worker_limit=2 * 10**8, n_threads=1, threads_per_worker=1)
    with pytest.raises(InputError, match=r"workers of 539 MB.*has 400 MB.*--memory-limit"):
        resources.require("This", 0, 1e7)


def test_a_zarr_array_opened_by_a_relative_path_reaches_the_workers(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lazy = zarr.create_array("x.zarr", data=X)
    scores = KernelPCA(**SETTINGS, compute=Compute(scheduler=client)).fit_transform(lazy)
    assert_allclose(scores, undisturbed("exact"), atol=1e-4)


def test_large_arrays_do_not_travel_with_their_tasks(client):
    """Dask would warn, which is an error here."""
    with open_session(Compute(scheduler=client)) as session:
        tasks = [(np.ones(1_500_000),), ((np.ones(1_500_000),),)]
        assert session.executor.gather("", np.sum, tasks) == [1_500_000] * 2
