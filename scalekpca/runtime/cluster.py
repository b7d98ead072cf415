"""Running tasks on dask.distributed."""

import logging
import os
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, Future, LocalCluster

from scalekpca.data.rows import Rows, is_dask
from scalekpca.errors import InputError
from scalekpca.runtime.executor import (
    RESULTS_PER_THREAD,
    Consumer,
    Executor,
    Tasks,
    blas_threads,
    call,
)

_PATIENCE = 30  # seconds to wait for a first worker
_blas_limits: dict[str, Any] = {}  # on a worker: how to undo each run's limit


class Cluster(Executor):
    """A local cluster of processes, the cluster at an address, or the user's client."""

    in_process = False

    def __init__(self, scheduler: str | Client, n_workers: int, progress: bool | None) -> None:
        super().__init__(progress)
        self.on_this_machine = scheduler == "processes"
        with ExitStack() as stack:
            client = self._client = _connect(scheduler, n_workers, stack)
            try:
                client.wait_for_workers(1, timeout=_PATIENCE)
            except TimeoutError:
                raise InputError(
                    f"No worker joined the Dask cluster in {_PATIENCE} s. Start some with "
                    "`dask worker`, or scale the cluster up."
                ) from None
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            self.n_threads = sum(worker["nthreads"] for worker in workers)
            self.threads_per_worker = max(worker["nthreads"] for worker in workers)
            self.worker_memory = min(worker["memory_limit"] or 0 for worker in workers) or None
            run = uuid.uuid4().hex
            client.run(_limit_blas, run)
            stack.callback(self._restore_blas, run)
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def share(self, value: Any) -> Future:
        if isinstance(value, Rows) and is_dask(value.array):
            block = self._client.compute(value.array)
            return self._client.submit(value.holding(None).holding, block, pure=False)
        return self._client.scatter([value], hash=False)[0]

    def require_visible(self, path: Any) -> None:
        seen = self._client.run(Path(path).exists)
        if blind := [worker for worker, exists in seen.items() if not exists]:
            raise InputError(
                f"The worker {blind[0]} cannot see {path}. Use a path on a disk that all workers "
                "share."
            )

    def _run(
        self, function: Callable[..., Any], tasks: Tasks, consume: Consumer, fetch: bool
    ) -> None:
        running: deque[tuple[int, Future]] = deque()

        def finish_oldest() -> None:
            index, future = running.popleft()
            consume(index, future.result() if fetch or future.exception() else future)

        for index, task in enumerate(tasks):
            if len(running) >= RESULTS_PER_THREAD * self.n_threads:
                finish_oldest()
            arguments = [self.share(a) if _carries_rows(a) else a for a in task]
            key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
            running.append((index, self._client.submit(call, function, *arguments, key=key)))
        while running:
            finish_oldest()

    def _restore_blas(self, run: str) -> None:
        if self._client.status == "running":
            self._client.run(_unlimit_blas, run, on_error="ignore")


def _carries_rows(argument: Any) -> bool:
    return isinstance(argument, Rows) and (argument.in_memory or is_dask(argument.array))


def _connect(scheduler: str | Client, n_workers: int, stack: ExitStack) -> Client:
    if not isinstance(scheduler, str):
        return scheduler
    target: Any = scheduler
    if scheduler == "processes":
        # Starting workers leaves their one-thread settings in this process's environment.
        stack.callback(_restore_environment, dict(os.environ))
        target = LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)),
            silence_logs=logging.ERROR,
        )
        stack.callback(target.close)
    try:
        client = Client(target, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Check the address that "
            "`dask scheduler` printed."
        ) from None
    stack.callback(client.close)
    return client


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


def _limit_blas(run: str) -> None:
    _blas_limits[run] = blas_threads(1)


def _unlimit_blas(run: str) -> None:
    if limit := _blas_limits.pop(run, None):
        limit.restore_original_limits()
