"""Kernel PCA through landmarks, grown until the eigenvalues are as accurate as was asked."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.errors import ConvergenceError, InputError
from scalekpca.kernels.base import squared_norms
from scalekpca.methods.model import Model, leading_entries
from scalekpca.methods.nystrom_error import draw_probes, estimate_error
from scalekpca.methods.nystrom_pass import Outliers, sum_rows
from scalekpca.methods.problem import Problem
from scalekpca.methods.rounding import float32_refusal
from scalekpca.methods.settings import Settings
from scalekpca.methods.sketch import Sketch, scout, sketch
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.nystrom_plan import NystromPlan
from scalekpca.runtime.session import Session

_MOST_LANDMARKS = 4000  # that "auto" grows to, unless many components need more
_WORST_ROWS = 10


class OutOfReach(ConvergenceError):
    """No affordable number of landmarks meets approx_tol."""

    def __init__(self, reached: str, remedy: str = "") -> None:
        super().__init__(f"{reached} {remedy}".strip())
        self.reached = reached


@dataclass(frozen=True)
class _Attempt:
    model: Model  # with components of either sign
    sketch: Sketch
    outliers: Outliers
    scores: np.ndarray | None  # of the training rows, if they came at no cost

    @property
    def error(self) -> float:
        return self.model.eigenvalue_error.max()


def first_plan(rows: Rows, settings: Settings, session: Session) -> NystromPlan:
    fixed, resources = settings.fixed_landmarks, session.resources()
    count = min(settings.n_components or fixed or 0, len(rows))
    plan = NystromPlan(rows, count, min(fixed or 280 + 12 * count, max(len(rows), fixed or 0)))
    if isinstance(settings.landmarks, str):
        plan = replace(plan, landmarks=min(plan.landmarks, len(rows)))
    elif (width := settings.landmarks.shape[1]) != rows.n_features:
        raise InputError(
            f"The landmarks have {width} features, but the rows have {rows.n_features}."
        )
    if not fixed:
        plan = plan.largest_within(resources)
    plan.require_fit(resources)
    return plan


def fit_nystrom(
    problem: Problem,
    settings: Settings,
    plan: NystromPlan,
    may_go_exact: bool,
    rng: np.random.Generator,
    session: Session,
) -> Model:
    n_rows, target, resources = len(problem.rows), settings.approx_tol, session.resources()
    # Where the exact method can take over, stop before more landmarks would cost more than it.
    most = min(_MOST_LANDMARKS, n_rows // 64) if may_go_exact else _MOST_LANDMARKS
    most = min(max(most, 2 * plan.landmarks), n_rows)
    most = replace(plan, landmarks=most).largest_within(resources).landmarks

    history: list[tuple[int, float]] = []
    while True:
        attempt = _attempt(problem, settings, plan, rng, session)
        history.append((plan.landmarks, attempt.error))
        if settings.fixed_landmarks or attempt.error <= target:
            break
        if not (landmarks := _grown(history, target, most)):
            raise _out_of_reach(plan.landmarks, attempt.error, settings, most < _MOST_LANDMARKS)
        plan = replace(plan, landmarks=landmarks)
        del attempt

    model = _finished(attempt, problem.rows, session)
    notes = problem.notes
    if attempt.error > target:
        notes += (
            f"With {plan.landmarks:,} landmarks the eigenvalues' estimated error is "
            f"{attempt.error:.2g}, above approx_tol={target:g}. Leave the landmarks to 'auto'.",
        )
    return replace(model, n_passes=len(history) + model.n_passes, notes=notes)


def _grown(history: list[tuple[int, float]], target: float, most: int) -> int | None:
    """The next number of landmarks, taking error to fall as a power of it. None if hopeless."""
    (earlier, earlier_error), (landmarks, error) = history[0], history[-1]
    measured = landmarks > earlier
    power = math.log(earlier_error / error) / math.log(landmarks / earlier) if measured else 1.2
    factor = (error / (0.75 * target)) ** (1 / max(power, 0.3))
    # Few rows are soon all landmarks, whatever the trend.
    if landmarks >= most or (measured and landmarks * factor > 20 * most and 4 * landmarks < most):
        return None
    return min(most, int(landmarks * min(max(factor, 1.4), 4)))


def _out_of_reach(landmarks: int, error: float, settings: Settings, short: bool) -> OutOfReach:
    accepted = float(f"{1.3 * error:.1e}")
    remedies = [f"set n_landmarks={landmarks} to accept that"]
    remedies += [f"set approx_tol={accepted:g}"] * (accepted < 1)
    remedies += ["set landmarks='auto'"] * (settings.landmarks != "auto")
    remedies += ["raise memory_limit"] * short
    return OutOfReach(
        f"Nyström cannot reach approx_tol={settings.approx_tol:g}: with {landmarks:,} landmarks "
        f"the eigenvalues' estimated error is {error:.2g}.",
        f"The spectrum is too flat, as when gamma is large. You can {', '.join(remedies)}, ask for "
        "fewer components, or set method='exact'.",
    )


def _attempt(
    problem: Problem,
    settings: Settings,
    plan: NystromPlan,
    rng: np.random.Generator,
    session: Session,
) -> _Attempt:
    rows, n, count = problem.rows, len(problem.rows), plan.count
    rule = settings.landmarks
    pool = scout(problem, count, plan.sample_size, rng, session)
    picture = sketch(
        problem, pool, plan.landmarks, rng, rule if isinstance(rule, str) else rows.scaling(rule)
    )
    reach = 4 * squared_norms(pool.points).max()
    del pool

    variances = picture.variances[: 0 if problem.constant else picture.n_real]
    smallest = variances[count - 1] if len(variances) >= count else 1e-13 * variances.sum()
    hidden = picture.hidden(smallest, rng) if smallest else picture.total_unexplained
    rivals = int((variances + hidden >= smallest).sum())
    checked = min(max(plan.checked, min(rivals, 4 * plan.checked)), len(variances))
    rank = min(plan.rank + checked - plan.checked, len(variances))

    expansion = picture.expansion(problem, picture.axes[:, : max(rank, checked)], 0.0).beside(
        picture.likeness(problem)
    )
    held_out = expansion.values(picture.held_out.points)
    if _float32_suffices(expansion, picture, held_out, smallest, settings, session):
        expansion = replace(expansion, float32_reach=reach)
    drawn, probes = draw_probes(picture, held_out[:, 1 : 1 + checked], plan.probes, rng)

    # Coordinates no wider than the rows are worth keeping: they save a pass.
    keep = rows.in_memory and 0 < rank <= rows.n_features
    keep = keep and 8 * n * rank < session.resources().memory / 4
    kept = np.empty((n, expansion.width - 1)) if keep else None
    totals = sum_rows(rows, expansion, probes.points, checked, session, kept)

    means = totals.values / n
    mean, at_probes = means[1:], held_out[drawn, 1:] - means[1:]
    scatter = totals.products[1:, 1:] - n * np.outer(mean, mean)
    values, axes = (part[..., ::-1] for part in np.linalg.eigh(scatter))
    values = np.maximum(values, 1e-14 * values.max(initial=0))

    # E times each checked coordinate is the true kernel's product less the model's.
    row_sums, products = totals.probed[:, 0], totals.probed[:, 1:]
    remainders = products - np.outer(row_sums, mean[:checked]) - at_probes @ scatter[:, :checked]
    units = axes[:, :checked] / np.sqrt(values[:checked])
    lengths = np.sqrt(scatter.diagonal()[:checked])
    to_vectors = (
        np.linalg.lstsq(
            scatter[:checked, :checked] / np.outer(lengths, lengths),
            scatter[:checked] @ units / lengths[:, None],
        )[0]
        / lengths[:, None]
    )
    shortfalls, residuals = estimate_error(
        values[:checked], at_probes @ units, remainders @ to_vectors, probes.weights, hidden, count
    )

    # The model nearly gives each row's mean kernel value; the probes supply the rest.
    modelled = held_out[drawn, 0] + at_probes @ mean
    grand_mean = means[0] + np.average(row_sums / n - modelled, weights=probes.weights)

    returned = min(count, len(values))
    padding = count - returned if settings.n_components else int(not returned)
    eigenvalues = np.pad(values[:returned], (0, padding))
    rotation = np.pad(axes[:, :returned], ((0, 0), (0, padding)))
    shortfalls, residuals = shortfalls[: len(eigenvalues)], residuals[: len(eigenvalues)]
    in_float32 = expansion.float32_reach > 0
    model = Model(
        method="nystrom",
        n_samples=n,
        gamma=problem.gamma,
        expansion=replace(
            expansion,
            weights=expansion.weights[:, 1:] @ rotation,
            offset=(expansion.offset[1:] + mean) @ rotation,
        ),
        eigenvalues=eigenvalues,
        eigenvalue_error=shortfalls / np.maximum(eigenvalues + shortfalls, 1e-300),
        residuals=residuals / np.where(eigenvalues > 0, eigenvalues, np.inf),
        total_variance=float(totals.self_similarity - n * grand_mean),
        eigenvectors=None,
        n_passes=0,
        details={
            "precision": "float32" if in_float32 else "float64",
            "n_landmarks": picture.features.rank,
        },
        notes=(),
    )
    scores = None if kept is None else kept @ rotation - mean @ rotation
    return _Attempt(model, picture, totals.outliers, scores)


def _float32_suffices(
    expansion: Expansion,
    picture: Sketch,
    true: np.ndarray,
    smallest: float,
    settings: Settings,
    session: Session,
) -> bool:
    """Whether rounding is a small part of approx_tol, judged on the held-out rows."""
    asked, (points, weights) = session.compute.precision, picture.held_out
    if asked == "float64" or (asked == "auto" and weights.sum() <= 2000):
        return False
    every = slice(None, None, max(1, len(points) // 1000))
    rough = replace(expansion, float32_reach=np.inf).values(points[every])
    squared_errors = every.step * weights[every] @ (rough - true[every]) ** 2
    # A coordinate's error moves its own eigenvalue, and the probes' sums move all of them.
    scales = np.maximum(picture.variances[: expansion.width - 1], smallest)
    in_scores = np.sqrt((squared_errors[1:] / scales).max(initial=0))
    in_probes = np.sqrt(squared_errors[0] * weights.sum()) / (smallest or 1e-300)
    suffices = in_scores <= 0.005 * settings.approx_tol and in_probes <= 0.1 * settings.approx_tol
    if asked == "float32" and not suffices:
        raise float32_refusal(f"approx_tol={settings.approx_tol:g}")
    return bool(suffices)


def _finished(attempt: _Attempt, rows: Rows, session: Session) -> Model:
    """Fix the signs, which takes every row's scores, and find the rows explained worst."""
    model, scores, expansion = attempt.model, attempt.scores, attempt.model.expansion
    slack = np.full(expansion.width, 1e-5 if expansion.float32_reach else 1e-9)
    n_passes = int(scores is None)
    room = session.resources().memory / 4
    if scores is None and rows.in_memory and 8 * len(rows) * expansion.width < room:
        scores = expansion.collect(rows, session)
    if scores is None:
        leaders: list[np.ndarray] = []
        session.stream(
            "Orienting",
            _leading_scores,
            rows,
            (expansion, slack),
            lambda _, part: leaders.append(part),
            work=len(expansion.basis),
        )
    signs = np.where(
        leading_entries(np.array(leaders) if scores is None else scores, slack) < 0, -1, 1
    )
    if scores is not None:
        scores *= signs / np.sqrt(np.where(model.eigenvalues > 0, model.eigenvalues, np.inf))

    unexplained = attempt.sketch.features.unexplained(attempt.outliers.points)
    worst = np.argsort(-unexplained, kind="stable")[: min(_WORST_ROWS, (unexplained > 0).sum())]
    return replace(
        model,
        expansion=replace(
            expansion, weights=expansion.weights * signs, offset=expansion.offset * signs
        ),
        eigenvectors=scores,
        n_passes=n_passes,
        worst_rows=dict(
            zip(attempt.outliers.indices[worst].tolist(), unexplained[worst].tolist(), strict=True)
        ),
    )


def _leading_scores(rows: Rows, expansion: Expansion, slack: np.ndarray) -> np.ndarray:
    leaders = [leading_entries(expansion.values(points), slack) for _, points in rows.blocks()]
    return leading_entries(np.array(leaders), slack)
