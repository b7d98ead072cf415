"""One way to run an exact solve, with its memory and time by plain arithmetic."""

from dataclasses import dataclass
from typing import Literal

from scalekpca.prepare.precision import Precision
from scalekpca.rows.source import SAMPLE_ROWS, Rows, sample_rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.memory import machine_memory
from scalekpca.runtime.resources import Resources, card_entry_seconds, entry_seconds
from scalekpca.tiling import round_up

Storage = Literal["memory", "zarr", "recompute", "none"]  # none: the matrix is never formed

_DRAWS_PER_LANDMARK = 9
_PAIR_BYTES = 300  # to list one pair of panels
# Seconds a byte, for one core, to store a tile and to get it back.
_MEMORY_SPEED, _CACHED_FILE_SPEED, _DISK_SPEED = (0.25e-9, 0.05e-9), (1e-9, 0.3e-9), (2e-9, 2e-9)
_HELD_ENTRY_SECONDS = 4e-12  # for a card to read a held float32 entry for its two products
_FUSED_ENTRY_SECONDS = 1.3e-12  # for it to make an entry and its mirror image, and multiply them
_SOLVER_SECONDS = 5e-8  # for each number of a sweep's vectors. Beside a card's sweep, it counts.


@dataclass(frozen=True)
class ExactPlan:
    n_rows: int
    n_features: int
    count: int  # of components
    solver: str
    precision: Precision
    storage: Storage
    tile: int  # rows on a side of a tile
    panel: int  # rows on a side of a task; a multiple of `tile`
    block: int  # the usual vectors in one sweep
    width: int  # the most vectors in one sweep
    capacity: int  # the most vectors in the solver's basis
    landmarks: int  # of the warm start; 0 for none
    holds_coordinates: bool  # whether it keeps them for every row, or computes them for each use
    narrow: int  # vectors in a sweep of Lanczos, which stands in for the warm start; 0 for none
    device: Device | None = None  # that makes and holds the tiles, in place of the processor
    fused: bool = False  # whether it makes each tile within the product

    @property
    def itemsize(self) -> int:
        return 4 if self.precision == "float32" else 8

    @property
    def tile_bytes(self) -> int:
        """One triangle of tiles."""
        side = round_up(self.n_rows, self.tile) if self.storage == "zarr" else self.n_rows
        return side * (side + min(side, self.tile)) // 2 * self.itemsize

    @property
    def sample_size(self) -> int:
        return _DRAWS_PER_LANDMARK * self.landmarks

    @property
    def rank(self) -> int:
        """The directions of the warm start."""
        return min(self.landmarks, max(self.width, 3 * self.count + 200))

    @property
    def _by_lanczos(self) -> bool:
        return bool(self.narrow and not self.landmarks)

    @property
    def expected_sweeps(self) -> int:
        if self.solver == "arpack":
            return 2 * self.count + 12
        if self._by_lanczos:
            return 5 + 3 * self.count // self.narrow
        return 1 if self.solver == "dense" else 3 if self.landmarks else 7

    @property
    def wants_blas_threads(self) -> bool:
        """After a small product, BLAS's idle threads would only spin against the next work."""
        if self.solver == "dense":
            return self.n_rows > (1200 if 20 * self.count <= self.n_rows else 400)
        if self._by_lanczos and not self.device:
            return self.count >= 200
        return self.n_rows * (self.count + self.n_features / 8) >= 500_000

    def describe(self) -> dict[str, str]:
        return {
            "eigen_solver": self.solver,
            "kernel_storage": self.storage,
            "precision": self.precision,
        }

    @property
    def solver_bytes(self) -> int:
        n = self.n_rows
        if self.solver == "dense":
            return 8 * n * (5 * n + 3 * self.count)
        lanczos = max(4 * self.count + 2, 40) if self.solver == "arpack" else 0
        vectors = max(2 * self.capacity + 4 * self.width, lanczos + self.width) + 6
        return 8 * n * vectors + 4 * n * self.rank * self.holds_coordinates + 32 * self.capacity**2

    def memory(self, resources: Resources, rows: Rows) -> tuple[float, float]:
        """Peak bytes of arrays: for the solver, and for each worker's tasks."""
        n, d, panel = self.n_rows, self.n_features, min(self.panel, self.n_rows)
        solver = self.solver_bytes + _PAIR_BYTES * (-(-n // panel)) ** 2 // 2
        setup = setup_bytes(n, d, self.landmarks)
        read = 0 if rows.in_memory and not resources.worker_limit else 2 * rows.array.dtype.itemsize
        task = panel * (d + 2) * read + resources.chunk_bytes(rows)
        task += int(self._result_bytes * (RESULTS_PER_THREAD + 0.5))
        task += self._work_bytes
        if self.storage == "none":  # sums over the features, and a streamed task
            sums = 8 * rows.n_features * (self.width + 1)
            solver, task = (
                solver + sums + 16 * n * self.width,
                task + 4 * sums + 3 * min(rows.nbytes, 16 * 10**6),
            )
        per_worker: float = resources.threads_per_worker * task
        per_worker += self._held_bytes(resources)
        if resources.worker_limit:  # vectors, and rows that no file holds, spread to every worker
            solver += 2 * self._result_bytes  # the others wait on their workers
            per_worker += 8 * n * self.width + (rows.nbytes if rows.in_memory else 0)
            return max(solver, setup), per_worker
        return max(solver, setup - per_worker), per_worker  # no sweep runs during the setup

    @property
    def _result_bytes(self) -> int:
        panel = min(self.panel, self.n_rows)
        return 8 * panel * (panel if self.solver == "dense" else 2 * (self.width + 1))

    @property
    def _work_bytes(self) -> int:
        """A task's operands and tiles, or its two panels on their way to a device."""
        if self.device:
            return 2 * 8 * min(self.panel, self.n_rows) * (self.n_features + self.width)
        operands = min(self.panel, self.n_rows) * (self.n_features + 2) * self.itemsize
        return operands + self.tile * (3 * self.tile * self.itemsize + 3 * 8 * self.n_features)

    def _held_bytes(self, resources: Resources) -> float:
        if self.storage != "memory" or self.device:
            return 0
        return self.tile_bytes / resources.n_workers * (1.3 if resources.worker_limit else 1)

    @property
    def _warm_seconds(self) -> float:
        if not (m := self.landmarks):
            return 0.0
        sampled = min(self.n_rows, 13 * m)
        per_feature = self.n_rows * (0.3 * self.count + 6 + 0.03 * m) + 0.08 * sampled * m
        return 0.1 + 1e-9 * (self.n_features * per_feature + 0.2 * sampled * m * m)

    def seconds(self, resources: Resources) -> float:
        """A rough time for the sweeps, on hardware like that of docs/performance.md."""
        if self.device:
            return self._seconds_on(self.device, resources)
        sweeps = self.expected_sweeps
        compute = entry_seconds(self.n_features) * self.itemsize / 4
        width = 2 if self.solver == "arpack" else self.narrow if self._by_lanczos else self.block
        multiply = sweeps * 0.055e-9 * (width + 6) * self.itemsize / 4
        if self.storage == "none":
            return (
                sweeps * self.n_rows * (self.n_features + 30) * 3e-9 * width / resources.n_threads
            )
        if self.storage == "recompute":
            fetch = sweeps * compute
        else:
            write, read = _MEMORY_SPEED
            if self.storage == "zarr":
                cached = not resources.remote_store and self.tile_bytes < machine_memory() / 2
                disk = (speed * resources.threads_per_worker for speed in _DISK_SPEED)
                write, read = _CACHED_FILE_SPEED if cached else disk
            fetch = compute + self.itemsize * (write + sweeps * read)
        dense = 1.5e-10 * self.n_rows**3 if self.solver == "dense" else 0
        return (
            self.n_rows**2 / 2 * (fetch + multiply) + dense + self._warm_seconds
        ) / resources.n_threads

    def _seconds_on(self, device: Device, resources: Resources) -> float:
        sweeps, entry = self.expected_sweeps, card_entry_seconds(self.n_features, 2 * self.block)
        entry = _FUSED_ENTRY_SECONDS if self.fused else entry
        entry += (sweeps - 1) * (_HELD_ENTRY_SECONDS if self.storage == "memory" else entry)
        on_cards = self.n_rows**2 / 2 * entry * self.itemsize / 4 / device.n_cards
        solver = (1 if self._by_lanczos else sweeps) * self.n_rows * self.block * _SOLVER_SECONDS
        dense = 1.5e-10 * self.n_rows**3 / resources.n_threads if self.solver == "dense" else 0
        return on_cards + solver + dense + self._warm_seconds


def sample_bytes(n_sampled: int, n_features: int, landmarks: int) -> int:
    """Peak bytes while landmarks are chosen and fitted on a sample."""
    return 8 * (n_sampled * (3 * n_features + landmarks + 300) + 8 * landmarks**2)


def setup_bytes(n_rows: int, n_features: int, landmarks: int) -> int:
    surveyed = min(SAMPLE_ROWS, 3 * sample_rows(n_features))  # with its scaled copies
    n_sampled = min(n_rows, 2 * _DRAWS_PER_LANDMARK * landmarks + surveyed)
    return sample_bytes(n_sampled, n_features, landmarks)
