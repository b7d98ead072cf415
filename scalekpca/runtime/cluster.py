"""Running tasks on dask.distributed, through the loss of workers."""

import logging
import pkgutil
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from distributed import Future, KilledWorker

from scalekpca import __version__
from scalekpca.errors import ClusterError, ScaleKPCAError
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.connecting import connect, require_version
from scalekpca.runtime.executor import (
    RESULTS_PER_THREAD,
    Consumer,
    Executor,
    Tasks,
    blas_threads,
    call,
    identity,
)

log = logging.getLogger("scalekpca")

_TRIES = 8  # for one task, each after another loss
_RESUME = "With a named work_dir, running again resumes the work."
_SCHEDULER_LOST = f"The connection to the Dask scheduler was lost. {_RESUME}"
_LOST = (CancelledError, OSError)  # how the loss of data or of a connection shows


class _Remote:
    """A value on the cluster, and how to make it again.

    Dask recomputes a lost result itself, but not data sent to it, nor what depends on that.
    """

    def __init__(self, make: Callable[[], Future]) -> None:
        self._make = make
        self._future: Future | None = None

    def future(self) -> Future:
        if self._future is None or self._future.status in ("lost", "cancelled"):
            self._future = self._make()
        return self._future

    def forget(self) -> None:
        self._future = None


class Cluster(Executor):
    in_process = False

    def __init__(self, scheduler: Any, compute: Compute) -> None:
        super().__init__(compute.progress)
        self.on_this_machine = scheduler == "processes"
        self._patience = compute.worker_timeout or (3600 if isinstance(scheduler, dict) else 60)
        self._workers: list[str] = []
        self._turns, self._counted_at = count(), 0.0
        with ExitStack() as stack:
            self.client = connect(scheduler, compute, stack)
            self._count_workers()
            self._require_same_package()
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def broadcast(self, value: Any) -> _Remote:
        if isinstance(value, Rows) and is_dask(value.array):
            return _Remote(partial(self._compute, value))
        return _Remote(partial(self._scatter, value))

    def disagreeing(self, question: Callable[[], object]) -> str | None:
        return next(iter(self._other_answers(question, question())), None)

    def ask(self, question: Callable[[], Any]) -> list[Any]:
        """It runs as a task, since a slow answer would stall the worker's own loop."""
        self._count_workers()
        workers = list(self._workers)
        options: dict[str, Any] = {"allow_other_workers": True, "pure": False}
        asked = [
            _Remote(partial(self.client.submit, question, workers=[worker], **options))
            for worker in workers
        ]
        for remote in asked:
            with suppress(*_LOST):  # it is tried again below
                remote.future()
        answers = []
        for worker, remote in zip(workers, asked, strict=True):
            try:
                answers.append(self._finished(remote, fetch=True))
            except ScaleKPCAError as error:
                raise type(error)(f"On the worker {worker}: {error}") from None
        return answers

    def wait_for(self, futures: list[Any]) -> list[Any]:
        return [self._finished(_Remote(partial(identity, f)), fetch=True) for f in futures]

    def _other_answers(self, question: Callable[[], object], expected: object) -> dict[str, Any]:
        try:
            answers = self.client.run(question, on_error="return")
        except _LOST:
            raise ClusterError(_SCHEDULER_LOST) from None
        others = {worker: answer for worker, answer in answers.items() if answer != expected}
        if others:  # a worker that died meanwhile gave no answer, not a wrong one
            time.sleep(0.3)
            self._count_workers()
        return {worker: answer for worker, answer in others.items() if worker in self._workers}

    def _require_same_package(self) -> None:
        """Asked with a function of the standard library, which any process can unpickle."""
        question = partial(pkgutil.resolve_name, "scalekpca:__version__")
        for worker, found in self._other_answers(question, __version__).items():
            require_version(f"The worker {worker}", found, __version__)
        try:  # the scheduler unpickles tasks too
            found = self.client.run_on_scheduler(question)
        except (ImportError, AttributeError) as error:
            found = error
        require_version("The scheduler", found, __version__)

    def _run(
        self, function: Callable[..., Any], tasks: Tasks, consume: Consumer, fetch: bool
    ) -> None:
        self._count_workers()
        running: deque[tuple[int, _Remote]] = deque()

        def finish_oldest() -> None:
            index, remote = running.popleft()
            consume(index, self._finished(remote, fetch))

        for index, task in enumerate(tasks):
            while len(running) >= RESULTS_PER_THREAD * self.n_threads:
                finish_oldest()
            arguments = [self.broadcast(a) if self._carries_data(a) else a for a in task]
            remote = _Remote(partial(self._submit, function, arguments, spread=not fetch))
            running.append((index, remote))
            try:
                remote.future()
            except _LOST:
                self._count_workers()  # it is tried again when its turn comes
        while running:
            finish_oldest()

    def _finished(self, remote: _Remote, fetch: bool) -> Any:
        """The task's result, or with `fetch` off the task itself, once it has succeeded."""
        for _ in range(_TRIES):
            future = None
            try:
                future = remote.future()
                while not _ends_within(future, seconds=1):
                    self._count_workers()
                if time.monotonic() - self._counted_at > 1:  # to use workers that join late
                    self._count_workers()
                return future.result() if fetch or future.status != "finished" else remote
            except KilledWorker:
                raise ClusterError(
                    "Several workers died running the same task, most likely for lack of memory. "
                    f"Give them more, or lower memory_limit. {_RESUME}"
                ) from None
            except _LOST as error:
                if future and future.status == "error" and not isinstance(error, CancelledError):
                    raise  # the task's own, such as a full disk
                remote.forget()
                time.sleep(0.3)  # for news of what else was lost
                self._count_workers()
        raise ClusterError(f"The cluster lost the same task {_TRIES} times. {_RESUME}")

    def _submit(self, function: Callable[..., Any], arguments: list[Any], spread: bool) -> Future:
        values = [a.future() if isinstance(a, _Remote) else a for a in arguments]
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        # Results that stay are dealt out evenly, since they decide where later tasks run.
        where = {"workers": self._next_worker(), "allow_other_workers": True} if spread else {}
        return self.client.submit(_on_worker, __version__, function, *values, key=key, **where)

    def _scatter(self, value: Any) -> Future:
        if isinstance(value, Rows) and value.path in self.relayed:
            value = value.holding(value.read())
        try:
            return self.client.scatter([value], self._next_worker(), hash=False, timeout=2)[0]
        except KeyError as worker:  # which has left since they were counted
            raise ConnectionError(f"The worker {worker} is gone.") from None

    def _compute(self, rows: Rows) -> Future:
        block = self.client.compute(rows.array)
        return self.client.submit(rows.holding(None).holding, block, pure=False)

    def _next_worker(self) -> list[str]:
        return [self._workers[next(self._turns) % len(self._workers)]]

    def _carries_data(self, argument: Any) -> bool:
        """Such an argument goes straight to a worker, and not with its task to the scheduler."""
        if not isinstance(argument, Rows):
            parts = argument if isinstance(argument, tuple) else [argument]
            return sum(part.nbytes for part in parts if isinstance(part, np.ndarray)) > 2**20
        return argument.in_memory or is_dask(argument.array) or argument.path in self.relayed

    def _count_workers(self) -> None:
        """Learn who is there now, waiting if nobody is."""
        started, announced = time.monotonic(), False
        while not (workers := self._roll_call()):
            waited = time.monotonic() - started
            if waited > self._patience:
                raise ClusterError(
                    f"The Dask cluster has had no worker for {self._patience:g} s. Start some, or "
                    f"raise compute.worker_timeout. {_RESUME}"
                )
            if waited > 2 and not announced:
                log.info("Waiting up to %g s for a Dask worker", self._patience)
                announced = True
            time.sleep(0.2)
        self._workers, self._counted_at = sorted(workers), time.monotonic()
        threads = [worker["nthreads"] for worker in workers.values()]
        self.n_threads, self.threads_per_worker = sum(threads), max(threads)
        self.worker_memory = min(w["memory_limit"] or 0 for w in workers.values()) or None

    def _roll_call(self) -> dict[str, Any]:
        client = self.client
        try:
            if client.status == "running":
                identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=60)
                return identity["workers"]
        except (*_LOST, AttributeError):
            pass
        raise ClusterError(_SCHEDULER_LOST)


def _ends_within(future: Future, seconds: float) -> bool:
    if not future.done():
        try:
            future.exception(timeout=seconds)
        except TimeoutError:
            return False
    return True


def _on_worker(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    require_version("A worker that joined late", __version__, version)
    with blas_threads(1):  # here and not once for the cluster, so that late workers have it too
        return call(function, *arguments)
