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
from scalekpca.runtime.rates import FLOAT64_BYTES, RATES
from scalekpca.runtime.resources import TASK_SECONDS, Resources
from scalekpca.runtime.session import Session
from scalekpca.solvers.block import LEAST_BLOCKS, block_width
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

_TINY_ROWS = 300  # for which the dense solver is chosen whatever the storage or scheduler
_DENSE_ROWS_PER_COMPONENT = 8  # with no more, the block solver's basis is as large as the matrix
_DENSE_ROOM = 100  # bytes an entry that must be free for a dense solve to be chosen by size

# Lanczos widens its sweeps as the components reach each step.
_LANCZOS_STEPS, _LANCZOS_WIDTHS = (20, 200), (8, 16, 32)
_SPARE_VECTORS = 8  # with a block, a full set of spare starting vectors
_LEAST_BLOCK = 16  # vectors that a block counts as in the basis, while memory is ample
_RITZ_COST = 16  # of the basis's eigenproblem for each vector³, in a sweep's multiplications

# The warm start's landmarks: enough for the rows and components, but cheaper than the sweeps saved.
_LANDMARKS_PER_ROOT_ROW, _LANDMARKS_PER_COMPONENT = 3, 10
_MOST_LANDMARKS, _MOST_PER_COMPONENT, _ROWS_PER_LANDMARK = 900, 4, 6
_SETUP_MARGIN = 1.4  # on the memory for choosing them

_TILES = {"float32": 640, "float64": 384}  # rows on a side, so that a tile stays in cache
_LARGE_TILE = 1024  # for Zarr and sparse rows, where each tile has more overhead
_LEAN_TILE = 256  # when memory is short, and the least panel on a card
_TILE_MULTIPLE = 8  # which BLAS favours
_PANEL_DIVISORS, _LEAN_PANEL_DIVISORS = (1, 2, 4), (4, 16, 256)  # for usual tiles, and lean ones
_CARD_CUTS = 9  # panel sizes to try on a card, each half the last

# Panels² for each thread or card. A sweep has about half that many tasks.
_PAIRS_PER_THREAD, _WIDE_PAIRS_PER_THREAD, _CLUSTER_PAIRS_PER_THREAD = 24, 8, 4
_PAIRS_PER_CARD = 8
_WIDE_FEATURES = 300  # from which preparing a task's operands costs more than an idle moment
_LEAST_TASK_SECONDS = 0.02  # shorter tasks are not worth scheduling
_USABLE_DISK = 0.9  # of what is free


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
        whole = self.solver in ("auto", "dense") and (n <= _TINY_ROWS or _are_many(count, n))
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
        whole = format_size(FLOAT64_BYTES * plan.n_rows**2)
        tiles = f", as one triangle of {plan.tile} x {plan.tile} tiles"
        kept = {
            "recompute": "read from the input each sweep"
            if self.given
            else "recomputed each sweep" + tiles,
            "memory": ("on the card" if plan.device else "in memory") + tiles,
            "zarr": "in Zarr" + tiles,
            "none": "never formed",
        }
        precision: str = plan.precision
        if precision == "float32" and self.session.compute.precision == "auto":
            precision += ", or float64 if the rounding check asks for it"
        here, per_worker = self._memory(plan)
        disk = plan.tile_bytes if plan.storage == "zarr" else 0
        return {
            "Method": f"exact, {plan.solver} solver, tol {tol:g}",
            "Storage": f"{plan.storage}: the {whole} kernel is {kept[plan.storage]}",
            "Precision": precision,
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
        width = _LANCZOS_WIDTHS[bisect(_LANCZOS_STEPS, self.count)]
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
            ample = here and self.resources.fits(_DENSE_ROOM * n * n)
            small = n <= (FEW_ROWS if ample else _TINY_ROWS)
            solver = "dense" if small or _are_many(count, n) else "block"
        wanted = max(int(_LANDMARKS_PER_ROOT_ROW * n**0.5), _LANDMARKS_PER_COMPONENT * count)
        most = min(_MOST_LANDMARKS + _MOST_PER_COMPONENT * count, n // _ROWS_PER_LANDMARK)
        landmarks = min(wanted, most)
        while landmarks and _SETUP_MARGIN * setup_bytes(n, d, landmarks) > self.resources.memory:
            landmarks = landmarks * 3 // 4  # a quarter fewer
        if (
            not self.warm
            or storage == "none"
            or solver in ("dense", "randomized")
            or landmarks < 2 * block
        ):
            landmarks = 0
        # Beyond this, the basis's own eigenproblem would cost more than a sweep.
        most_vectors = int((n * n * block / _RITZ_COST) ** (1 / 3))
        if self.given:
            block = max(block, _FREE_BLOCK)

        device = None if storage == "none" else self.resources.device

        for blocks, spare, holds in _LEVELS:
            width = min(n, block + int(spare * (block + _SPARE_VECTORS)))
            if solver == "arpack":  # whose answer joins the start
                width += count
            usual = max(blocks * block, _LEAST_BLOCK * blocks if spare == 1 else 0)
            capacity = min(n, max(LEAST_BLOCKS * width, min(usual, most_vectors)))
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
        n, tile = len(self.rows), _TILES[precision]
        tile = _LARGE_TILE if storage == "zarr" or self.rows.is_sparse else tile
        tile = min(tile, round_up(n, _TILE_MULTIPLE))
        # A store's tiles do not depend on the limit, so that the next run can reuse them.
        least = tile if storage == "zarr" else min(tile, _LEAN_TILE, self._least_tile)
        sizes = [(tile, divisor) for divisor in _PANEL_DIVISORS]
        sizes += [(least, divisor) for divisor in _LEAN_PANEL_DIVISORS]
        cuts = []
        for side, divisor in sizes:
            panel = _panel(n, self.rows.width, block, side, self.resources) // divisor
            cuts.append((side, max(1, panel // side) * side))
        return cuts

    @property
    def _least_tile(self) -> int:
        return round_up(max(_LEAST_TILE, _TILE_ROW_CELLS // self.rows.width), _TILE_MULTIPLE)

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
        if plan.solver == "dense" and _are_many(plan.count, plan.n_rows):
            return "set n_components to a small number, such as 10"
        if self.solver == "dense":
            return "set eigen_solver to 'auto'"
        if any(map(self.fits, self._plans(plan.precision, "recompute"))):
            on_ram_disk = plan.storage == "zarr" and self._stores_in_memory
            return "set kernel_storage to 'auto'" + (_ON_RAM_DISK if on_ram_disk else "")

        def too_many(count: int) -> bool:
            plans = replace(self, count=count)._plans(plan.precision, plan.storage)
            return not any(map(self.fits, plans))

        most = bisect(range(1, plan.count), False, key=too_many)
        return f"ask for at most {most} components" if most else "use fewer rows"


def _are_many(count: int, n_rows: int) -> bool:
    return _DENSE_ROWS_PER_COMPONENT * count >= n_rows


def _cuts_for_device(n_rows: int, width: int, device: Device) -> list[tuple[int, int]]:
    """Equal panels, as few as keep every card busy, and then smaller ones."""
    for_cards = 1 if device.n_cards == 1 else math.ceil(math.sqrt(_PAIRS_PER_CARD * device.n_cards))
    count = max(for_cards, math.ceil(n_rows / device.panel(width)))
    panels = [max(_LEAN_TILE, math.ceil(n_rows / count / 2**cut)) for cut in range(_CARD_CUTS)]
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
    pairs = _PAIRS_PER_THREAD if n_features < _WIDE_FEATURES else _WIDE_PAIRS_PER_THREAD
    balanced = math.ceil(math.sqrt(pairs * resources.n_threads))
    worthwhile = max(2, int(n_rows * math.sqrt(entry / _LEAST_TASK_SECONDS)))
    short = math.ceil(n_rows * math.sqrt(entry / TASK_SECONDS))
    if resources.worker_limit:
        short = min(short, _MOST_PANELS)
        busy = math.ceil(math.sqrt(_CLUSTER_PAIRS_PER_THREAD * resources.n_threads))
        balanced = min(balanced, max(_MOST_PANELS, busy))
    return round_up(n_rows / max(min(balanced, worthwhile), short), tile)


def _disk_refusal(plan: ExactPlan, session: Session) -> LimitError | None:
    if plan.storage != "zarr":
        return None
    work_dir = session.work_dir
    free = work_dir.free_bytes
    if plan.tile_bytes > _USABLE_DISK * free:
        free += stored_bytes(work_dir.kernel_path)
    if plan.tile_bytes <= _USABLE_DISK * free:
        return None
    most_rows = int(math.sqrt(2 * _USABLE_DISK * free / plan.itemsize))
    return LimitError(
        f"The {plan.precision} kernel of {plan.n_rows:,} rows needs {format_size(plan.tile_bytes)} "
        f"of disk, but {work_dir.named or 'the temporary folder'} has {format_size(free)} free, "
        f"enough for about {most_rows:,} rows. Set kernel_storage to 'recompute', which needs no "
        "disk, or put work_dir on a larger one."
    )
