"""Comparing kernels and widths on a bounded sample, by rows that each fit did not see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat
from scipy.special import log_softmax

from scalekpca.analyses.preimage import denoiser, needs_inverse
from scalekpca.analyses.targets import Targets
from scalekpca.decomposition.fit import fit
from scalekpca.errors import ConvergenceError, InputError
from scalekpca.kernels import Kernel
from scalekpca.model.fitted import Model
from scalekpca.options import Options
from scalekpca.prepare.problem import deviations, prepare_problem, with_block_form
from scalekpca.prepare.sampling import take
from scalekpca.prepare.settings import AnyKernel, Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import Session, open_session
from scalekpca.solvers.ridge import solve_dense_ridge

_INHERITED = ("n_components", "degree", "coef0", "kernel_params", "standardize", "random_state")
_RIDGE = 1e-6  # on scores of unit variance, so that classes which separate still have a rule
_TRIAL_TOL, _TRIAL_SWEEPS = 1e-3, 40  # a candidate is only ranked, so its fit may be rough
_SCORE_DIGITS, _SCORE_ROUNDING = 9, 1e-9  # to which scores are compared
_EMPTY_CLASS = 1e-9  # rows, for a class that a fold lacks, so that its count can be divided by

Judge = Callable[[Model, np.ndarray, np.ndarray, Session], tuple[float, float]]
"""From a model and its training and test rows' places: the score, and a finer loss for ties."""


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return given.tolist()
    return list(given) if isinstance(given, tuple | list) else [given]


class Tuning(Options):
    kernels: Annotated[list[AnyKernel], BeforeValidator(_as_list)] = Field(
        default=["rbf", "laplacian", "poly", "linear"],
        min_length=1,
        description="a list of kernels",
    )
    widths: Annotated[list[PositiveFloat], BeforeValidator(_as_list)] = Field(
        default=[2.0**power for power in range(-3, 7)],
        min_length=1,
        description="a list of positive multiples of the median rule's gamma",
    )
    sample_size: int = Field(default=1000, ge=10, le=10_000, description="from 10 to 10,000 rows")
    folds: int = Field(default=3, ge=2, le=10, description="a whole number from 2 to 10")
    noise: PositiveFloat = Field(default=0.5, description="a positive share of the rows' deviation")


@dataclass(frozen=True)
class Tuned:
    """`table` has a dict for each candidate, and `best` is the one with the best `score`."""

    criterion: str
    table: list[dict[str, Any]]
    best: dict[str, Any]
    best_params: dict[str, Any]  # for KernelPCA
    n_rows: int
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"{'kernel':<14}{'gamma':>10}{'width':>8}  {self.criterion}"]
        for row in self.table:
            gamma, width, score = (
                "" if row[k] is None else f"{row[k]:.4g}" for k in ("gamma", "width", "score")
            )
            mark = "  <- best" if row is self.best else ""
            lines.append(f"{row['kernel']:<14}{gamma:>10}{width:>8}  {score or 'failed'}{mark}")
        return "\n".join(lines)


def tune(
    rows: Rows,
    labels_at: Callable[[np.ndarray], Any] | None,
    settings: Settings,
    tuning: Tuning,
    session: Session,
) -> Tuned:
    """`labels_at` gives the labels of the rows at some ascending indices."""
    rng = np.random.default_rng(settings.random_state)
    indices = np.sort(rng.choice(len(rows), min(len(rows), tuning.sample_size), replace=False))
    targets = labels_at and Targets.of(labels_at(indices))
    if targets:
        indices, targets = indices[targets.known], targets.without_gaps()
    if len(indices) < 2 * tuning.folds:
        raise InputError(
            f"Tuning with {tuning.folds} folds needs at least {2 * tuning.folds} rows"
            f"{' with a label' if targets else ''}, but its sample has {len(indices)}."
        )
    session.require_readable(rows := with_block_form(rows, settings))
    sample = rows.like(take(rows, indices, session, checked=True))
    criterion, judge = (
        _by_labels(sample.array, targets)
        if targets
        else _by_denoising(sample, settings, tuning, rng)
    )
    order = rng.permutation(len(sample))
    if targets:  # each fold gets its part of every class
        order = order[np.argsort(targets.values[order], kind="stable")]
    folds = [order[fold :: tuning.folds] for fold in range(tuning.folds if targets else 1)]

    trials, failure = [], None
    local = Compute(memory_limit=session.compute.memory_limit, progress=False, scheduler="threads")
    with open_session(local, session.whole_process) as small:
        for candidate, width in _candidates(sample, settings, tuning, small):
            inverts = not targets and needs_inverse(candidate.formula)
            tried = candidate.model_copy(update={"fit_inverse_transform": inverts})
            try:
                score, loss = np.mean(
                    [_fold(sample, test, tried, judge, small) for test in folds], 0
                )
            except (ConvergenceError, InputError) as error:  # such as an overflow at this width
                score, loss, failure = np.nan, np.nan, error
            trials.append((candidate, width, float(score), float(loss)))
    table = [
        {
            "kernel": _name(c, tuning),
            "gamma": c.gamma,
            "width": width,
            "score": None if np.isnan(score) else score,
        }
        for c, width, score, _ in trials
    ]
    sign = -1 if targets else 1
    ranks = [
        (sign * round(score, _SCORE_DIGITS), loss, i)
        for i, (*_, score, loss) in enumerate(trials)
        if score == score
    ]
    if not ranks:
        raise failure or InputError("No candidate could be scored.")
    winner = min(ranks)[-1]
    chosen = trials[winner][0].model_dump(include={*_INHERITED, "gamma"}, exclude_defaults=True)
    params = chosen | {"kernel": trials[winner][0].kernel}
    notes = []
    if targets and trials[winner][2] <= targets.guessing + _SCORE_ROUNDING:
        notes.append(
            "No kernel predicts the labels better than a guess does, so the choice means little. "
            "Try more components or a larger sample_size, or tune without labels."
        )
    return Tuned(criterion, table, table[winner], params, len(sample), notes)


def _name(candidate: Settings, tuning: Tuning) -> str:
    """An object is known by its place in the list, counting from 1."""
    if isinstance(candidate.kernel, str):
        return candidate.kernel
    place = next(i for i, kernel in enumerate(tuning.kernels, 1) if kernel is candidate.kernel)
    return f"{candidate.kernel_name} ({place})"


def _candidates(
    sample: Rows, settings: Settings, tuning: Tuning, session: Session
) -> Iterator[tuple[Settings, float | None]]:
    inherited = {name: getattr(settings, name) for name in _INHERITED}
    for kernel in tuning.kernels:
        candidate = Settings(kernel=kernel, tol=_TRIAL_TOL, max_iter=_TRIAL_SWEEPS, **inherited)
        if candidate.formula.is_precomputed:
            raise InputError(
                "A precomputed kernel has nothing to tune. Give the rows and a kernel."
            )
        if isinstance(kernel, Kernel) or not candidate.formula.takes_gamma:
            yield candidate, None
            continue
        median = candidate.model_copy(update={"gamma": "median"})
        usual = prepare_problem(sample, median, np.random.default_rng(0), session).gamma or 1
        for width in tuning.widths:
            yield candidate.model_copy(update={"gamma": usual * width}), width


def _fold(
    sample: Rows, test: np.ndarray, settings: Settings, judge: Judge, session: Session
) -> tuple[float, float]:
    train = np.setdiff1d(np.arange(len(sample)), test)
    return judge(fit(sample.like(sample.array[train]), settings, session), train, test, session)


def _by_labels(sample: np.ndarray, targets: Targets) -> tuple[str, Judge]:
    """How well a linear model of the scores predicts. A flexible one would do well at any width."""
    y = targets.values
    if y.min() == y.max():
        raise InputError(f"All {len(y):,} sampled rows have one label, so none can be told apart.")

    def judge(model: Model, train: np.ndarray, test: np.ndarray, session: Session) -> Any:
        scores = model.projection.collect(Rows.of(sample), session)
        scores /= np.sqrt(
            np.where(
                model.spectrum.eigenvalues > 0, model.spectrum.eigenvalues / len(train), np.inf
            )
        )
        if targets.classes is None:
            slopes = np.linalg.lstsq(scores[train], y[train] - y[train].mean())[0]
            loss = np.mean((scores[test] @ slopes + y[train].mean() - y[test]) ** 2) / y.var()
            return 1 - loss, loss
        members = y[train] == np.arange(len(targets.classes))[:, None]
        counts = members.sum(axis=1) + _EMPTY_CLASS
        means = members @ scores[train] / counts[:, None]
        within = scores[train] - means[y[train]]
        slopes = solve_dense_ridge(within.T @ within / len(train), means.T, _RIDGE)
        logits = scores[test] @ slopes - (means * slopes.T).sum(axis=1) / 2 + np.log(counts)
        loss = -log_softmax(logits, axis=1)[range(len(test)), y[test]].mean()
        return np.mean(logits.argmax(axis=1) == y[test]), loss

    return "held-out R²" if targets.classes is None else "held-out accuracy", judge


def _by_denoising(
    rows: Rows, settings: Settings, tuning: Tuning, rng: np.random.Generator
) -> tuple[str, Judge]:
    """The squared error left after denoising held-out rows, over that of the noise put on them."""
    if not isinstance(sample := rows.array, np.ndarray):
        raise InputError("Sparse rows cannot be denoised, so tuning on them needs labels.")
    variance = sample.var(axis=0)
    units = deviations(sample.mean(axis=0), variance, rows.indicators)
    units = np.where(np.isfinite(units) & settings.standardize, units, 1)
    deviation = tuning.noise * np.sqrt((variance / units**2).mean()) or 1.0
    noisy = sample + (variance > 0) * deviation * units * rng.standard_normal(sample.shape)
    given = np.mean(((noisy - sample) / units) ** 2) or 1.0

    def judge(model: Model, train: np.ndarray, test: np.ndarray, session: Session) -> Any:
        denoised = denoiser(model).collect(Rows.of(noisy[test]), session)[:, :-1]
        error = np.mean(((denoised - sample[test]) / units) ** 2) / given
        return error, error

    return "held-out denoising error", judge
