"""Growing the landmarks until the eigenvalues are as accurate as was asked."""

import math
from dataclasses import replace

import numpy as np

from scalekpca.decomposition.component_count import (
    count_holding,
    grown_count,
    likely_count,
    sampled_kernel,
)
from scalekpca.decomposition.nystrom.fit import NystromFit, fit_landmarks
from scalekpca.decomposition.nystrom.plan import NystromPlan
from scalekpca.decomposition.signs import oriented
from scalekpca.errors import ConvergenceError, InputError
from scalekpca.lowrank.landmarks import require_usable
from scalekpca.model.fitted import Model
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_MOST_LANDMARKS = 4000  # that "auto" grows to, unless many components need more
_MOST_FOR_A_SHARE = 800  # components. Past this the cost runs away without having been asked for.
_WORST_ROWS = 10  # that are reported
_ROWS_PER_LANDMARK = 64  # with fewer, the exact method is the cheaper way
_SPAN_ROUNDING = 1e-9  # by which the landmarks' variance may fall short of the share

# The first try. More features take more landmarks, one each, up to a point.
_FIRST_LANDMARKS, _LANDMARKS_PER_COMPONENT, _MOST_FOR_FEATURES = 270, 12, 300

# Later ones take the error to fall as a power of the landmarks.
_ASSUMED_POWER, _LEAST_POWER = 1.2, 0.3  # until two fits show it, and however little they show
_AIM = 0.75  # of approx_tol, so that the next fit does not just miss it
_LEAST_GROWTH, _MOST_GROWTH = 1.4, 4  # from one fit to the next
_HOPELESS = 20  # times the affordable landmarks. If the trend asks for more, growing stops.
_ACCEPTING_MARGIN = 1.3  # on the error reached, for the approx_tol that a refusal suggests


class OutOfReach(ConvergenceError):
    """No affordable number of landmarks meets approx_tol."""

    def __init__(self, reached: str, remedy: str = "") -> None:
        super().__init__(f"{reached} {remedy}".strip())
        self.reached = reached


def first_plan(rows: Rows, settings: Settings, session: Session, count: int = 0) -> NystromPlan:
    fixed, resources = settings.fixed_landmarks, session.resources()
    count = count or settings.first_count(_most_components(len(rows), settings))
    usual = _FIRST_LANDMARKS + _LANDMARKS_PER_COMPONENT * count
    usual += min(rows.width, _MOST_FOR_FEATURES)
    plan = NystromPlan(rows, count, fixed or usual)
    if isinstance(settings.landmarks, str):
        if settings.landmarks == "kmeans" and rows.is_sparse:
            raise InputError("k-means centres of sparse rows are dense. Set landmarks to 'auto'.")
        plan = replace(plan, landmarks=min(plan.landmarks, len(rows)))
    require_usable(settings.landmarks, rows)
    if not fixed:
        plan = plan.largest_within(resources)
    plan.require_fit(resources)
    return plan


def _most_components(n_rows: int, settings: Settings) -> int:
    by_landmarks = settings.fixed_landmarks and not isinstance(settings.n_components, int)
    return min(n_rows, settings.fixed_landmarks or 0) if by_landmarks else n_rows


def fit_nystrom(
    problem: Problem,
    settings: Settings,
    plan: NystromPlan,
    may_go_exact: bool,
    rng: np.random.Generator,
    session: Session,
) -> Model:
    n_rows, target, resources = len(problem.rows), settings.approx_tol, session.resources()
    share, most_components = settings.variance_share, _most_components(n_rows, settings)
    if share:
        count = likely_count(share, sampled_kernel(problem), most_components)
        plan = _plan_for(count, problem.rows, settings, session)

    history: list[tuple[int, float]] = []
    n_fits = 0
    while True:
        latest, n_fits = fit_landmarks(problem, settings, plan, rng, session), n_fits + 1
        values, total = latest.model.spectrum.eigenvalues, latest.model.spectrum.total_variance or 0
        spanned = latest.spanned * (1 + _SPAN_ROUNDING)
        if share and settings.fixed_landmarks and share * total > spanned:
            raise ConvergenceError(
                f"{plan.landmarks:,} landmarks hold only {latest.spanned / total:.1%} of the "
                f"variance, and n_components asks for {share:.1%}. Leave the landmarks to 'auto'."
            )
        if share and not (count := count_holding(share, values, total) or 0):
            if plan.count < most_components:
                count = grown_count(share, values, total, most_components)
                plan, history = _plan_for(count, problem.rows, settings, session), []
                continue
        elif share:
            latest = latest.first(count)
        history.append((plan.landmarks, latest.error))
        if settings.fixed_landmarks or latest.error <= target:
            break
        # Where the exact method can take over, stop before more landmarks would cost more than it.
        most = _MOST_LANDMARKS
        if may_go_exact:
            most = min(most, n_rows // _ROWS_PER_LANDMARK)
        affordable = min(max(most, 2 * history[0][0]), n_rows)
        most = replace(plan, landmarks=affordable).largest_within(resources).landmarks
        if not (landmarks := _grown(history, target, most)):
            raise _out_of_reach(plan.landmarks, latest.error, settings, most < affordable)
        plan = replace(plan, landmarks=landmarks)
        del latest

    model = _oriented_with_worst_rows(latest, problem.rows, session)
    notes = problem.notes
    if latest.error > target:
        notes += (
            f"With {plan.landmarks:,} landmarks the eigenvalues' estimated error is "
            f"{latest.error:.3g}, above approx_tol={target:g}. Leave the landmarks to 'auto'.",
        )
    return model.reporting(n_passes=n_fits + model.report.n_passes, notes=notes)


def _plan_for(count: int, rows: Rows, settings: Settings, session: Session) -> NystromPlan:
    if count > _MOST_FOR_A_SHARE:
        raise OutOfReach(
            f"{settings.variance_share:.1%} of the variance takes more than {_MOST_FOR_A_SHARE} "
            "components.",
            "Ask for a smaller share or a number of components, or lower gamma.",
        )
    return first_plan(rows, settings, session, count)


def _grown(history: list[tuple[int, float]], target: float, most: int) -> int | None:
    """The next number of landmarks, taking error to fall as a power of it. None if hopeless."""
    (earlier, earlier_error), (landmarks, error) = history[0], history[-1]
    measured = landmarks > earlier
    power = _ASSUMED_POWER
    if measured:
        power = math.log(earlier_error / error) / math.log(landmarks / earlier)
    factor = (error / (_AIM * target)) ** (1 / max(power, _LEAST_POWER))
    hopeless = measured and landmarks * factor > _HOPELESS * most
    # Few rows are soon all landmarks, whatever the trend.
    if landmarks >= most or (hopeless and _MOST_GROWTH * landmarks < most):
        return None
    return min(most, int(landmarks * min(max(factor, _LEAST_GROWTH), _MOST_GROWTH)))


def _out_of_reach(landmarks: int, error: float, settings: Settings, short: bool) -> OutOfReach:
    remedies = []
    if settings.landmarks != "auto":
        remedies.append("set landmarks='auto'")
    if not settings.standardize:
        remedies.append("set standardize=True")
    if short:
        remedies.append("raise memory_limit")
    remedies += ["lower gamma", "ask for fewer components"]
    accepting = f"n_landmarks={landmarks}"
    if (accepted := float(f"{_ACCEPTING_MARGIN * error:.1e}")) < 1:
        accepting += f" or approx_tol={accepted:g}"
    return OutOfReach(
        f"Nyström cannot reach approx_tol={settings.approx_tol:g}: with {landmarks:,} landmarks "
        f"the eigenvalues' estimated error is {error:.3g}.",
        "The spectrum is too flat, or spans too many orders of size. To accept that error, set "
        f"{accepting}. To avoid it, {', '.join(remedies)}, or set method='exact'.",
    )


def _oriented_with_worst_rows(latest: NystromFit, rows: Rows, session: Session) -> Model:
    """Fix the signs, which takes every row's scores, and find the rows explained worst."""
    unexplained = latest.sketch.features.unexplained(latest.outliers.points)
    worst = np.argsort(-unexplained, kind="stable")[: min(_WORST_ROWS, (unexplained > 0).sum())]
    indices, distances = latest.outliers.indices[worst].tolist(), unexplained[worst].tolist()
    return oriented(latest.model, rows, session, latest.scores).reporting(
        n_passes=int(latest.scores is None),
        worst_rows=dict(zip(indices, distances, strict=True)),
    )
