"""One run's workers, memory and working folder."""

import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from dask.system import CPU_COUNT

from scalekpca.errors import InputError, LimitError
from scalekpca.rows.source import Rows
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.device import Device, find_device
from scalekpca.runtime.executor import Executor, Threads, blas_threads, on_a_worker
from scalekpca.runtime.memory import format_size, release_unused, resident_memory
from scalekpca.runtime.resources import Resources
from scalekpca.storage.paths import free_bytes, is_url
from scalekpca.storage.work_dir import WorkDir

Result = TypeVar("Result")


@dataclass(frozen=True)
class Session:
    compute: Compute
    executor: Executor
    work_dir: WorkDir
    whole_process: bool  # whether the limit covers what the process holds already
    device: Device | None = None  # that makes the tiles, in place of the processor

    def resources(self) -> Resources:
        """What is left to plan with now."""
        executor = self.executor
        worker_limit = self.compute.limit_bytes
        if executor.worker_memory:  # Dask starts spilling at 60% of a worker's own limit
            own_share = executor.worker_memory // 2
            worker_limit = min(worker_limit, own_share) if self.compute.memory_limit else own_share
        return Resources(
            limit=self.compute.limit_bytes,
            held=self.work_dir.bytes_in_memory + (resident_memory() if self.whole_process else 0),
            worker_limit=None if executor.in_process else worker_limit,
            n_threads=executor.n_threads,
            threads_per_worker=executor.threads_per_worker,
            remote_store=is_url(self.work_dir.named),
            device=self.device,
        )

    def release_unused(self) -> None:
        """Between stages, where the limit covers memory that was freed but is still held."""
        if self.whole_process:
            release_unused()

    def require_disk(self, what: str, size: float, remedy: str = "") -> None:
        """Refuse local working files of this size, unless there is room for them."""
        folder, other = self.work_dir.local_parent(), "set work_dir to a folder on a larger disk"
        remedy = ", or ".join(filter(None, [other, remedy]))
        if self.work_dir.is_in_memory:
            self.resources().require(f"{what} in {folder}, a RAM disk,", size, remedy=remedy)
        if size > (free := free_bytes(folder)):
            raise LimitError(
                f"{what} takes {format_size(size)} of disk, but {folder} has {format_size(free)} "
                f"free. Make room, or {remedy}."
            )

    @contextmanager
    def with_threads(self, n_threads: int) -> Iterator["Session"]:
        """For work that would not fit in memory on all of this process's threads."""
        if not self.executor.in_process or n_threads == self.executor.n_threads:
            yield self
            return
        with closing(Threads(n_threads, self.compute.progress)) as executor:
            yield replace(self, executor=executor)

    @contextmanager
    def apart(self) -> Iterator["Session"]:
        """For a second fit, which must leave what the work folder holds of the first alone."""
        with closing(WorkDir(None)) as work_dir:
            compute = self.compute.model_copy(update={"kernel_storage": "auto"})
            yield replace(self, compute=compute, work_dir=work_dir)

    def workers_see(self, folder: Path) -> bool:
        """Whether a file written here shows on every worker."""
        if self.executor.on_this_machine:
            return True
        marker = folder / f".scalekpca-{uuid.uuid4().hex}"
        marker.write_bytes(b"")
        try:
            return self.executor.disagreeing(marker.exists) is None
        finally:
            marker.unlink()

    def shared_folder(self) -> Path:
        """The work folder, which workers must see."""
        if not self.workers_see(folder := self.work_dir.claim()):
            raise InputError(
                f"The workers cannot all see the work folder {folder}. Set work_dir to a URL or a "
                "path on a disk that they share, or leave out work_dir and kernel_storage."
            )
        return folder

    def require_readable(self, rows: Rows) -> None:
        """Make sure that workers read the same rows from a file as this process does."""
        if self.executor.on_this_machine or not rows.path or rows.path in self.executor.relayed:
            return
        ends = [rows.part(slice(start, start + 1)) for start in (0, len(rows) - 1)]
        if worker := self.executor.disagreeing(partial(_contents, ends)):
            if not self.work_dir.is_scratch(Path(str(rows.path))):
                raise InputError(
                    f"The worker {worker} cannot see {rows.path}, or sees other data there. Put it "
                    "on a disk that all workers share, or at a URL."
                )
            self.executor.relayed.add(rows.path)  # our own copy of a table, say

    def sendable(self, rows: Rows) -> Rows:
        """The rows, in memory if workers cannot read them: a model's basis travels with it."""
        if rows.path not in self.executor.relayed:
            return rows
        remedy = "set work_dir to a folder that the workers share"
        self.resources().require("Sending the training rows", 2 * rows.nbytes, rows.nbytes, remedy)
        return self.load(rows)

    def stream(
        self,
        label: str,
        function: Callable[..., Result],
        rows: Rows,
        arguments: tuple[Any, ...],
        consume: Callable[[slice, Result], object],
        *,
        width: int = 0,
        work: int = 0,
        least: int = 0,
        beside: Sequence[np.ndarray] = (),
    ) -> None:
        """One pass: `consume(span, function(part, *arguments))` for each span of rows, in order.

        For each row, a task holds `width` numbers and computes `work` kernel values. It takes
        at `least` that many rows. Its span of each array `beside` them precedes `arguments`.
        """
        spans = rows.spans(max(least, self.resources().rows_per_task(rows, width, work)))
        shared = [self.executor.broadcast(argument) for argument in arguments]
        tasks = [(rows.part(span), *(a[span] for a in beside), *shared) for span in spans]
        self.executor.each(label, function, tasks, lambda i, result: consume(spans[i], result))

    def collect(
        self, label: str, function: Callable[..., np.ndarray], rows: Rows, *arguments: Any
    ) -> np.ndarray:
        """A pass that gives one number for each row."""
        values = np.empty(len(rows))
        self.stream(label, function, rows, arguments, values.__setitem__)
        return values

    def load(self, rows: Rows) -> Rows:
        """The same rows, held in memory."""
        if hasattr(rows.array, "nnz"):
            return rows.holding(replace(rows, as_dense=False).read())
        array = np.empty((len(rows), rows.n_features), rows.array.dtype)
        self.stream("Reading", Rows.read, rows, (), array.__setitem__)
        return rows.holding(array)


def _contents(parts: list[Rows]) -> list[bytes]:
    return [replace(part, as_dense=True).read().tobytes() for part in parts]


@contextmanager
def open_session(
    compute: Compute, whole_process: bool = False, planning_only: bool = False
) -> Iterator[Session]:
    """With `planning_only`, no cluster is started or joined, and no card is looked for."""
    if planning_only:
        compute = compute.model_copy(update={"scheduler": "threads"})
    with ExitStack() as stack:
        work_dir = stack.enter_context(closing(WorkDir(compute.work_dir)))
        executor = stack.enter_context(closing(_start_executor(compute)))
        if compute.n_workers:
            stack.enter_context(blas_threads(min(compute.n_workers, CPU_COUNT)))
        stack.enter_context(np.errstate(over="ignore", invalid="ignore"))  # as in tasks
        device = None
        if (name := compute.device) != "cpu":
            device = Device(name) if planning_only else find_device(name, executor)
        yield Session(compute, executor, work_dir, whole_process, device)


def _start_executor(compute: Compute) -> Executor:
    scheduler = compute.scheduler or _active_client()
    if scheduler in (None, "threads"):
        return Threads(compute.n_workers or CPU_COUNT, compute.progress)
    from scalekpca.runtime.cluster import Cluster

    return Cluster(scheduler, compute)


def _active_client() -> Any:
    # Inside a task, as in a parallel grid search, waiting for the cluster could deadlock.
    if "distributed" in sys.modules and not on_a_worker():
        import distributed

        with suppress(ValueError):
            return distributed.default_client()
    return None
