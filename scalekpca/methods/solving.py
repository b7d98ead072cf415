"""One exact solve in a given precision: the operator, its start, and what a rerun may keep."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.kernels import Kernel
from scalekpca.methods.problem import Problem
from scalekpca.operators.sweep import CenteredKernel
from scalekpca.operators.tiles import TileSource
from scalekpca.runtime.planner import ExactPlan
from scalekpca.runtime.session import Session
from scalekpca.solvers.arpack import solve_arpack
from scalekpca.solvers.base import Eigenpairs, Goal, Start
from scalekpca.solvers.block import solve_block
from scalekpca.solvers.dense import solve_dense
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.kernel_store import KernelStore


def solve(
    problem: Problem, plan: ExactPlan, goal: Goal, start: Callable[[], Start], session: Session
) -> tuple[Eigenpairs, np.ndarray, int]:
    """The eigenpairs, the kernel's row means, and how many sweeps this run made."""
    store = _prepare_store(problem, plan, session) if plan.storage == "zarr" else None
    source = TileSource(problem.kernel, plan.precision, plan.tile, store)
    hold = plan.storage == "memory"
    operator = CenteredKernel(problem.rows, source, plan.panel, hold, session.executor)
    if plan.solver == "dense":
        pairs = solve_dense(operator.to_dense(), goal.count)
    else:
        pairs = _iterate(operator, start(), problem, plan, goal)
    if store:
        if not operator.n_sweeps:  # all came from checkpoints, but the store must be whole too
            operator(pairs.vectors[:, :1])
        store.write_vector("row_means", operator.row_means)
    return pairs, operator.row_means, operator.n_sweeps


def _iterate(
    operator: CenteredKernel, start: Start, problem: Problem, plan: ExactPlan, goal: Goal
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
        if 3 * vectors.shape[1] <= plan.capacity or plan.capacity == plan.n_rows:
            operator.row_means, solver = row_means, solve_block
            start = start._replace(
                vectors=vectors, products=products, sweeps=int(sweeps), covers=bool(covers)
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


def _lift(rows: Rows, kernel: Kernel, shift: np.ndarray) -> np.ndarray:
    return np.concatenate([kernel.lift(points, shift) for _, points in rows.blocks()])
