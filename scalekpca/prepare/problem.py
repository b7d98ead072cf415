"""From settings and raw rows to a definite kernel on scaled rows."""

import uuid
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from scalekpca.kernels import Kernel, Polynomial
from scalekpca.kernels.base import Data
from scalekpca.kernels.custom import own_names
from scalekpca.points import typical_row
from scalekpca.prepare.advice import advice, dominant_column
from scalekpca.prepare.fingerprint import fingerprint
from scalekpca.prepare.sampling import stratified_by_norm
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.statistics import column_statistics
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import SPARSE_WIDTH, Rows, Scaling
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import Checkpoints, digest

CONSTANT = "The data is constant: all rows are equal, so every component is zero."
_DECIDE_THE_KERNEL = ("gamma", "degree", "coef0", "standardize", "random_state")
_CONSTANT_ROUNDINGS = 4  # times eps and the mean, within which a column's deviation is rounding


@dataclass(frozen=True)
class Problem:
    rows: Rows  # with their scaling
    kernel: Kernel
    gamma: float | None  # of the kernel, or as scikit-learn gives it for one that has none
    shift: np.ndarray  # taken from the scaled rows, where centring makes that harmless
    sample: np.ndarray  # scaled rows, drawn uniformly
    identity: str  # a digest of all that the kernel matrix depends on
    checkpoints: Checkpoints
    constant: bool
    training_range: TrainingRange
    notes: tuple[str, ...]


def with_block_form(rows: Rows, settings: Settings) -> Rows:
    """Narrow sparse rows are faster as dense blocks, and standardized ones are dense."""
    return replace(rows, as_dense=settings.standardize or rows.n_features <= SPARSE_WIDTH)


def prepare_problem(
    rows: Rows, settings: Settings, rng: np.random.Generator, session: Session
) -> Problem:
    statistics = column_statistics(rows, rng, session)
    # What a function does cannot be fingerprinted, so nothing kept for one is used again.
    reusable = session.work_dir.named and not own_names(settings.formula)
    content = fingerprint(rows, session) if reusable else uuid.uuid4().hex
    recipe = [settings.model_dump(include={"kernel"})["kernel"]]
    recipe += [getattr(settings, name) for name in _DECIDE_THE_KERNEL]
    recipe += [rows.indicators] if rows.indicators else []
    checkpoints = session.work_dir.fit_checkpoints(digest(content, *recipe))
    # Their last bits depend on how the rows were cut into tasks, and must not change on a rerun.
    mean, variance = checkpoints.remember("moments", lambda: (statistics.mean, statistics.variance))
    scaling, centering = Scaling(), Scaling(None if rows.is_sparse else mean)
    if settings.standardize:
        scale = deviations(mean, variance, rows.indicators)
        scaling = centering = Scaling(mean, scale)
        mean, variance = 0 * mean, variance / scale**2

    data = Data(scaling(statistics.sample), float(variance.mean() + mean.var()), scaling)
    if len(statistics.sample) < len(rows):
        seed = np.random.default_rng(settings.random_state)  # whose draws change no others
        ranked = partial(stratified_by_norm, rows.scaled(centering), seed, session)
        data = data._replace(stratified=cache(ranked))
    kernel = deepcopy(settings.formula).resolved(data)  # the user may change their own later
    parts = kernel.terms()
    similarities = [part.mean_similarity(data) for part in parts]
    # The baseline is 1 also where the similarity is NaN, as it is for equal rows.
    kernel = kernel.with_baseline(float(not similarities[0] <= 0.5))  # whichever is nearer

    constant = not statistics.variance.any()
    notes = [
        note
        for pair in zip(parts, similarities, strict=True)
        for note in advice(*pair, data, len(rows))
    ]
    if not settings.standardize and any(part.of_distance for part in parts):
        notes += dominant_column(statistics.sample)
    notes = [CONSTANT] if constant else notes

    shift = np.zeros(rows.n_features)
    if kernel.shift_invariant and not rows.is_sparse:
        center = typical_row(statistics.sample)[0]  # the median, since one outlier ruins a mean
        shift, scaling = scaling(center), replace(scaling, center=center)
    anchors = [array for part in kernel.walk() for array in part.arrays]
    return Problem(
        rows.scaled(scaling),
        kernel,
        _gamma(kernel, settings, data),
        shift,
        scaling(statistics.sample),
        digest(content, kernel, scaling.center, scaling.scale, *anchors),
        checkpoints,
        constant,
        TrainingRange.of(statistics),
        tuple(notes),
    )


def deviations(mean: np.ndarray, variance: np.ndarray, indicators: tuple[int, ...]) -> np.ndarray:
    """What standardizing divides by. A column that varies only by rounding is constant.

    Indicators keep their scale, or a rare category would lie as far out as a gross error does.
    """
    deviation = np.sqrt(variance)
    varies = deviation > _CONSTANT_ROUNDINGS * np.finfo(float).eps * np.abs(mean)
    deviation[list(indicators)] = 1
    return np.where(varies, deviation, np.inf)


def _gamma(kernel: Any, settings: Settings, data: Data) -> float | None:
    if kernel.takes_gamma:
        return kernel.gamma
    if isinstance(settings.kernel, Kernel):
        return None
    return Polynomial(settings.gamma).resolved(data).gamma
