"""Choosing the fastest exact solve that fits, before any of it runs."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace

from scalekpca.decomposition.exact.plan import ExactPlan, Storage, setup_bytes
from scalekpca.errors import LimitError
from scalekpca.prepare.precision import Precision
from scalekpca.rows.source import Rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.memory import format_size
from scalekpca.runtime.rates import RATES
from scalekpca.runtime.resources import TASK_SECONDS, Resources
from scalekpca.runtime.session import Session
from scalekpca.solvers.block import block_width
from scalekpca.storage.kernel_store import stored_bytes
from scalekpca.tiling import FEW_ROWS, round_up

# What to give up as memory gets short: blocks in the basis, spare starting vectors (in blocks),
# and whether the warm start holds every row's coordinates.
_LEVELS = [
    (10, 1, True),
    (6, 1, True),
    (6, 1, False),
    (4, 0.4, False),
    (3, 0.4, False),
    (3, 0, False),
]
_LAST_RESORTS = 3  # of the cuts: they are so slow that the solver gives up its spare vectors first
_LEAST_TILE, _TILE_ROW_CELLS = 64, 2**20  # the rows of a lean tile take 8 MB, unless very wide
_ON_RAM_DISK = ", or work_dir to a folder on a disk: this one is a RAM disk"
_MOST_PANELS = 24  # on a cluster, unless threads would idle: traffic grows with their number
_FREE_BLOCK = 31  # vectors that cost little more than one, where fetching a tile is the work


@dataclass(frozen=True)
class Planner:
    """Plans one exact fit, with the resources that there were when it began."""

    rows: Rows
    count: int
    solver: str
    warm: bool  # whether the kernel allows a warm start
    session: Session
    resources: Resources
    given: bool = False  # the kernel is precomputed
    factored: bool = False  # it can be applied through its features
    counted: bool = False  # the user has set the most sweeps
    fusable: bool = False  # a card can multiply by the kernel without storing its tiles

    def holding(self, size: int) -> "Planner":
        """The planner once this many more bytes are taken."""
        held = self.resources.held + size
        return replace(self, resources=replace(self.resources, held=held))

    def counting(self, count: int) -> "Planner":
        """The planner for at least this many components. LAPACK gives all at little more cost."""
        planner, n = replace(self, count=count), len(self.rows)
        whole = self.solver in ("auto", "dense") and (n <= 300 or 8 * count >= n)
        return replace(self, count=n) if whole and replace(self, count=n).can_plan() else planner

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
        tiles = f", as one triangle of {plan.tile} x {plan.tile} tiles"
        kept = {
            "recompute": "read from the input each sweep"
            if self.given
            else "recomputed each sweep" + tiles,
            "memory": ("on the card" if plan.device else "in memory") + tiles,
            "zarr": "in Zarr" + tiles,
            "none": "never formed",
        }
        checked = plan.precision == "float32" and self.session.compute.precision == "auto"
        here, per_worker = self._memory(plan)
        disk = plan.tile_bytes if plan.storage == "zarr" else 0
        return {
            "Method": f"exact, {plan.solver} solver, tol {tol:g}",
            "Storage": f"{plan.storage}: the {whole} kernel is {kept[plan.storage]}",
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
        if self.factored and self.session.compute.kernel_storage == "auto":
            plan = next(filter(self.fits, self._plans("float64", "none")), None)
            if plan and plan.solver != "dense":
                return plan
        storages = self._storages()
        if len(storages) > 1 and next(self._plans(precision, "recompute")).solver == "dense":
            storages = ["recompute"]  # there is only one sweep
        fitting, refusal = [], None
        for storage in storages:
            plan = next(filter(self.fits, self._plans(precision, storage)), None)
            if plan and not (refusal := _disk_refusal(plan, self.session) or _card_refusal(plan)):
                fitting.append(plan)
                # Held tiles, or a card, can make sweeps cheaper than a warm start.
                if storage == "memory" or plan.device:
                    fitting.append(replace(plan, landmarks=0))
        if fitting:
            return min(fitting, key=lambda plan: plan.seconds(resources))
        plans = self._plans(precision, storages[0])
        leanest = min(plans, key=lambda plan: resources.limit_for(*self._memory(plan)))
        what = f"An exact fit of {len(rows):,} rows and {self.count:,} components"
        raise refusal or resources.refusal(
            what, *self._memory(leanest), remedy=self._remedy(leanest)
        )

    @property
    def _narrow(self) -> int:
        """Many short sweeps would wait on a cluster's scheduler, and leave nothing to resume."""
        local = not (self.resources.worker_limit or self.session.work_dir.named)
        if self.solver == "randomized" or self.counted or not local:
            return 0
        if self.resources.device:  # where a full block costs no more
            return block_width(self.count)
        width = 8 if self.count < 20 else 16 if self.count < 200 else 32
        return width if width < block_width(self.count) else 0

    def fits(self, plan: ExactPlan) -> bool:
        return self.resources.fits(*self._memory(plan))

    def _memory(self, plan: ExactPlan) -> tuple[float, float]:
        here, per_worker = plan.memory(self.resources, self.rows)
        on_ram_disk = plan.storage == "zarr" and self._stores_in_memory
        return here + (plan.tile_bytes if on_ram_disk else 0), per_worker

    @property
    def _stores_in_memory(self) -> bool:
        return not self.resources.remote_store and self.session.work_dir.is_in_memory

    def _plans(self, precision: Precision, storage: Storage) -> Iterator[ExactPlan]:
        """Plans from the fastest to the leanest."""
        n, d, count, solver = len(self.rows), self.rows.width, self.count, self.solver
        block = block_width(count)
        if solver == "auto":
            here = self.session.compute.kernel_storage == "auto" and not self.resources.worker_limit
            small = n <= (FEW_ROWS if here and self.resources.fits(100 * n * n) else 300)
            solver = "dense" if small or 8 * count >= n else "block"
        # The warm start should cost less than the sweeps that it saves.
        landmarks = min(max(int(3 * n**0.5), 10 * count), 900 + 4 * count, n // 6)
        while landmarks and 1.4 * setup_bytes(n, d, landmarks) > self.resources.memory:
            landmarks = landmarks * 3 // 4
        if (
            not self.warm
            or storage == "none"
            or solver in ("dense", "randomized")
            or landmarks < 2 * block
        ):
            landmarks = 0
        # Beyond this, the basis's own eigenproblem would cost more than a sweep.
        most_vectors = int((n * n * block / 16) ** (1 / 3))
        if self.given:
            block = max(block, _FREE_BLOCK)

        device = None if storage == "none" else self.resources.device

        for blocks, spare, holds in _LEVELS:
            width = min(n, block + int(spare * (block + 8))) + count * (solver == "arpack")
            usual = max(blocks * block, 16 * blocks if spare == 1 else 0)
            capacity = min(n, max(3 * width, min(usual, most_vectors)))
            room = device.leaves_room_for(n, d, capacity) if device else storage == "memory"
            cuts = (
                _cuts_for_device(n, d + width, device)
                if device
                else self._cuts(precision, storage, block)
            )
            for tile, panel in cuts[:-_LAST_RESORTS] if spare else cuts:
                yield ExactPlan(
                    n_rows=n,
                    n_features=d,
                    count=count,
                    solver=solver,
                    precision=precision,
                    storage=storage,
                    tile=tile,
                    panel=panel,
                    block=block,
                    width=width,
                    capacity=capacity,
                    landmarks=landmarks,
                    holds_coordinates=holds,
                    narrow=self._narrow if solver == "block" and room else 0,
                    device=device,
                    fused=self.fusable and (precision, storage) == ("float32", "recompute"),
                )

    def _cuts(self, precision: Precision, storage: Storage, block: int) -> list[tuple[int, int]]:
        """The sides of a tile and of a panel, from the fastest to the leanest."""
        n, tile = len(self.rows), 640 if precision == "float32" else 384
        tile = 1024 if storage == "zarr" or self.rows.is_sparse else tile
        tile = min(tile, round_up(n, 8))
        # A store's tiles do not depend on the limit, so that the next run can reuse them.
        least = tile if storage == "zarr" else min(tile, 256, self._least_tile)
        cuts = []
        for side, shrink in (tile, 1), (tile, 2), (tile, 4), (least, 4), (least, 16), (least, 256):
            panel = _panel(n, self.rows.width, block, side, self.resources) // shrink
            cuts.append((side, max(1, panel // side) * side))
        return cuts

    @property
    def _least_tile(self) -> int:
        return round_up(max(_LEAST_TILE, _TILE_ROW_CELLS // self.rows.width), 8)

    def _storages(self) -> list[Storage]:
        session, chosen = self.session, self.session.compute.kernel_storage
        if self.given:
            return ["recompute"]
        if chosen != "auto":
            return [chosen]
        if session.device:
            holds = session.executor.in_process
            return ["recompute", "memory"] if holds else ["recompute"]
        if len(self.rows) <= FEW_ROWS:  # spares a small fit the look at the mounts
            return ["recompute", "memory"]
        shared_disk = session.executor.on_this_machine
        if not shared_disk and session.work_dir.named:
            shared_disk = session.workers_see(session.work_dir.claim())
        shared_disk = shared_disk and not self._stores_in_memory
        return ["recompute", "memory", "zarr"] if shared_disk else ["recompute", "memory"]

    def _remedy(self, plan: ExactPlan) -> str:
        if plan.solver == "dense":
            if 8 * plan.count < plan.n_rows:
                return "set eigen_solver to 'auto'"
            return "set n_components to a small number, such as 10"
        if any(map(self.fits, self._plans(plan.precision, "recompute"))):
            on_ram_disk = plan.storage == "zarr" and self._stores_in_memory
            return "set kernel_storage to 'auto'" + (_ON_RAM_DISK if on_ram_disk else "")

        def too_many(count: int) -> bool:
            plans = replace(self, count=count)._plans(plan.precision, plan.storage)
            return not any(map(self.fits, plans))

        most = bisect(range(1, plan.count), False, key=too_many)
        return f"ask for at most {most} components" if most else "use fewer rows"


def _cuts_for_device(n_rows: int, width: int, device: Device) -> list[tuple[int, int]]:
    """Equal panels, as few as keep every card busy, and then smaller ones."""
    for_cards = 1 if device.n_cards == 1 else math.ceil(math.sqrt(8 * device.n_cards))
    count = max(for_cards, math.ceil(n_rows / device.panel(width)))
    panels = [max(256, math.ceil(n_rows / count / 2**halvings)) for halvings in range(9)]
    return [(min(device.tile, panel), panel) for panel in panels]


def _card_refusal(plan: ExactPlan) -> LimitError | None:
    device = plan.device
    if not device or plan.storage != "memory":
        return None
    if device.keeps(plan.n_rows, plan.n_features, plan.tile_bytes):
        return None
    return LimitError(
        f"The {plan.precision} kernel of {plan.n_rows:,} rows takes "
        f"{format_size(plan.tile_bytes)}, too much to hold on {device}, which has "
        f"{format_size(device.memory)} free. Set kernel_storage to 'auto'."
    )


def _panel(n_rows: int, n_features: int, width: int, tile: int, resources: Resources) -> int:
    """Enough tasks to keep every thread busy to the end, none too short or too long."""
    entry = RATES.entry_seconds(n_features, 2 * width)
    # Each task prepares its own operands, which for wide rows costs more than an idle moment.
    balanced = math.ceil(math.sqrt((24 if n_features < 300 else 8) * resources.n_threads))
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
