"""One exact solve in a given precision: the operator, its start, and what a rerun may keep."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scalekpca.decomposition.component_count import sampled_kernel
from scalekpca.decomposition.exact.plan import ExactPlan
from scalekpca.kernels import Kernel
from scalekpca.operators.base import Centered, Operator
from scalekpca.operators.device_sweep import DeviceKernel
from scalekpca.operators.factored import FactoredKernel
from scalekpca.operators.sweep import TiledKernel
from scalekpca.operators.tiles import TileSource
from scalekpca.prepare.precision import Rounding, measure_rounding
from scalekpca.prepare.problem import Problem
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.solvers.arpack import solve_arpack
from scalekpca.solvers.base import Eigenpairs, Goal, Start
from scalekpca.solvers.block import LEAST_BLOCKS, solve_block
from scalekpca.solvers.dense import solve_dense
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.kernel_store import KernelStore


class KernelMatrix(NamedTuple):
    """What an exact fit needs of the kernel matrix, be it computed or given."""

    rounding: Rounding
    trace: float
    sampled: Callable[[], np.ndarray]  # its part for a uniform sample of rows
    operator: Callable[[ExactPlan], Centered]


def computed_matrix(
    problem: Problem, first: ExactPlan, rng: np.random.Generator, session: Session
) -> KernelMatrix:
    try_float32 = "float32" in (first.precision, session.compute.precision)
    rounding = measure_rounding(problem, first.count, try_float32, rng, session)
    if problem.kernel.stationary:
        trace = len(problem.rows) * problem.kernel.diagonal(problem.sample[:1])[0]
    else:
        trace = session.collect("Reading", _diagonal, problem.rows, problem.kernel).sum()

    def uncentered(plan: ExactPlan) -> Operator:
        if plan.storage == "none":
            return FactoredKernel(problem.rows, problem.kernel, session)
        store = _prepare_store(problem, plan, session) if plan.storage == "zarr" else None
        source = TileSource(problem.kernel, plan.precision, plan.tile, store)
        sweep = problem.rows, source, plan.panel, plan.storage == "memory", session.executor
        return DeviceKernel(*sweep, plan.device) if plan.device else TiledKernel(*sweep)

    sampled = partial(sampled_kernel, problem)
    return KernelMatrix(rounding, float(trace), sampled, lambda plan: Centered(uncentered(plan)))


class Operators:
    """Keeps the operator, with its tiles and row means, for as long as the plans allow."""

    def __init__(self, matrix: KernelMatrix) -> None:
        self._make, self._earlier_sweeps = matrix.operator, 0
        self._kind: object = None
        self._current: Centered | None = None

    @property
    def n_sweeps(self) -> int:
        return self._earlier_sweeps + (self._current.operator.n_sweeps if self._current else 0)

    def for_plan(self, plan: ExactPlan) -> Centered:
        # A leaner plan needs its own panels, unless that would lose the held tiles.
        panel = None if plan.storage == "memory" else plan.panel
        kind = plan.precision, plan.storage, plan.tile, panel
        if self._current is None or kind != self._kind:
            self._earlier_sweeps, self._kind, self._current = self.n_sweeps, kind, None
            self._current = self._make(plan)
        return self._current


def solve(
    problem: Problem,
    operator: Centered,
    plan: ExactPlan,
    goal: Goal,
    start: Callable[[Centered], Start],
) -> tuple[Eigenpairs, np.ndarray]:
    """The eigenpairs, and the kernel's row means."""
    if plan.solver == "dense":
        pairs = solve_dense(operator.to_dense(), goal)
    else:
        pairs = _iterate(operator, start(operator), problem, plan, goal)
    operator.complete()
    return pairs, operator.row_means


def _iterate(
    operator: Centered, start: Start, problem: Problem, plan: ExactPlan, goal: Goal
) -> Eigenpairs:
    checkpoints = problem.checkpoints
    name = digest(problem.identity, plan.precision, plan.solver, goal.count, goal.tol)
    solver = solve_arpack if plan.solver == "arpack" else solve_block
    if checkpoints.folder is None:
        return solver(operator, start, goal, plan.capacity)

    if plan.solver == "arpack":  # from the same start, to the last bit
        (vectors,) = checkpoints.remember(
            f"start-{digest(name, start.vectors.shape, start.covers)}", lambda: [start.vectors]
        )
        start = start._replace(vectors=vectors)
    if saved := checkpoints.load(f"sweep-{name}"):
        vectors, products, row_means, (sweeps, covers) = saved
        if LEAST_BLOCKS * vectors.shape[1] <= plan.capacity or plan.capacity == plan.n_rows:
            operator.row_means, solver = row_means, solve_block
            start = start._replace(
                vectors=vectors,
                products=products,
                sweeps=int(sweeps),
                covers=bool(covers),
            )
        del saved, vectors, products

    def save(vectors: np.ndarray, products: np.ndarray, sweeps: int) -> None:
        state = [vectors, products, operator.row_means, np.array([sweeps, start.covers])]
        checkpoints.save(f"sweep-{name}", state)

    def product(vectors: np.ndarray) -> np.ndarray:
        """eigsh's state cannot be saved, but it asks for the same products again."""
        if solver is solve_block or vectors.shape[1] > 1:
            return operator(vectors)
        result, operator.row_means = checkpoints.remember(
            f"product-{digest(name, vectors)}", lambda: (operator(vectors), operator.row_means)
        )
        return result

    return solver(product, start, replace(goal, checkpoint=save), plan.capacity)


def _prepare_store(problem: Problem, plan: ExactPlan, session: Session) -> KernelStore:
    path = session.shared_folder() / "kernel.zarr"
    lift = session.collect("Reading", _lift, problem.rows, problem.kernel, problem.shift)
    return KernelStore.prepare(path, lift, plan.tile, plan.precision, problem.identity)


def _diagonal(rows: Rows, kernel: Kernel) -> np.ndarray:
    return np.concatenate([kernel.diagonal(points) for _, points in rows.blocks()])


def _lift(rows: Rows, kernel: Kernel, shift: np.ndarray) -> np.ndarray:
    return np.concatenate([kernel.lift(points, shift) for _, points in rows.blocks()])
