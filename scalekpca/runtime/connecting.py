"""Starting or joining a dask.distributed cluster, and checking that it can do our work."""

import logging
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, SpecCluster
from distributed.core import Status
from distributed.deploy import Cluster

from scalekpca.errors import InputError, SettingError
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.device import count_cards
from scalekpca.storage.paths import temporary_folder, temporary_parent

# Importing a module runs it, so a job file may name only these.
_CLUSTER_PACKAGES = (
    "distributed",
    "dask.distributed",
    "dask_jobqueue",
    "dask_kubernetes",
    "dask_cloudprovider",
    "dask_cuda",
)


def connect(scheduler: Any, compute: Compute, cleanup: ExitStack) -> Client:
    """A client for `Compute.scheduler`. What is started here is stopped by `cleanup`."""
    if isinstance(scheduler, Client):
        return scheduler
    if scheduler == "processes":
        scheduler = {"class": "distributed.LocalCluster"}
    if isinstance(scheduler, dict):
        target = {"address": _start(scheduler, compute, cleanup)}
    elif scheduler.endswith(".json"):
        if not Path(scheduler).is_file():  # Dask would wait for it for ever
            raise InputError(
                f"The scheduler file {scheduler} does not exist. Start `dask scheduler "
                "--scheduler-file` with that path first."
            )
        target = {"scheduler_file": scheduler}
    else:
        target = {"address": scheduler}
    try:
        client = Client(**target, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {next(iter(target.values()))}: {error}. Check the "
            "address that `dask scheduler` printed, and Dask's TLS settings."
        ) from None
    cleanup.callback(_close, client)
    return client


def require_version(who: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = (
            f"has scalekpca {found}"
            if isinstance(found, str)
            else f"cannot import scalekpca ({found})"
        )
        raise InputError(f"{who} {has}. Install scalekpca {wanted} in its environment.")


def _start(spec: dict[str, Any], compute: Compute, cleanup: ExitStack) -> Cluster:
    arguments = {key: value for key, value in spec.items() if key != "class"}
    kind = _cluster_class(spec["class"])
    if kind is LocalCluster:
        # Starting workers leaves their one-thread settings in this process's environment.
        cleanup.callback(_restore_environment, dict(os.environ))
        folder = cleanup.enter_context(temporary_folder(temporary_parent()))
        n_workers, n_threads = compute.n_workers or CPU_COUNT, 1
        if compute.device != "cpu":  # a process for each card, with a share of the cores
            n_workers = (
                arguments.get("n_workers") or compute.n_workers or count_cards(compute.device)
            )
            n_threads = max(1, CPU_COUNT // n_workers)
        arguments = {
            "n_workers": n_workers,
            "threads_per_worker": n_threads,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "scheduler_kwargs": {"dashboard": False},
            "local_directory": str(folder),
            "silence_logs": logging.ERROR if sys.flags.dev_mode else logging.CRITICAL,
        } | arguments
    elif kind.__module__.startswith("dask_jobqueue"):
        # Its workers must reach the scheduler, but nobody asked for a dashboard on the network.
        options = {"dashboard_address": "127.0.0.1:0"} | arguments.get("scheduler_options", {})
        arguments["scheduler_options"] = options
    try:
        with _children_ignoring_ctrl_c() if kind is LocalCluster else nullcontext():
            cluster = kind(**arguments)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise _refusal(spec["class"], error) from None
    cleanup.callback(cluster.close)
    if kind is not LocalCluster:
        try:
            if "n_workers" not in arguments:
                cluster.scale(compute.n_workers or 1)
            if isinstance(cluster, SpecCluster):
                cluster.sync(_submitted, cluster)
        except (RuntimeError, OSError, ValueError) as error:
            raise _refusal(spec["class"], error) from None
    return cluster


async def _submitted(cluster: SpecCluster) -> None:
    """`scale` submits in the background, where a queue's refusal would go unseen."""
    await cluster
    jobs = list(cluster.workers.values())
    try:
        for job in jobs:
            await job
    finally:
        for job in jobs:
            if job.status == Status.created:  # which the cluster could not close
                job.status = Status.failed


def _refusal(name: str, error: Exception) -> SettingError:
    """In the queue's own words, without the job script that dask-jobqueue puts before them."""
    words = str(error).rpartition("stderr:")[2].strip()
    return SettingError(("scheduler",), f"cannot start {name}: {words}")


def _cluster_class(name: str) -> type[Cluster]:
    package, kind = name.rpartition(".")[0], None
    if any(f"{package}.".startswith(f"{known}.") for known in _CLUSTER_PACKAGES):
        try:
            kind = pkgutil.resolve_name(name)
        except ImportError as error:
            raise InputError(f"{name} cannot be imported: {error}. Install its package.") from None
        except (AttributeError, ValueError):
            pass
    # The two base classes start nothing, or whatever classes their arguments name.
    if (
        not isinstance(kind, type)
        or not issubclass(kind, Cluster)
        or kind in (Cluster, SpecCluster)
    ):
        raise InputError(
            f"{name} is not a Dask cluster class, such as dask_jobqueue.SLURMCluster. It must come "
            f"from one of {', '.join(_CLUSTER_PACKAGES)}."
        )
    return kind


@contextmanager
def _children_ignoring_ctrl_c() -> Iterator[None]:
    """A terminal sends it to the workers too, but it is for us to stop them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _close(client: Client) -> None:
    with suppress(OSError):  # the scheduler may be gone
        client.close(timeout=5)


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)
