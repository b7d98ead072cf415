"""One way to run an exact solve, with its memory and time by plain arithmetic."""

from dataclasses import dataclass
from typing import Literal

from scalekpca.prepare.precision import Precision
from scalekpca.rows.source import SAMPLE_ROWS, Rows, sample_rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.memory import machine_memory
from scalekpca.runtime.rates import FLOAT32_BYTES, FLOAT64_BYTES, RATES
from scalekpca.runtime.resources import TASK_BYTES, Resources
from scalekpca.solvers.dense import ROWS_PER_LANCZOS_PAIR
from scalekpca.tiling import round_up

Storage = Literal["memory", "zarr", "recompute", "none"]  # none: the matrix is never formed

_DRAWS_PER_LANDMARK = 9  # uniformly, and as many again by leverage
_SAMPLED_PER_LANDMARK = 13  # of those rows, the ones that the sketch is fitted on
_RANK_PER_COMPONENT, _SPARE_RANK = 3, 200  # the warm start's extra directions precondition

# The usual sweeps of each solver.
_WARM_SWEEPS, _RANDOM_SWEEPS = 3, 7
_ARPACK_SWEEPS = 12  # and two for each component
_LANCZOS_SWEEPS, _LANCZOS_PRODUCTS = 5, 3  # sweeps, and further vectors for each component
_SWEEP_OVERHEAD = 6  # vectors, whose cost a tile's product has however thin it is
_ROW_OVERHEAD = 30  # features, whose cost a row has in a product through the features

# The sizes from which BLAS's threads pay.
_THREADED_LANCZOS_ROWS, _THREADED_LAPACK_ROWS = 1200, 400  # of a dense solve, by either routine
_THREADED_COMPONENTS = 200  # of a start by Lanczos
_THREADED_CELLS = 500_000  # of the eigenvectors
_FEATURES_PER_COMPONENT = 8  # that count as one component among those cells

_PAIR_BYTES = 300  # to list one pair of panels
_LEAST_ARPACK_VECTORS = 40  # eigsh keeps a basis of at least 20, and a copy
_SINGLE_VECTORS = 6  # held beside the solver's blocks, such as the row means
_UNEVEN_HOLDING = 1.3  # a worker may hold this many times an equal part of the tiles
_SAMPLE_WORKSPACE = 300  # numbers for each sampled row, beside its features and coordinates
_LANDMARK_MATRICES = 8  # landmarks x landmarks, for whitening and the principal axes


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
        return FLOAT32_BYTES if self.precision == "float32" else FLOAT64_BYTES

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
        return min(self.landmarks, max(self.width, _RANK_PER_COMPONENT * self.count + _SPARE_RANK))

    @property
    def _by_lanczos(self) -> bool:
        return bool(self.narrow and not self.landmarks)

    @property
    def expected_sweeps(self) -> int:
        if self.solver == "arpack":
            return 2 * self.count + _ARPACK_SWEEPS
        if self._by_lanczos:
            return _LANCZOS_SWEEPS + _LANCZOS_PRODUCTS * self.count // self.narrow
        return 1 if self.solver == "dense" else _WARM_SWEEPS if self.landmarks else _RANDOM_SWEEPS

    @property
    def wants_blas_threads(self) -> bool:
        """After a small product, BLAS's idle threads would only spin against the next work."""
        if self.solver == "dense":
            few = ROWS_PER_LANCZOS_PAIR * self.count <= self.n_rows
            return self.n_rows > (_THREADED_LANCZOS_ROWS if few else _THREADED_LAPACK_ROWS)
        if self._by_lanczos and not self.device:
            return self.count >= _THREADED_COMPONENTS
        columns = self.count + self.n_features / _FEATURES_PER_COMPONENT
        return self.n_rows * columns >= _THREADED_CELLS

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
            matrices = 5 * n * n  # the kernel, and LAPACK's copy, workspace and result
            eigenvectors = 3 * n * self.count  # with their products and residuals
            return FLOAT64_BYTES * (matrices + eigenvectors)
        basis = 2 * self.capacity  # vectors and their products
        blocks = 4 * self.width  # directions, products and residuals on their way
        eigsh = max(4 * self.count + 2, _LEAST_ARPACK_VECTORS) if self.solver == "arpack" else 0
        vectors = max(basis + blocks, eigsh + self.width) + _SINGLE_VECTORS
        ritz_problem = 4 * self.capacity**2
        coordinates = FLOAT32_BYTES * n * self.rank if self.holds_coordinates else 0
        return FLOAT64_BYTES * (n * vectors + ritz_problem) + coordinates

    def memory(self, resources: Resources, rows: Rows) -> tuple[float, float]:
        """Peak bytes of arrays: for the solver, and for each worker's tasks."""
        n, d, panel = self.n_rows, self.n_features, min(self.panel, self.n_rows)
        block = FLOAT64_BYTES * n * self.width
        task_list = _PAIR_BYTES * (-(-n // panel)) ** 2 // 2
        solver = self.solver_bytes + task_list
        setup = setup_bytes(n, d, self.landmarks)

        in_place = rows.in_memory and not resources.worker_limit
        two_panels = 0 if in_place else 2 * panel * (d + 2) * rows.array.dtype.itemsize
        results = int(self._result_bytes * (RESULTS_PER_THREAD + 0.5))
        task = two_panels + resources.chunk_bytes(rows) + results + self._work_bytes
        if self.storage == "none":
            feature_sums = FLOAT64_BYTES * rows.n_features * (self.width + 1)
            streamed_rows = 3 * min(rows.nbytes, TASK_BYTES)  # raw, scaled and as features
            solver += feature_sums + 2 * block
            task += 4 * feature_sums + streamed_rows

        per_worker = resources.threads_per_worker * task + self._held_bytes(resources)
        if resources.worker_limit:  # vectors, and rows that no file holds, spread to every worker
            solver += 2 * self._result_bytes  # the others wait on their workers
            per_worker += block + (rows.nbytes if rows.in_memory else 0)
            return max(solver, setup), per_worker
        return max(solver, setup - per_worker), per_worker  # no sweep runs during the setup

    @property
    def _result_bytes(self) -> int:
        """A task's part of the dense matrix, or its two products with their row sums."""
        panel = min(self.panel, self.n_rows)
        columns = panel if self.solver == "dense" else 2 * (self.width + 1)
        return FLOAT64_BYTES * panel * columns

    @property
    def _work_bytes(self) -> int:
        """A task's operands and tiles, or its two panels on their way to a device."""
        panel, d = min(self.panel, self.n_rows), self.n_features
        if self.device:
            return 2 * FLOAT64_BYTES * panel * (d + self.width)
        operands = panel * (d + 2) * self.itemsize
        tiles = 3 * self.tile**2 * self.itemsize
        scaled_rows = 3 * self.tile * d * FLOAT64_BYTES
        return operands + tiles + scaled_rows

    def _held_bytes(self, resources: Resources) -> float:
        if self.storage != "memory" or self.device:
            return 0
        unevenness = _UNEVEN_HOLDING if resources.worker_limit else 1
        return self.tile_bytes / resources.n_workers * unevenness

    @property
    def _slowdown(self) -> float:
        """Beside float32, for which the rates are given."""
        return self.itemsize / FLOAT32_BYTES

    @property
    def _warm_seconds(self) -> float:
        if not (m := self.landmarks):
            return 0.0
        sampled = min(self.n_rows, _SAMPLED_PER_LANDMARK * m)
        leverage = RATES.warm_leverage_component * self.count + RATES.warm_leverage
        coordinates = RATES.warm_coordinates * m
        passes = self.n_rows * (leverage + coordinates)
        choosing = RATES.warm_choosing * sampled * m
        sketch = RATES.warm_sketch * sampled * m * m
        nanoseconds = self.n_features * (passes + choosing) + sketch
        return RATES.warm_overhead + 1e-9 * nanoseconds

    @property
    def _dense_seconds(self) -> float:
        return RATES.dense_solve * self.n_rows**3 if self.solver == "dense" else 0

    def seconds(self, resources: Resources) -> float:
        """A rough time for the sweeps, on hardware like that of docs/performance.md."""
        if self.device:
            return self._seconds_on(self.device, resources)
        sweeps = self.expected_sweeps
        width = 2 if self.solver == "arpack" else self.narrow if self._by_lanczos else self.block
        if self.storage == "none":
            cells = sweeps * self.n_rows * (self.n_features + _ROW_OVERHEAD)
            return cells * RATES.factored_cell * width / resources.n_threads

        # For one entry, over all sweeps.
        compute = RATES.entry_seconds(self.n_features) * self._slowdown
        multiply = sweeps * RATES.sweep_vector * (width + _SWEEP_OVERHEAD) * self._slowdown
        if self.storage == "recompute":
            fetch = sweeps * compute
        else:
            write, read = self._storage_rates(resources)
            fetch = compute + self.itemsize * (write + sweeps * read)
        triangle = self.n_rows**2 / 2 * (fetch + multiply)
        return (triangle + self._dense_seconds + self._warm_seconds) / resources.n_threads

    def _storage_rates(self, resources: Resources) -> tuple[float, float]:
        """A thread's seconds a byte, to store a tile and to get it back."""
        if self.storage != "zarr":
            return RATES.memory_write, RATES.memory_read
        if not resources.remote_store and self.tile_bytes < machine_memory() / 2:
            return RATES.cached_file_write, RATES.cached_file_read
        disk = RATES.disk_transfer * resources.threads_per_worker
        return disk, disk

    def _seconds_on(self, device: Device, resources: Resources) -> float:
        sweeps = self.expected_sweeps
        unfused = RATES.card_entry_seconds(self.n_features, 2 * self.block)
        first = RATES.card_fused_entry if self.fused else unfused
        later = (sweeps - 1) * (RATES.card_held_entry if self.storage == "memory" else first)
        triangle = self.n_rows**2 / 2 * (first + later) * self._slowdown / device.n_cards
        # Beside a card's sweep, the solver's own work counts. That of Lanczos is on the card.
        solver_steps = 1 if self._by_lanczos else sweeps
        solver = solver_steps * self.n_rows * self.block * RATES.block_solver
        return triangle + solver + self._dense_seconds / resources.n_threads + self._warm_seconds


def sample_bytes(n_sampled: int, n_features: int, landmarks: int) -> int:
    """Peak bytes while landmarks are chosen and fitted on a sample."""
    points = 3 * n_sampled * n_features  # with their copies
    coordinates = n_sampled * landmarks
    workspace = n_sampled * _SAMPLE_WORKSPACE
    matrices = _LANDMARK_MATRICES * landmarks**2
    return FLOAT64_BYTES * (points + coordinates + workspace + matrices)


def setup_bytes(n_rows: int, n_features: int, landmarks: int) -> int:
    uniform = min(SAMPLE_ROWS, 3 * sample_rows(n_features))  # with its scaled copies
    pool = 2 * _DRAWS_PER_LANDMARK * landmarks
    return sample_bytes(min(n_rows, pool + uniform), n_features, landmarks)
