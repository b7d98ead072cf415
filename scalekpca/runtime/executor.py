"""Running a list of tasks on Dask, and taking in their results in order."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

import dask.threaded
import numpy as np
from threadpoolctl import ThreadpoolController

from scalekpca.runtime.ordered import OrderedMap
from scalekpca.runtime.progress import progress

Result = TypeVar("Result")
Tasks = Sequence[tuple[Any, ...]]
Consumer = Callable[[int, Any], object]

RESULTS_PER_THREAD = 2  # how far tasks may run ahead of the consumer

_LIMITING, _unlimited = Lock(), ExitStack()
_limits: list[int] = []  # on BLAS's threads, that are in force


class Executor(ABC):
    """Results are consumed in task order, so sums come out the same on every run."""

    n_threads: int  # in all
    threads_per_worker: int
    in_process: bool  # tasks share this process's memory
    on_this_machine: bool
    client: Any = None  # of a cluster
    worker_memory: int | None = None  # the smallest limit that a worker was started with

    def __init__(self, progress: bool | None) -> None:
        self._progress = progress
        self.relayed: set[Any] = set()  # files that this process reads on the workers' behalf

    def each(
        self,
        label: str,
        function: Callable[..., Result],
        tasks: Tasks,
        consume: Callable[[int, Result], object],
    ) -> None:
        """Call `function(*task)` for each task and `consume(index, result)` on the results."""
        with self._counting(label, len(tasks), consume) as counted:
            self._run(function, tasks, counted, fetch=True)

    def gather(self, label: str, function: Callable[..., Result], tasks: Tasks) -> list[Result]:
        results: list[Result] = []
        self.each(label, function, tasks, lambda _, result: results.append(result))
        return results

    def keep(self, label: str, function: Callable[..., Any], tasks: Tasks) -> list[Any]:
        """Like `gather`, but results stay where they were made, as arguments for later tasks."""
        handles: list[Any] = []
        with self._counting(label, len(tasks), lambda _, handle: handles.append(handle)) as counted:
            self._run(function, tasks, counted, fetch=False)
        return handles

    def broadcast(self, value: Any) -> Any:
        """A stand-in for an argument of many tasks, which is then sent only once."""
        return value

    def disagreeing(self, question: Callable[[], object]) -> str | None:
        """A worker that fails to answer as this process does, if there is one."""
        return None

    def ask(self, question: Callable[[], Result]) -> list[Result]:
        """Each worker's answer."""
        return [question()]

    def wait_for(self, futures: list[Any]) -> list[Any]:
        """The results of work that was given to a Dask client."""
        return [future.result() for future in futures]

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _run(
        self, function: Callable[..., Any], tasks: Tasks, consume: Consumer, fetch: bool
    ) -> None: ...

    @contextmanager
    def _counting(self, label: str, total: int, consume: Consumer) -> Iterator[Consumer]:
        with progress(label, total, self._progress) as advance:

            def counted(index: int, result: Any) -> None:
                consume(index, result)
                advance()

            yield counted


class Threads(Executor):
    """Dask's threaded scheduler."""

    in_process = on_this_machine = True

    def __init__(self, n_threads: int, progress: bool | None) -> None:
        super().__init__(progress)
        self.n_threads = self.threads_per_worker = n_threads
        self._pool = ThreadPoolExecutor(n_threads, "scalekpca")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _run(
        self, function: Callable[..., Any], tasks: Tasks, consume: Consumer, fetch: bool
    ) -> None:
        if len(tasks) == 1:
            consume(0, call(function, *tasks[0]))
            return
        work = OrderedMap(
            partial(call, function), tasks, consume, RESULTS_PER_THREAD * self.n_threads
        )
        # Dask would start the newest task first, so it gets one lane for each thread instead.
        lanes = {("lane", index): (work.run,) for index in range(min(self.n_threads, len(tasks)))}
        with blas_threads(1), closing(work):
            # The keys repeat from call to call, so a user's cache must not see them.
            dask.threaded.get(lanes, list(lanes), pool=self._pool, callbacks=())


def call(function: Callable[..., Result], *arguments: Any) -> Result:
    with np.errstate(over="ignore", invalid="ignore"):  # results are checked, with better messages
        return function(*arguments)


def on_a_worker() -> bool:
    """Whether this runs inside a task of a Dask cluster."""
    if "distributed" in sys.modules:
        import distributed

        with suppress(ValueError):
            return bool(distributed.get_worker())
    return False


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit BLAS's threads in this process. Limits may overlap and end in any order."""
    with _LIMITING:
        if not _limits:
            _unlimited.callback(_blas().limit(limits=count).restore_original_limits)
        elif count < min(_limits):
            _blas().limit(limits=count)
        _limits.append(count)
    try:
        yield
    finally:
        with _LIMITING:
            _limits.remove(count)
            if not _limits:
                _unlimited.close()
            elif count < min(_limits):
                _blas().limit(limits=min(_limits))


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # brings its own BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")


def identity(value: Any) -> Any:
    return value
