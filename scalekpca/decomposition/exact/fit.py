"""Kernel PCA on the whole kernel matrix.

The top eigenpairs (λ, v) of the centred kernel give the weights v / √λ. With r the row means of
K, a row's scores are then (K(x, X) - r) @ weights, since the weights sum to zero.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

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
from scalekpca.decomposition.exact.solving import KernelMatrix, Operators, solve
from scalekpca.decomposition.exact.start import continued, random_start, warm_start
from scalekpca.decomposition.signs import leading_entries
from scalekpca.errors import InputError
from scalekpca.lowrank.sketch import Sketch, leverage_sample, make_sketch
from scalekpca.model.fitted import Model, mean_of_basis
from scalekpca.model.report import FitReport
from scalekpca.model.spectrum import Spectrum
from scalekpca.operators.base import Centered
from scalekpca.operators.device_sweep import DeviceKernel
from scalekpca.operators.projection import Projection
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.settings import Settings
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Eigenpairs, Goal, Start
from scalekpca.solvers.krylov import refined
from scalekpca.tensors import fetched, moved

_CLEAR = 30  # times the rounding, for a component that was not asked for by number
_LIKELY_KEPT = 0.9  # of the components that are tried for a share of the variance
_SMALL_SAMPLE_UP_TO = 4000  # rows, for which the rounding check's sample shows the spectrum well
_TIED_ENTRIES = 1e-10, 1e-3  # the least and most that sizes may differ by and tie for the sign
_TIED_RESIDUALS = 4  # within those bounds, sizes tie if they are this many residuals apart
_LOW_RANK = {"eigen_solver": "low_rank", "kernel_storage": "none", "precision": "float64"}
_INDEFINITE = (
    "The kernel is indefinite on these rows. The components are its largest positive ones, any "
    "others are zero, and shares of variance have no meaning."
)


class _Solution(NamedTuple):
    pairs: Eigenpairs
    row_means: np.ndarray
    noise: float  # how far rounding may have moved a product
    float32_reach: float
    details: dict[str, str]

    @property
    def values(self) -> np.ndarray:
        """With zeros for those that are lost in rounding."""
        return np.where(self.pairs.values > self.noise, self.pairs.values, 0)


@dataclass
class ExactFit:
    problem: Problem
    matrix: KernelMatrix
    settings: Settings
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._operators = Operators(self.matrix)
        self._tol = self.settings.tolerance(len(self.problem.rows))

    def model(self, planner: Planner) -> Model:
        indefinite = not self.problem.kernel.positive and self.matrix.rounding.indefinite
        if self.settings.variance_share and indefinite:
            raise InputError(f"{_INDEFINITE} Give n_components as a number.")
        solution = self._with_enough_components(planner)
        model = _model(self.problem, solution, self._kept(solution))
        total = None if indefinite else self._total_variance(solution)
        return replace(model, spectrum=replace(model.spectrum, total_variance=total)).reporting(
            n_passes=self._operators.n_sweeps,
            details=solution.details | {"tol": self._tol},
            notes=(*self.problem.notes, _INDEFINITE) if indefinite else self.problem.notes,
        )

    def _with_enough_components(self, planner: Planner) -> _Solution:
        """For a share of the variance, their number is guessed, and raised until it holds that."""
        share, n = self.settings.variance_share, len(self.problem.rows)
        if share:
            planner = planner.counting(likely_count(share, self.matrix.sampled(), n))
        solution = self._in_enough_precision(planner, None)
        while share and not self._kept(solution):
            count = grown_count(share, solution.values, self._total_variance(solution), n)
            planner = planner.counting(count)
            solution = self._in_enough_precision(planner, solution.pairs.vectors)
        return solution

    def _in_enough_precision(self, planner: Planner, found: np.ndarray | None) -> _Solution:
        """float32 is chosen by an estimate of the smallest eigenvalue, which may prove high."""
        n, count, tol = len(self.problem.rows), planner.count, self._tol
        rounding, asked = self.matrix.rounding, planner.session.compute.precision
        sketch = _sketch_for(self.problem, planner.first_plan(tol), self.rng, planner.session)
        last = min(count, int(_LIKELY_KEPT * count) + 1) if self.settings.variance_share else count
        smallest = _estimated(self.matrix, sketch, n, last, tol)
        plan = planner.plan(rounding.choose(asked, tol, smallest))
        solution = self._solve(plan, sketch, found, planner.session)

        needed = count if self.settings.n_components is None else self._kept(solution)
        if plan.precision == "float64" or not needed:
            return solution
        values, residuals = solution.pairs.values[:needed], solution.pairs.residuals[:needed]
        if (residuals + 2 * solution.noise <= tol * values).all():
            return solution
        if rounding.choose(asked, tol, values[-1]) == "float32":
            return solution
        del solution
        return self._solve(planner.plan("float64"), sketch, found, planner.session)

    def _solve(
        self, plan: ExactPlan, sketch: Sketch | None, found: np.ndarray | None, session: Session
    ) -> _Solution:
        """With no sweep if the sketch allows it, and otherwise by the plan's solver."""
        problem, rounding = self.problem, self.matrix.rounding
        goal = Goal(plan.count, self._tol, rounding.noise[plan.precision], self.settings.max_iter)
        reach = rounding.float32_reach(plan.precision)
        may_skip_sweeps = self.settings.eigen_solver == session.compute.kernel_storage == "auto"
        if (
            sketch
            and may_skip_sweeps
            and (solved := solve_low_rank(problem, sketch, goal, session))
        ):
            return _Solution(*solved, goal.noise, reach, _LOW_RANK)
        start = partial(_start, problem, sketch, plan, goal, reach, found, self.rng, session)
        solved = solve(problem, self._operators.for_plan(plan), plan, goal, start)
        return _Solution(*solved, goal.noise, reach, plan.describe())

    def _kept(self, solution: _Solution) -> int:
        """How many components the model gets. Zero if a share of the variance needs more."""
        values = solution.values
        if self.settings.n_components is None:
            return max(1, int((values > _CLEAR * solution.noise).sum()))
        if not (share := self.settings.variance_share):
            return len(values)
        all_found = len(values) if len(values) == len(self.problem.rows) else 0
        return count_holding(share, values, self._total_variance(solution)) or all_found

    def _total_variance(self, solution: _Solution) -> float:
        return self.matrix.trace - float(solution.row_means.sum())


def _estimated(
    matrix: KernelMatrix, sketch: Sketch | None, n_rows: int, place: int, tol: float
) -> float:
    """The eigenvalue in this place, counting from 1, as well as choosing a precision needs it."""
    rounding = matrix.rounding
    value = (sketch.variances if sketch else rounding.spectrum)[place - 1 : place].sum()
    in_doubt = rounding.noise["float32"] < np.inf and not rounding.float32_meets(tol, value)
    if sketch or n_rows <= _SMALL_SAMPLE_UP_TO or not in_doubt:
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
    operator: Centered,
) -> Start:
    warm = sketch and warm_start(problem, sketch, plan, goal.noise, reach, rng, session)
    start = warm or random_start(plan, rng)
    if found is not None:
        return continued(start, found)
    if warm or not plan.narrow:
        return start
    if not isinstance(on_card := operator.operator, DeviceKernel):
        return refined(operator, start, goal, plan.capacity, plan.narrow)
    # Beside a card's sweep, fetching and orthogonalizing the vectors would take most of the time.
    # Their products are left behind, so that the solver accepts only those of a checked sweep.
    with on_card.device.using() as card:
        there = Start(moved(start.vectors, to=card))
        there = refined(
            lambda x: remove_means(on_card.times_tensor(x)), there, goal, plan.capacity, plan.narrow
        )
        return Start(fetched(there.vectors), sweeps=there.sweeps)


def _model(problem: Problem, solution: _Solution, count: int) -> Model:
    rows, pairs = problem.rows, Eigenpairs(*(part[..., :count] for part in solution.pairs))
    real = (pairs.values > solution.noise) & (not problem.constant)
    values, divisors = np.where(real, pairs.values, 0), np.where(real, pairs.values, np.inf)
    residuals = (pairs.residuals + solution.noise) / divisors

    vectors = remove_means(pairs.vectors)  # so that new rows need no centring of their own
    vectors *= np.sign(
        leading_entries(vectors, np.clip(_TIED_RESIDUALS * residuals, *_TIED_ENTRIES))
    )
    vectors = np.ascontiguousarray(vectors)
    vectors[:, ~real] = 0

    weights, means = vectors / np.sqrt(divisors), solution.row_means
    projection = Projection(
        problem.kernel, rows.scaling, rows, weights, means @ weights, solution.float32_reach
    )
    return Model(
        projection=projection,
        mean_term=mean_of_basis(projection, means.mean()),
        holds_rows=True,
        training_range=problem.training_range,
        spectrum=Spectrum(values, residuals, residuals, None, vectors),
        report=FitReport("exact", len(rows), problem.gamma),
    )
