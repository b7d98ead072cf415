"""python benchmarks/cluster.py [workers] [overheads] [hosts (as root)]"""

import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import datasets
import numpy as np
from distributed import Client
from harness import error, header, main, measure, row
from interfaces import workers as local_workers

from scalekpca import Compute, KernelPCA
from scalekpca.runtime.executor import blas_threads
from scalekpca.runtime.session import open_session

NETWORK = "10.231.0"


def fit(X, **compute):
    settings = {"kernel": "rbf", "gamma": "scale", "method": "exact"}
    return KernelPCA(10, compute=Compute(**compute), **settings).fit(X)


def workers():
    """Exact flights at 100,000 rows. With one worker the client is held to one thread too."""
    X = datasets.load("flights", 100_000)
    header("Scheduler", "Time", "Sweeps")
    for count in (2, 1):
        seconds, _, model, _ = measure(lambda count=count: fit(X, n_workers=count))
        row(f"threads: {count}", f"{seconds:.1f} s", model.n_passes_)
    for count in (2, 1):
        with local_workers(count), blas_threads(count):
            seconds, _, model, _ = measure(fit, X)
        row(f"single-thread workers: {count}", f"{seconds:.1f} s", model.n_passes_)


def overheads():
    """The cost model's constants: what the calling process takes for a task, and for its result."""
    with open_session(Compute(scheduler="processes", n_workers=2)) as session:

        def seconds_each(count, size):
            tasks = [(size // 8,)] * count
            return measure(session.executor.each, "", np.ones, tasks, lambda *_: None)[0] / count

        task, large = seconds_each(1000, 8), seconds_each(200, 10**7)
    print(f"\nA task: {1e3 * task:.1f} ms. Results: {10 / (large - task):.0f} MB/s.")


def hosts():
    """A client, a scheduler and two workers, each with its own network and temporary folder."""
    names = [f"scalekpca-{role}" for role in ("client", "scheduler", "a", "b", "switch")]

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    def on(name, command, disk):
        python = shlex.join([sys.executable, *command])
        script = f"mount -t tmpfs none {disk} && TMPDIR={disk} exec {python}"
        quiet = {} if "client" in name else {"stderr": subprocess.DEVNULL}
        return subprocess.Popen(["ip", "netns", "exec", name, "sh", "-c", script], **quiet)

    with ExitStack() as stack:
        disk = stack.enter_context(tempfile.TemporaryDirectory())
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {names[-1]} link add switch up type bridge")
        for number, name in enumerate(names[:-1], 1):
            ip(f"-n {name} link add eth0 type veth peer name port{number} netns {names[-1]}")
            ip(f"-n {names[-1]} link set port{number} master switch up")
            ip(f"-n {name} address add {NETWORK}.{number}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
        worker = ["worker", f"{NETWORK}.2:8786", "--nthreads", "1", "--no-nanny"]
        for name, command in zip(names[1:], [["scheduler"], worker, worker], strict=False):
            process = on(
                name, ["-m", "dask", *command, "--interface", "eth0", "--no-dashboard"], disk
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        on(names[0], [__file__, "on_the_client"], disk).wait(timeout=900)


def on_the_client():
    import psutil

    def sent(client):
        counters = [psutil.net_io_counters(), client.run_on_scheduler(psutil.net_io_counters)]
        counters += client.run(psutil.net_io_counters).values()
        return sum(counter.bytes_sent for counter in counters)

    header(
        "Rows",
        "Tiles",
        "Kernel triangle",
        "Sweeps",
        "Sent per sweep",
        "Per row",
        "Time",
        "Against threads",
    )
    with Client(f"{NETWORK}.2:8786", set_as_default=False, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        for n, storage in [
            (25_000, "memory"),
            (25_000, "recompute"),
            (50_000, "recompute"),
            (100_000, "recompute"),
        ]:
            X, before = datasets.load("flights", n), sent(client)
            seconds, _, model, _ = measure(
                lambda X=X, s=storage: fit(X, scheduler=client, kernel_storage=s), most=1
            )
            moved = (sent(client) - before) / model.n_passes_
            sizes = (
                f"{2 * n * n / 1e9:.1f} GB",
                model.n_passes_,
                f"{moved / 1e6:.0f} MB",
                f"{moved / n / 1e3:.1f} kB",
            )
            row(
                f"{n:,}",
                storage,
                *sizes,
                f"{seconds:.1f} s",
                f"{error(model.eigenvalues_, fit(X).eigenvalues_):.0e}",
            )


if __name__ == "__main__":
    on_the_client() if sys.argv[1:] == ["on_the_client"] else main(workers, overheads, hosts)
