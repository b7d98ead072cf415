"""Hotelling's T² and SPE for each row, with limits from rows that the model did not see.

    T² = Σ score² / (λ / (N - 1))

SPE is the row's squared distance from the components. Each limit is the 1 - rate / 2 quantile over
held-out rows, so that the two together raise false alarms at about the rate.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from scalekpca.analyses.base import Training
from scalekpca.analyses.monitoring.residual import Residual
from scalekpca.decomposition.fit import fit
from scalekpca.errors import InputError
from scalekpca.model.fitted import Model
from scalekpca.operators.projection import Projection
from scalekpca.prepare.sampling import take
from scalekpca.prepare.settings import Settings
from scalekpca.rows.selection import select
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_FOLDS = 5  # at most: they stop once enough rows were held out
_LEAST_HELD_OUT, _LEAST_ALARMS = 2000, 20  # rows, and false alarms among them, that are enough
_FEW_BLOCKS, _MANY_BLOCKS = 10, 50  # that the rows are cut into
_MANY_BLOCKS_FROM = 5000  # rows
_LONGEST_BLOCK = 5000  # rows that are held out of one, unless more are wanted
_MEMORY_PARTS = 5  # a fold's rows are copied if they fit in one such part
_SATURATED = 0.999  # of the largest possible SPE. A limit above this can detect nothing.
_BULK_ROWS, _BULK_QUANTILES = 500, (0.025, 0.975)  # show a column's range without its wild values
_LISTED = 5  # columns that get a warning


class Limits(NamedTuple):
    t2: float
    spe: float
    false_alarm_rate: float
    n_rows: int  # that they were set by
    source: str


@dataclass(frozen=True)
class Statistics:
    """A postprocessing step, from `Model.with_mean_term` to T², SPE, and 1 for an alarm."""

    residual: Residual
    precisions: np.ndarray  # of the scores
    limits: tuple[float, float]
    width = 3

    @classmethod
    def of(cls, model: Model, limits: Limits | None = None) -> "Statistics":
        values = np.where(model.spectrum.eigenvalues > 0, model.spectrum.eigenvalues, np.inf)
        bounds = (limits.t2, limits.spe) if limits else (math.inf, math.inf)
        return cls(Residual.of(model), (model.report.n_samples - 1) / values, bounds)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        t2, spe = (values[:, 1:] ** 2) @ self.precisions, self.residual(points, values)[:, 0]
        return np.column_stack([t2, spe, (t2 > self.limits[0]) | (spe > self.limits[1])])

    def mark(self, outputs: np.ndarray, changed: np.ndarray) -> None:
        """Any change in a column that never changed in training is an alarm."""
        outputs[changed.any(axis=1), 2] = 1


def statistics(model: Model, limits: Limits | None = None) -> Projection:
    return replace(model.with_mean_term, postprocess=Statistics.of(model, limits))


def require_monitorable(rows: Rows, settings: Settings, calibrated: bool) -> None:
    if settings.formula.is_precomputed:
        raise InputError(
            "Monitoring needs each new row's kernel value with itself, which a precomputed matrix "
            "does not hold. Give the rows and a kernel."
        )
    if not calibrated and len(rows) < 2 * _FOLDS:
        raise InputError(
            f"Limits cannot be cross-validated on n_samples={len(rows)} rows. Give at least "
            f"{2 * _FOLDS}, or a calibration set."
        )


def set_limits(model: Model, training: Training, rate: float) -> tuple[Limits, list[str]]:
    """The limits, and warnings."""
    rows, settings, session = training.rows, training.settings, training.session
    own = statistics(model)
    if (calibration := training.calibration) is None:
        t2_spe = _cross_validated(model, rows, settings, rate, session)
        source = "held-out blocks"
    else:
        t2_spe, source = own.collect(calibration, session), "the calibration set"
    n, notes = len(t2_spe), []
    # The two split the rate, unless no variance is left over, so that SPE is always zero.
    each = rate / (1 + t2_spe[:, 1].any())
    t2, spe = np.quantile(t2_spe[:, :2], 1 - each, axis=0)
    if n * each < 1:
        notes.append(
            f"The limits rest on {n:,} rows, too few for a false alarm rate of {rate:g}: expect "
            f"up to {rate + 2 / n:.2g}. That rate takes {math.ceil(1 / each):,} rows or more."
        )
    limits = Limits(float(t2), float(spe), rate, n, source)
    if model.projection.kernel.stationary and spe > _SATURATED * _farthest(own, model):
        notes.append(
            "Many normal rows resemble no training row, so SPE cannot tell a fault from them, "
            "however large it is. Lower gamma."
        )
    return limits, notes + _blind_spots(model, rows, session)


def _blind_spots(model: Model, rows: Rows, session: Session) -> list[str]:
    """Columns that a few wild values have shrunk to nothing, once standardized."""
    if (scaling := model.projection.scaling).scale is None:
        return []
    indices = np.unique(np.linspace(0, len(rows) - 1, _BULK_ROWS).astype(int))
    sample = take(replace(rows, as_dense=True), indices, session)
    low, high = np.quantile(sample, _BULK_QUANTILES, axis=0)
    return [
        f"A few extreme training values, between {model.training_range.low[i]:.4g} and "
        f"{model.training_range.high[i]:.4g}, make up nearly all the variance of column {i} "
        "(counting from 0), so faults in it will be missed. Remove those rows."
        for i in np.flatnonzero((high > low) & (scaling.units > 2 * (high - low)))[:_LISTED]
    ]


def _farthest(own: Projection, model: Model) -> float:
    """The SPE of a row that resembles no other."""
    point = own.basis.scaling(own.basis.part(slice(0, 1)).read())
    values = -own.offset - own.kernel.baseline * own.weights.sum(axis=0)
    return float(Residual.of(model)(point, values[None])[0, 0]) or math.inf


def _cross_validated(
    model: Model, rows: Rows, settings: Settings, rate: float, session: Session
) -> np.ndarray:
    """Neighbouring rows of a process are alike, so rows are held out in contiguous blocks."""
    n, wanted = len(rows), max(_LEAST_HELD_OUT, _LEAST_ALARMS / rate)
    n_blocks = _FEW_BLOCKS if n < _MANY_BLOCKS_FROM else _MANY_BLOCKS
    edges = np.linspace(0, n, n_blocks + 1).astype(int).tolist()
    longest = max(_LONGEST_BLOCK, int(wanted))
    blocks = [slice(a, min(b, a + longest)) for a, b in pairwise(edges)]
    same: dict[str, Any] = {
        "n_components": len(model.spectrum.eigenvalues),
        "method": model.report.method,
    }
    same |= {"gamma": model.report.gamma, "fit_inverse_transform": False}
    settings, t2_spe = settings.model_copy(update=same), np.empty((0, 3))
    room = session.resources().memory / _MEMORY_PARTS if session.executor.in_process else math.inf
    with session.apart() as apart:
        for fold in range(_FOLDS):
            session.release_unused()
            held = blocks[fold::_FOLDS]
            starts, stops = [0, *(span.stop for span in held)], [*(span.start for span in held), n]
            others = fit(select(rows, list(map(slice, starts, stops)), room), settings, apart)
            of_fold = statistics(others).collect(select(rows, held, room), apart)
            t2_spe = np.vstack([t2_spe, of_fold])
            if len(t2_spe) >= wanted:
                break
    return t2_spe
