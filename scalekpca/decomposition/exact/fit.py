"""Kernel PCA on the whole kernel matrix."""

from dataclasses import replace
from functools import partial

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.decomposition.component_count import (
    count_holding,
    grown_count,
    likely_count,
    sampled_spectrum,
)
from scalekpca.decomposition.exact.low_rank import solve_low_rank
from scalekpca.decomposition.exact.plan import ExactPlan
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.solving import KernelMatrix, Operator, Operators, solve
from scalekpca.decomposition.exact.start import continued, random_start, warm_start
from scalekpca.decomposition.signs import leading_entries
from scalekpca.errors import InputError
from scalekpca.lowrank.sketch import Sketch, leverage_sample, make_sketch
from scalekpca.model.fitted import Model, mean_of_basis
from scalekpca.operators.device_sweep import CenteredKernelOnDevice
from scalekpca.operators.projection import Projection
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.settings import Settings
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Eigenpairs, Goal, Start
from scalekpca.solvers.krylov import refined
from scalekpca.tensors import fetched, moved

_CLEAR = 30  # times the rounding, for a component that was not asked for by number
_LOW_RANK = {"eigen_solver": "low_rank", "kernel_storage": "none", "precision": "float64"}
_INDEFINITE = (
    "The kernel is indefinite on these rows. The components are its largest positive ones, any "
    "others are zero, and shares of variance have no meaning."
)


def fit_exact(
    problem: Problem,
    matrix: KernelMatrix,
    settings: Settings,
    planner: Planner,
    rng: np.random.Generator,
) -> Model:
    n, session, rounding = len(problem.rows), planner.session, matrix.rounding
    share = settings.variance_share
    tol, asked = settings.tolerance(n), session.compute.precision
    indefinite = not problem.kernel.positive and rounding.indefinite
    if share and indefinite:
        raise InputError(f"{_INDEFINITE} Give n_components as a number.")
    if share:
        planner = planner.counting(likely_count(share, matrix.sampled(), n))

    operators, found, sketch, smallest = Operators(matrix), None, None, None
    while True:
        count = planner.count
        if smallest is None:
            sketch = _sketch_for(problem, planner.first_plan(tol), rng, session)
            # A share is met before the last of the components that are tried for it.
            last = min(count, n if not share else int(0.9 * count) + 1)
            smallest = _estimated(matrix, sketch, n, last, tol)
        plan = planner.plan(rounding.choose(asked, tol, smallest))
        goal = Goal(count, tol, rounding.noise[plan.precision], settings.max_iter)
        reach = 4 * rounding.reach if plan.precision == "float32" else 0.0
        start = partial(_start, problem, sketch, plan, goal, reach, found, rng, session)
        solved = None
        if sketch and settings.eigen_solver == session.compute.kernel_storage == "auto":
            solved = solve_low_rank(problem, sketch, goal, session)
        details = _LOW_RANK if solved else plan.describe()
        pairs, row_means = solved or solve(problem, operators.serving(plan), plan, goal, start)
        values = np.where(pairs.values > goal.noise, pairs.values, 0)
        total, kept = matrix.trace - float(row_means.sum()), count
        if settings.n_components is None:
            kept = max(1, int((values > _CLEAR * goal.noise).sum()))
        elif share and not (kept := count_holding(share, values, total) or count * (count == n)):
            planner = planner.counting(grown_count(share, values, total, n))
            found, smallest = pairs.vectors, None
            continue
        # float32 was chosen by an estimate of the smallest eigenvalue, which may have been high.
        needed = slice(count if settings.n_components is None else kept)
        smallest = pairs.values[needed][-1]
        met = (pairs.residuals + 2 * goal.noise <= tol * pairs.values)[needed].all()
        if plan.precision == "float64" or met or rounding.float32_meets(tol, smallest):
            break
        del pairs, solved

    pairs = Eigenpairs(*(part[..., :kept] for part in pairs))
    model = _model(problem, pairs, row_means, goal, reach)
    return replace(
        model,
        total_variance=None if indefinite else total,
        n_passes=operators.n_sweeps,
        details=details | {"tol": tol},
        notes=model.notes + (_INDEFINITE,) * indefinite,
    )


def _estimated(
    matrix: KernelMatrix, sketch: Sketch | None, n_rows: int, place: int, tol: float
) -> float:
    """The eigenvalue in this place, counting from 1, as well as choosing a precision needs it."""
    rounding = matrix.rounding
    value = (sketch.variances if sketch else rounding.spectrum)[place - 1 : place].sum()
    in_doubt = rounding.noise["float32"] < np.inf and not rounding.float32_meets(tol, value)
    if sketch or n_rows <= 4000 or not in_doubt:
        return value
    # The rounding check's small sample puts late ones too low.
    sampled = matrix.sampled()
    return sampled_spectrum(sampled)[place - 1 : place].sum() * n_rows / len(sampled)


def _sketch_for(
    problem: Problem, plan: ExactPlan, rng: np.random.Generator, session: Session
) -> Sketch | None:
    if not plan.landmarks or problem.constant:
        return None
    pool = leverage_sample(problem, plan.count, plan.sample_size, rng, session)
    return make_sketch(problem, pool, plan.landmarks, rng)


def _start(
    problem: Problem,
    sketch: Sketch | None,
    plan: ExactPlan,
    goal: Goal,
    reach: float,
    found: np.ndarray | None,
    rng: np.random.Generator,
    session: Session,
    operator: Operator,
) -> Start:
    warm = sketch and warm_start(problem, sketch, plan, goal.noise, reach, rng, session)
    start = warm or random_start(plan, rng)
    if found is not None:
        return continued(start, found)
    if warm or not plan.narrow:
        return start
    if not isinstance(operator, CenteredKernelOnDevice):
        return refined(operator, start, goal, plan.capacity, plan.narrow)
    # Beside a card's sweep, fetching and orthogonalizing the vectors would take most of the time.
    # Their products are left behind, so that the solver accepts only those of a checked sweep.
    with operator.device.using() as card:
        there = Start(moved(start.vectors, to=card))
        there = refined(operator.times_tensor, there, goal, plan.capacity, plan.narrow)
        return Start(fetched(there.vectors), sweeps=there.sweeps)


def _model(
    problem: Problem, pairs: Eigenpairs, row_means: np.ndarray, goal: Goal, reach: float
) -> Model:
    rows, real = problem.rows, (pairs.values > goal.noise) & (not problem.constant)
    values, divisors = np.where(real, pairs.values, 0), np.where(real, pairs.values, np.inf)
    residuals = (pairs.residuals + goal.noise) / divisors

    vectors = remove_means(pairs.vectors)  # so that new rows need no centring of their own
    signs = np.sign(leading_entries(vectors, np.clip(4 * residuals, 1e-10, 1e-3)))
    vectors *= signs
    vectors = np.ascontiguousarray(vectors)
    vectors[:, ~real] = 0
    weights = vectors / np.sqrt(divisors)
    projection = Projection(problem.kernel, rows.scaling, rows, weights, row_means @ weights, reach)
    return Model(
        method="exact",
        n_samples=len(rows),
        gamma=problem.gamma,
        training_range=problem.training_range,
        projection=projection,
        mean_term=mean_of_basis(projection, row_means.mean()),
        eigenvalues=values,
        eigenvalue_error=residuals,
        residuals=residuals,
        total_variance=None,
        eigenvectors=vectors,
        n_passes=0,
        details={},
        notes=problem.notes,
    )
