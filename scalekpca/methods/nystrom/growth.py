"""Growing the landmarks until the eigenvalues are as accurate as was asked."""

import math
from dataclasses import replace

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.errors import ConvergenceError, InputError
from scalekpca.methods.model import Model, leading_entries
from scalekpca.methods.nystrom.attempt import Attempt, attempt
from scalekpca.methods.problem import Problem
from scalekpca.methods.settings import Settings
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.nystrom_plan import NystromPlan
from scalekpca.runtime.session import Session

_MOST_LANDMARKS = 4000  # that "auto" grows to, unless many components need more
_WORST_ROWS = 10
_KEPT_BYTES = 40e6


class OutOfReach(ConvergenceError):
    """No affordable number of landmarks meets approx_tol."""

    def __init__(self, reached: str, remedy: str = "") -> None:
        super().__init__(f"{reached} {remedy}".strip())
        self.reached = reached


def first_plan(rows: Rows, settings: Settings, session: Session) -> NystromPlan:
    fixed, resources = settings.fixed_landmarks, session.resources()
    count = min(settings.n_components or fixed or 0, len(rows))
    usual = 270 + 12 * count + min(rows.width, 300)  # more features take more landmarks
    plan = NystromPlan(rows, count, fixed or usual)
    if isinstance(settings.landmarks, str):
        if settings.landmarks == "kmeans" and rows.is_sparse:
            raise InputError("k-means centres of sparse rows are dense. Set landmarks to 'auto'.")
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
    affordable = min(max(most, 2 * plan.landmarks), n_rows)
    most = replace(plan, landmarks=affordable).largest_within(resources).landmarks

    history: list[tuple[int, float]] = []
    while True:
        latest = attempt(problem, settings, plan, rng, session)
        history.append((plan.landmarks, latest.error))
        if settings.fixed_landmarks or latest.error <= target:
            break
        if not (landmarks := _grown(history, target, most)):
            raise _out_of_reach(plan.landmarks, latest.error, settings, most < affordable)
        plan = replace(plan, landmarks=landmarks)
        del latest

    model = _finished(latest, problem.rows, session)
    notes = problem.notes
    if latest.error > target:
        notes += (
            f"With {plan.landmarks:,} landmarks the eigenvalues' estimated error is "
            f"{latest.error:.2g}, above approx_tol={target:g}. Leave the landmarks to 'auto'.",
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
    remedies = ["set landmarks='auto'"] * (settings.landmarks != "auto")
    remedies += ["set standardize=True"] * (not settings.standardize)
    remedies += ["raise memory_limit"] * short
    remedies += ["lower gamma", "ask for fewer components"]
    accepting = f"n_landmarks={landmarks}"
    if (accepted := float(f"{1.3 * error:.1e}")) < 1:
        accepting += f" or approx_tol={accepted:g}"
    return OutOfReach(
        f"Nyström cannot reach approx_tol={settings.approx_tol:g}: with {landmarks:,} landmarks "
        f"the eigenvalues' estimated error is {error:.2g}.",
        "The spectrum is too flat, or spans too many orders of size. To accept that error, set "
        f"{accepting}. To avoid it, {', '.join(remedies)}, or set method='exact'.",
    )


def _finished(latest: Attempt, rows: Rows, session: Session) -> Model:
    """Fix the signs, which takes every row's scores, and find the rows explained worst."""
    model, scores, expansion = latest.model, latest.scores, latest.model.expansion
    slack = np.full(expansion.width, 1e-5 if expansion.float32_reach else 1e-9)
    n_passes = int(scores is None)
    room = session.resources().memory / 4
    if not rows.in_memory:  # keeping scores saves a pass, but memory must not grow with the rows
        room = min(room, _KEPT_BYTES)
    if scores is None and 8 * len(rows) * expansion.width < room:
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

    unexplained = latest.sketch.features.unexplained(latest.outliers.points)
    worst = np.argsort(-unexplained, kind="stable")[: min(_WORST_ROWS, (unexplained > 0).sum())]
    return replace(
        model,
        expansion=replace(
            expansion, weights=expansion.weights * signs, offset=expansion.offset * signs
        ),
        eigenvectors=scores,
        n_passes=n_passes,
        worst_rows=dict(
            zip(latest.outliers.indices[worst].tolist(), unexplained[worst].tolist(), strict=True)
        ),
    )


def _leading_scores(rows: Rows, expansion: Expansion, slack: np.ndarray) -> np.ndarray:
    leaders = [leading_entries(expansion.values(points), slack) for _, points in rows.blocks()]
    return leading_entries(np.array(leaders), slack)
