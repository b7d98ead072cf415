"""Going on from the landmarks' discriminant to that of the whole kernel.

With Y the centred indicators, the weights A solve (Kc + alpha I) A = Y, and the fitted values are
Kc A = Y - alpha A. The landmarks' axes precondition it: along one of variance λ, a residual is
scaled by (least λ + alpha) / (λ + alpha).
"""

from dataclasses import replace

import numpy as np

from scalekpca.analyses.fisher.discriminant import Discriminant, Regression, Trial
from scalekpca.centering import remove_means
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.solving import computed_matrix
from scalekpca.operators.coordinates import Coordinates
from scalekpca.operators.projection import Projection
from scalekpca.prepare.problem import Problem
from scalekpca.runtime.rates import FLOAT32_BYTES
from scalekpca.solvers.ridge import solve_ridge

_TOL = 1e-3  # of the exact regression's values, relative to the indicators
_ROUNDING_TOL = 10 * _TOL  # for choosing the precision, which assumes the largest solution
_LEAST_VARIANCE = 1e-7  # of the largest, for an axis of the preconditioner, which may be float32
_LEAST_GAIN = 1e-4  # so that it wipes out no direction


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
    precision = matrix.rounding.choose(session.compute.precision, _ROUNDING_TOL, alpha)
    plan = planner.plan(precision)
    operator = matrix.operator(plan)

    kept = regression.variances > max(alpha, _LEAST_VARIANCE * regression.variances.max())
    variances = regression.variances[kept]
    units = features.mixed(regression.axes[:, kept] / np.sqrt(variances))
    hold = planner.holding(FLOAT32_BYTES * len(rows) * units.width).fits(plan)
    held = units.collect(rows, session, np.float32) if hold else None
    axes = Coordinates(units, rows, session, held)
    gains = (variances.min(initial=np.inf) + alpha) / (variances + alpha)
    gains = np.maximum(gains, _LEAST_GAIN) - 1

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
