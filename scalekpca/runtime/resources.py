"""The memory and threads that a run may use, and the size of a streamed task."""

from dataclasses import dataclass

from scalekpca.errors import LimitError
from scalekpca.rows.source import BLOCK_ROWS, Rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.memory import format_size
from scalekpca.runtime.rates import FLOAT64_BYTES, RATES

_USABLE = 0.85  # the rest is for BLAS buffers and memory that the allocator holds on to
_WORKER_PROCESS = 250_000_000  # Python and our libraries on a worker
_LIMIT_MARGIN = 1.03  # on a suggested limit, since what a process holds at the start varies
_CHUNK_MARGIN = 1.5  # on the memory to decode a chunk

_BLOCK_BYTES, _MOST_BLOCKS = 10_000_000, 4  # a block's most bytes, and most times BLOCK_ROWS
_BLOCKS_IN_MEMORY, _TASKS_IN_MEMORY = 40, 8  # that a thread's part of the memory must have room for
TASK_BYTES, _TASK_ROWS = 16_000_000, 2**17  # the most for one task
_LEAST_TASK_ROWS = 64  # however short the memory is
_LEAST_TIMED_ROWS = 1024  # however long they take
_LEAST_TASK_SECONDS = 0.005  # shorter tasks are not worth scheduling
TASK_SECONDS = 2.0  # longer tasks would make progress jerky and Ctrl-C slow


@dataclass(frozen=True)
class Resources:
    limit: int  # for this process
    held: int  # the part of `limit` that is taken already
    worker_limit: int | None  # None when tasks run in this process
    n_threads: int
    threads_per_worker: int
    remote_store: bool = False  # the work folder is at a URL
    device: Device | None = None

    @property
    def memory(self) -> int:
        """Bytes that this process may still fill with arrays."""
        return int((self.limit - self.held) * _USABLE)

    @property
    def worker_memory(self) -> int:
        """Bytes that tasks may fill with arrays, wherever they run."""
        if self.worker_limit is None:
            return self.memory
        return int((self.worker_limit - _WORKER_PROCESS) * _USABLE)

    @property
    def n_workers(self) -> int:
        return -(-self.n_threads // self.threads_per_worker)

    def limit_for(self, here: float, per_worker: float = 0) -> int:
        """The memory_limit that these arrays need, in this process and in each worker."""
        if self.worker_limit is None:
            return int(self.held + (here + per_worker) / _USABLE)
        return int(max(self.held + here / _USABLE, _WORKER_PROCESS + per_worker / _USABLE))

    def fits(self, here: float, per_worker: float = 0) -> bool:
        if self.worker_limit is None:
            return here + per_worker <= self.memory
        return here <= self.memory and per_worker <= self.worker_memory

    def explain(self, here: float, per_worker: float) -> str:
        needed = format_size(self.limit_for(here, per_worker))
        each = "" if self.worker_limit is None else " per process"
        return f"up to {needed}{each}, of a limit of {format_size(self.limit)}"

    def explain_time(self, seconds: float) -> str:
        scale, unit = (
            (3600, "hours") if seconds > 7200 else (60, "min") if seconds > 120 else (1, "s")
        )
        where = f"{self.n_threads} threads" + (f" and {self.device}" if self.device else "")
        return f"roughly {max(1, round(seconds / scale)):,} {unit} on {where}"

    def require(self, what: str, here: float, per_worker: float = 0, remedy: str = "") -> None:
        if not self.fits(here, per_worker):
            raise self.refusal(what, here, per_worker, remedy)

    def refusal(self, what: str, here: float, per_worker: float, remedy: str) -> LimitError:
        needed = _LIMIT_MARGIN * self.limit_for(here, per_worker)
        remedy = remedy and f", or {remedy}"
        if self.worker_limit and self.worker_limit != self.limit and here <= self.memory:
            each = 2 * _LIMIT_MARGIN * (_WORKER_PROCESS + per_worker / _USABLE)
            return LimitError(
                f"{what} needs workers of {format_size(each)}, as half of a worker's memory is "
                f"used, but one has {format_size(2 * self.worker_limit)}. Raise --memory-limit "
                f"of `dask worker`{remedy}."
            )
        held = ""
        if self.held:
            held = f" (of which the process holds {format_size(self.held)} already)"
        return LimitError(
            f"{what} needs a memory_limit of {format_size(needed)}, but memory_limit is "
            f"{format_size(self.limit)}{held}. Raise it{remedy}."
        )

    def chunk_bytes(self, rows: Rows) -> int:
        """What one thread needs to decode a chunk of the input, compressed and plain."""
        return 0 if rows.chunk_rows == 1 else 2 * rows.chunk_rows * rows.nbytes // len(rows)

    def require_chunks_fit(self, rows: Rows, width: int = 0) -> None:
        if rows.chunk_rows == 1:
            return
        results = FLOAT64_BYTES * width * rows.chunk_rows * RESULTS_PER_THREAD
        self.require(
            f"Reading input chunks of {rows.chunk_rows:,} rows",
            0,
            self.threads_per_worker * (_CHUNK_MARGIN * self.chunk_bytes(rows) + results),
            "store the input in smaller chunks, or lower n_workers",
        )

    def rows_per_block(self, width: int) -> int:
        """Taller blocks wait less often for the GIL. Zero if there is no memory to spare."""
        room = self.worker_memory // (_BLOCKS_IN_MEMORY * self.threads_per_worker)
        row_bytes = FLOAT64_BYTES * width
        if self.device:  # each block is one turn on the card
            blocks = min(room // row_bytes, self.device.panel(width)) // BLOCK_ROWS
        else:
            blocks = min(_MOST_BLOCKS, min(_BLOCK_BYTES, room) // (row_bytes * BLOCK_ROWS))
        return BLOCK_ROWS * blocks

    def rows_per_task(self, rows: Rows, width: int, work: int) -> int:
        """Rows for a task that holds `width` numbers and computes `work` kernel values for each."""
        room = min(TASK_BYTES, self.worker_memory // (_TASKS_IN_MEMORY * self.threads_per_worker))
        by_memory = room // (FLOAT64_BYTES * (rows.width + RESULTS_PER_THREAD * width + 2))
        entry_seconds = RATES.card_entry_seconds if self.device else RATES.entry_seconds
        row_seconds = work * entry_seconds(rows.width, width) + RATES.task_cell * rows.width
        n_tasks = max(
            1, min(2 * self.n_threads, int(len(rows) * row_seconds / _LEAST_TASK_SECONDS))
        )
        by_time = max(_LEAST_TIMED_ROWS, int(TASK_SECONDS / row_seconds))
        most = min(_TASK_ROWS, by_memory, by_time)
        most = most // BLOCK_ROWS * BLOCK_ROWS or most  # no short block, which costs more a row
        return max(_LEAST_TASK_ROWS, min(most, -(-len(rows) // n_tasks)))
