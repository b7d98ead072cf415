"""Going on from the landmarks' discriminant to that of the whole kernel."""

from dataclasses import replace

import numpy as np

from scalekpca.analyses.fisher.discriminant import Discriminant, Regression, Trial
from scalekpca.centering import remove_means
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.solving import computed_matrix
from scalekpca.operators.coordinates import Coordinates
from scalekpca.operators.projection import Projection
from scalekpca.prepare.problem import Problem
from scalekpca.solvers.ridge import solve_ridge

_TOL = 1e-3  # of the exact regression's values, relative to the indicators


def solve_exactly(
    problem: Problem,
    planner: Planner,
    features: Projection,
    regression: Regression,
    pilot: Trial,
    codes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Discriminant, Projection, int]:
    """Solve (Kc + alpha I) A = Y on the whole kernel, with the landmarks as preconditioner."""
    session, rows, counts, alpha = planner.session, problem.rows, regression.counts, pilot.alpha
    matrix = computed_matrix(problem, planner.first_plan(_TOL), rng, session)
    # A product's rounding is multiplied by the solution, which may be as large as Y / alpha.
    precision = matrix.rounding.choose(session.compute.precision, 10 * _TOL, alpha)
    plan = planner.plan(precision)
    operator = matrix.operator(plan)

    kept = regression.variances > max(alpha, 1e-7 * regression.variances.max())
    variances = regression.variances[kept]
    units = features.mixed(regression.axes[:, kept] / np.sqrt(variances))
    hold = planner.holding(4 * len(rows) * units.width).fits(plan)
    held = units.collect(rows, session, np.float32) if hold else None
    axes = Coordinates(units, rows, session, held)
    gains = np.maximum((variances.min(initial=np.inf) + alpha) / (variances + alpha), 1e-4) - 1

    def precondition(residuals: np.ndarray) -> np.ndarray:
        inside = gains[:, None] * axes.transposed_times(residuals)
        return remove_means(residuals + axes.times(inside))

    targets = remove_means(np.eye(len(counts))[codes])
    weights = solve_ridge(operator, targets, alpha, precondition, _TOL, plan.capacity)
    operator.complete()
    found = Discriminant.of(targets.T @ (targets - alpha * weights), counts, regression.priors)
    # Training rows lie closer to their centroids here than under the pilot, but new rows do not.
    tighter = (1 + found.ratios).mean() / (1 + pilot.discriminant.ratios).mean()
    sharpness = pilot.discriminant.probabilities.sharpness
    sharpness = sharpness if sharpness == 1 else min(1.0, float(sharpness / tighter))
    rule = replace(pilot.discriminant.probabilities, sharpness=sharpness)
    found = found._replace(probabilities=replace(rule, centroids=found.probabilities.centroids))
    weights = remove_means(weights @ found.rotation)
    reach = matrix.rounding.float32_reach(precision)
    projection = Projection(
        problem.kernel, rows.scaling, rows, weights, operator.row_means @ weights, reach
    )
    return found, projection, operator.operator.n_sweeps
