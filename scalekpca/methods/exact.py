"""Kernel PCA on the whole kernel matrix."""

from dataclasses import replace
from functools import partial

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.kernels import Kernel
from scalekpca.methods.model import Model, leading_entries
from scalekpca.methods.problem import Problem
from scalekpca.methods.rounding import Rounding, measure_rounding
from scalekpca.methods.settings import Settings
from scalekpca.methods.sketch import Sketch, scout, sketch
from scalekpca.methods.solving import solve
from scalekpca.methods.warm_start import random_start, warm_start
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.planner import ExactPlan, Planner
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Eigenpairs, Goal, Start


def fit_exact(
    problem: Problem, settings: Settings, planner: Planner, rng: np.random.Generator
) -> Model:
    session, count = planner.session, planner.count
    tol, asked = settings.tolerance(len(problem.rows)), session.compute.precision
    rounding = measure_rounding(problem, count, tol > 0 and asked != "float64", rng, session)

    plan, picture = planner.first_plan(tol), None
    if plan.landmarks and not problem.constant:
        pool = scout(problem, count, plan.sample_size, rng, session)
        picture = sketch(problem, pool, plan.landmarks, rng)
        del pool
    spectrum = rounding.spectrum if picture is None else picture.variances
    smallest = spectrum[count - 1] if len(spectrum) >= count else 0.0

    n_sweeps = 0
    while True:
        plan = planner.plan(rounding.choose(asked, tol, smallest))
        goal = Goal(count, tol, rounding.noise[plan.precision], settings.max_iter)
        reach = 4 * rounding.reach if plan.precision == "float32" else 0.0
        start = partial(_start, problem, picture, plan, goal.noise, reach, rng, session)
        pairs, row_means, sweeps = solve(problem, plan, goal, start, session)
        n_sweeps, smallest = n_sweeps + sweeps, pairs.values[-1]
        # float32 was chosen by an estimate of the smallest eigenvalue, which may have been high.
        if plan.precision == "float64" or rounding.float32_meets(tol, smallest):
            break
        del pairs

    if settings.n_components is None:
        kept = max(1, int((pairs.values > goal.noise).sum()))
        pairs = Eigenpairs(*(part[..., :kept] for part in pairs))
    model = _model(problem, pairs, row_means, goal, reach, session)
    model = replace(model, n_passes=n_sweeps, details=plan.describe() | {"tol": tol})
    return _with_notes(model, problem, rounding, tol)


def _start(
    problem: Problem,
    picture: Sketch | None,
    plan: ExactPlan,
    noise: float,
    reach: float,
    rng: np.random.Generator,
    session: Session,
) -> Start:
    warm = picture and warm_start(problem, picture, plan, noise, reach, rng, session)
    return warm or random_start(plan.n_rows, plan.count, rng)


def _model(
    problem: Problem,
    pairs: Eigenpairs,
    row_means: np.ndarray,
    goal: Goal,
    reach: float,
    session: Session,
) -> Model:
    rows, real = problem.rows, (pairs.values > goal.noise) & (not problem.constant)
    values, divisors = np.where(real, pairs.values, 0), np.where(real, pairs.values, np.inf)
    residuals = (pairs.residuals + goal.noise) / divisors

    vectors = pairs.vectors
    vectors -= vectors.mean(axis=0)  # so that new rows need no centring of their own
    vectors *= np.sign(leading_entries(vectors, np.clip(4 * residuals, 1e-10, 1e-3)))
    vectors[:, ~real] = 0
    weights = vectors / np.sqrt(divisors)
    diagonal = session.collect("Reading", _diagonal, rows, problem.kernel)
    return Model(
        method="exact",
        n_samples=len(rows),
        gamma=problem.gamma,
        extent=problem.extent,
        expansion=Expansion(
            problem.kernel, rows.scaling, rows, weights, row_means @ weights, reach
        ),
        eigenvalues=values,
        eigenvalue_error=residuals,
        residuals=residuals,
        total_variance=float((diagonal - row_means).sum()),
        eigenvectors=vectors,
        n_passes=0,
        details={},
        notes=problem.notes,
    )


def _with_notes(model: Model, problem: Problem, rounding: Rounding, tol: float) -> Model:
    notes, spectrum = list(model.notes), rounding.spectrum
    negative = max(1e-6 * spectrum.max(initial=0), rounding.noise["float64"])
    if not problem.kernel.positive and spectrum[-1] < -negative:
        notes.append(
            "The kernel is indefinite on these rows. The components are its largest positive "
            "ones, any others are zero, and shares of variance have no meaning."
        )
        model = replace(model, total_variance=None)
    if tol and (beyond := np.flatnonzero(model.residuals > tol * (1 + 1e-9))).size:
        notes.append(
            f"float64 cannot resolve component {beyond[0] + 1} and later ones to tol={tol:g}. "
            f"Their relative residuals reach {model.residuals.max():.1e}."
        )
    return replace(model, notes=tuple(notes))


def _diagonal(rows: Rows, kernel: Kernel) -> np.ndarray:
    return np.concatenate([kernel.diagonal(points) for _, points in rows.blocks()])
