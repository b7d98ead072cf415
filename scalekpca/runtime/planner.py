"""Sizing an exact solve by plain arithmetic, before any of it runs."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from scalekpca.data.rows import Rows
from scalekpca.errors import LimitError
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.memory import format_size, machine_memory
from scalekpca.runtime.resources import TASK_SECONDS, Resources, entry_seconds
from scalekpca.runtime.session import Session
from scalekpca.solvers.block import block_width
from scalekpca.storage.kernel_store import stored_bytes
from scalekpca.tiling import round_up

Storage = Literal["memory", "zarr", "recompute"]
Precision = Literal["float32", "float64"]

# What to give up as memory gets short: blocks in the basis, spare starting vectors (in blocks),
# and the share of the warm start's directions that is kept.
_LEVELS = [(10, 1, 1), (6, 1, 1), (4, 0.4, 1), (3, 0.4, 0.5), (3, 0, 0.6), (3, 0, 0.2), (3, 0, 0)]
_DRAWS_PER_LANDMARK = 9
_MOST_PANELS = 24  # on a cluster, unless threads would idle: traffic grows with their number
# Seconds a byte, for one core, to store a tile and to get it back.
_MEMORY_SPEED, _CACHED_FILE_SPEED, _DISK_SPEED = (0.25e-9, 0.05e-9), (1e-9, 0.3e-9), (2e-9, 2e-9)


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
    width: int  # the most vectors in one sweep
    capacity: int  # the most vectors in the solver's basis
    landmarks: int  # of the warm start; 0 for none
    rank: int  # directions that the warm start keeps for every row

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
    def expected_sweeps(self) -> int:
        if self.solver == "arpack":
            return 2 * self.count + 12
        return 1 if self.solver == "dense" else 3 if self.landmarks else 8

    def describe(self) -> dict[str, str]:
        return {
            "eigen_solver": self.solver,
            "kernel_storage": self.storage,
            "precision": self.precision,
        }

    def memory(self, resources: Resources, rows: Rows) -> tuple[float, float]:
        """Peak bytes of arrays for the solver, and for each worker's tasks."""
        n, d, panel = self.n_rows, self.n_features, min(self.panel, self.n_rows)
        if self.solver == "dense":
            solver = 8 * n * (5 * n + 3 * self.count)
            result = 8 * panel * panel
        else:
            lanczos = max(4 * self.count + 2, 40) if self.solver == "arpack" else 0
            vectors = max(2 * self.capacity + 4 * self.width, lanczos + self.width) + 6
            solver = 8 * n * vectors + 4 * n * self.rank + 32 * self.capacity**2
            result = 2 * 8 * panel * (self.width + 1)
        setup = _setup_bytes(n, d, self.landmarks)
        read = 0 if rows.in_memory and not resources.worker_limit else 2 * rows.array.dtype.itemsize
        task = (
            panel * (d + 2) * (self.itemsize + read)
            + self.tile * (3 * self.tile * self.itemsize + 3 * 8 * d)
            + result * (RESULTS_PER_THREAD + 0.5)
            + resources.chunk_bytes(rows)
        )
        per_worker = resources.threads_per_worker * task
        if self.storage == "memory":
            per_worker += (
                self.tile_bytes / resources.n_workers * (1.3 if resources.worker_limit else 1)
            )
        if resources.worker_limit:  # vectors, and rows that no file holds, spread to every worker
            solver += 2 * result  # the others wait on their workers
            per_worker += 8 * n * self.width + (rows.nbytes if rows.in_memory else 0)
            return max(solver, setup), per_worker
        return max(solver, setup - per_worker), per_worker  # no sweep runs during the setup

    def seconds(self, resources: Resources) -> float:
        """A rough time for the sweeps, on cores like those of docs/performance.md."""
        sweeps, n_threads = self.expected_sweeps, resources.n_threads
        compute = entry_seconds(self.n_features) * self.itemsize / 4
        width = 2 if self.solver == "arpack" else block_width(self.count)
        multiply = sweeps * 0.055e-9 * width * self.itemsize / 4
        if self.storage == "recompute":
            fetch = sweeps * compute
        else:
            write, read = _MEMORY_SPEED if self.storage == "memory" else _CACHED_FILE_SPEED
            cached = not resources.remote_store and self.tile_bytes < machine_memory() / 2
            if self.storage == "zarr" and not cached:
                write, read = (speed * resources.threads_per_worker for speed in _DISK_SPEED)
            fetch = compute + self.itemsize * (write + sweeps * read)
        dense = 1.5e-10 * self.n_rows**3 if self.solver == "dense" else 0
        return (self.n_rows**2 / 2 * (fetch + multiply) + dense) / n_threads


def sample_bytes(n_sampled: int, n_features: int, landmarks: int) -> int:
    """Peak bytes while landmarks are chosen and fitted on a sample."""
    return 8 * (n_sampled * (3 * n_features + landmarks + 300) + 8 * landmarks**2)


def _setup_bytes(n_rows: int, n_features: int, landmarks: int) -> int:
    n_sampled = min(n_rows, 2 * _DRAWS_PER_LANDMARK * landmarks + 1000)
    return sample_bytes(n_sampled, n_features, landmarks)


@dataclass(frozen=True)
class Planner:
    """Plans one exact fit, with the resources that there were when it began."""

    rows: Rows
    count: int
    solver: str
    warm: bool  # whether the kernel allows a warm start
    session: Session
    resources: Resources

    def holding(self, size: int) -> "Planner":
        """The planner once `size` more bytes are taken."""
        return replace(self, resources=replace(self.resources, held=self.resources.held + size))

    def can_plan(self) -> bool:
        try:
            self.plan("float64")
        except LimitError:
            return False
        return True

    def first_plan(self, tol: float) -> ExactPlan:
        """The plan if the rounding check, which needs the data, allows float32."""
        in_float64 = tol == 0 or self.session.compute.precision == "float64"
        return self.plan("float64" if in_float64 else "float32")

    def explain(self, tol: float) -> dict[str, str]:
        plan, resources = self.first_plan(tol), self.resources
        whole = format_size(8 * plan.n_rows**2)
        kept = {"recompute": "recomputed each sweep", "memory": "in memory", "zarr": "in Zarr"}
        checked = plan.precision == "float32" and self.session.compute.precision == "auto"
        here, per_worker = plan.memory(resources, self.rows)
        disk = plan.tile_bytes if plan.storage == "zarr" else 0
        return {
            "Method": f"exact, {plan.solver} solver, tol {tol:g}",
            "Storage": f"{plan.storage}: the {whole} kernel is {kept[plan.storage]}, as one "
            f"triangle of {plan.tile} x {plan.tile} tiles",
            "Precision": plan.precision
            + checked * ", or float64 if the rounding check asks for it",
            "Memory": resources.explain(here, per_worker),
            "Disk": f"{format_size(disk)} for the kernel" if disk else "none for the kernel",
            "Time": resources.explain_time(plan.seconds(resources)),
        }

    def plan(self, precision: Precision) -> ExactPlan:
        """The fastest plan that fits, or a LimitError that says what would fit."""
        rows, resources = self.rows, self.resources
        resources.require_chunks_fit(rows)
        storages = _storages(self.session)
        fitting, refusal = [], None
        for storage in storages:
            plan = next(filter(self._fits, self._plans(precision, storage)), None)
            if plan and not (refusal := _disk_refusal(plan, self.session)):
                fitting.append(plan)
        if fitting:
            return min(fitting, key=lambda plan: plan.seconds(resources))
        *_, leanest = self._plans(precision, storages[0])
        raise refusal or resources.refusal(
            f"An exact fit of {len(rows):,} rows and {self.count:,} components",
            *leanest.memory(resources, rows),
            remedy=self._remedy(leanest),
        )

    def _fits(self, plan: ExactPlan) -> bool:
        return self.resources.fits(*plan.memory(self.resources, self.rows))

    def _plans(self, precision: Precision, storage: Storage) -> Iterator[ExactPlan]:
        """Plans from the fastest to the leanest."""
        n, d, count, solver = len(self.rows), self.rows.width, self.count, self.solver
        block = block_width(count)
        if solver == "auto":
            solver = "dense" if n <= 300 or 8 * count >= n else "block"
        tile = 1024 if storage == "zarr" or d > 100 else 768 if precision == "float32" else 384
        tile = min(tile, round_up(n, 8))
        # The warm start should cost less than the sweeps that it saves.
        landmarks = min(max(int(3 * n**0.5), 10 * count), 900 + 4 * count, n // 6)
        while landmarks and 1.4 * _setup_bytes(n, d, landmarks) > self.resources.memory:
            landmarks = landmarks * 3 // 4
        if not self.warm or solver in ("dense", "randomized") or landmarks < 2 * block:
            landmarks = 0

        for blocks, spare, rank in _LEVELS:
            width = min(n, block + int(spare * (block + 8))) + count * (solver == "arpack")
            for shrink in (1, 2, 4) if rank else (1, 2, 4, 16, 256):
                # A store's tiles do not depend on the limit, so that the next run can reuse them.
                side = tile if storage == "zarr" or shrink < 16 else min(tile, 256)
                panel = _panel(n, d, block, side, self.resources) // shrink
                yield ExactPlan(
                    n_rows=n,
                    n_features=d,
                    count=count,
                    solver=solver,
                    precision=precision,
                    storage=storage,
                    tile=side,
                    panel=max(1, panel // side) * side,
                    width=width,
                    capacity=min(
                        n, max(blocks * block, 3 * width, 16 * blocks if spare == 1 else 0)
                    ),
                    landmarks=landmarks if rank else 0,
                    rank=min(landmarks, max(width, int(rank * (3 * count + 200)))) if rank else 0,
                )

    def _remedy(self, plan: ExactPlan) -> str:
        if plan.solver == "dense":
            if 8 * plan.count < plan.n_rows:
                return "set eigen_solver to 'auto'"
            return "set n_components to a small number, such as 10"
        if self._fits(replace(plan, storage="recompute", tile=256, panel=256)):
            return "set kernel_storage to 'auto'"

        def too_many(count: int) -> bool:
            plans = replace(self, count=count)._plans(plan.precision, plan.storage)
            return not any(map(self._fits, plans))

        most = bisect(range(1, plan.count), False, key=too_many)
        return f"ask for at most {most} components" if most else "use fewer rows"


def _storages(session: Session) -> list[Storage]:
    chosen = session.compute.kernel_storage
    if chosen != "auto":
        return [chosen]
    shared_disk = session.executor.on_this_machine
    if not shared_disk and session.work_dir.named:
        shared_disk = session.workers_see(session.work_dir.claim())
    return ["recompute", "memory", "zarr"] if shared_disk else ["recompute", "memory"]


def _panel(n_rows: int, n_features: int, width: int, tile: int, resources: Resources) -> int:
    """Enough tasks to keep every thread busy to the end, none too short or too long."""
    entry = entry_seconds(n_features, 2 * width)
    balanced = math.ceil(math.sqrt(24 * resources.n_threads))
    worthwhile = max(2, int(n_rows * math.sqrt(entry / 0.02)))
    short = math.ceil(n_rows * math.sqrt(entry / TASK_SECONDS))
    if resources.worker_limit:
        short = min(short, _MOST_PANELS)
        balanced = min(balanced, max(_MOST_PANELS, math.ceil(math.sqrt(4 * resources.n_threads))))
    return round_up(n_rows / max(min(balanced, worthwhile), short), tile)


def _disk_refusal(plan: ExactPlan, session: Session) -> LimitError | None:
    if plan.storage != "zarr":
        return None
    work_dir = session.work_dir
    free = work_dir.free_bytes
    if plan.tile_bytes > 0.9 * free:
        free += stored_bytes(work_dir.kernel_path)
    if plan.tile_bytes <= 0.9 * free:
        return None
    most_rows = int(math.sqrt(2 * 0.9 * free / plan.itemsize))
    return LimitError(
        f"The {plan.precision} kernel of {plan.n_rows:,} rows needs {format_size(plan.tile_bytes)} "
        f"of disk, but {work_dir.named or 'the temporary folder'} has {format_size(free)} free, "
        f"enough for about {most_rows:,} rows. Set kernel_storage to 'recompute', which needs no "
        "disk, or put work_dir on a larger one."
    )
