"""How far rounding moves a product with the kernel matrix, measured on sampled rows of it.

For rough unit eigenvectors v, and the Frobenius norm |K| as the sample estimates it,

    float64 noise = a few eps |K| + a few |K - K'|
    float32 noise = a few max |(K in float32 - K) v| + the float64 noise.

float32 is used only where its noise is a small part of tol times the smallest wanted eigenvalue.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.kernels.custom import own_names
from scalekpca.operators.base import require_finite_kernel
from scalekpca.operators.device import Rectangle
from scalekpca.operators.projection import Projection
from scalekpca.points import squared_norms
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.sampling import Sample, draw_pool
from scalekpca.rows.source import Rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.session import Session

Precision = Literal["float32", "float64"]

_SAFETY = 3  # the measured error is itself an estimate
_FRACTION_OF_TOL = 0.35  # that rounding may take, leaving the rest to the solver
_TEST_VECTORS = 16  # the sample's leading eigenvectors, on which float32 is tried
_LEAST_PROBES, _MOST_PROBES = 50, 256  # rows to draw, with one more for each component
_WORK_PER_PROBE = 3  # in float32 kernel values: one of those, and one in float64
_FLOAT64_ROUNDINGS, _SKEW_SAFETY = 32, 4  # times eps |K|, and times |K - K'|
_LEAST_NOISE = 1e-290  # so that it can be divided by
_FLOAT32_NORMS = 1e-25, 1e30  # well within float32's range
_REACH = 2  # times the farthest checked row, out to which new rows may use float32
_NEGATIVE = 1e-6  # of the largest eigenvalue. One further below zero shows an indefinite kernel.
_ASYMMETRY = 1e-4  # relative; more is a fault in the user's kernel, and not rounding


@dataclass(frozen=True)
class Rounding:
    noise: dict[Precision, float]  # bounds on |(computed K - true K) v| for a unit eigenvector v
    reach: float  # the largest squared norm of a row
    spectrum: np.ndarray  # a rough estimate of the centred kernel's, descending

    @property
    def indefinite(self) -> bool:
        spectrum = self.spectrum
        slack = max(_NEGATIVE * spectrum.max(initial=0), self.noise["float64"])
        return bool(spectrum[-1] < -slack)

    def float32_meets(self, tol: float, eigenvalue: float) -> bool:
        return self.noise["float32"] <= _FRACTION_OF_TOL * tol * eigenvalue

    def choose(self, asked: str, tol: float, eigenvalue: float) -> Precision:
        """The tile type that resolves this eigenvalue to `tol`."""
        return choose_precision(asked, self.float32_meets(tol, eigenvalue), f"tol={tol:g}")

    def float32_reach(self, precision: Precision) -> float:
        return float32_reach(self.reach) if precision == "float32" else 0.0


def choose_precision(asked: str, float32_meets: bool, target: str) -> Precision:
    """The one rule: float32 only where it was measured to meet the target."""
    if asked != "float64" and float32_meets:
        return "float32"
    if asked == "float32":
        raise InputError(
            f"float32 cannot meet {target} on these rows: its rounding is too large beside the "
            "smallest wanted eigenvalue. Set precision to 'auto'."
        )
    return "float64"


def float32_reach(largest_checked: float) -> float:
    """The squared norm up to which new rows may use float32: twice as far out as any checked."""
    return _REACH**2 * float(largest_checked)


def float32_errors(projection: Projection, points: np.ndarray, true: np.ndarray) -> np.ndarray:
    """How far float32 moves the projection's values for these scaled rows."""
    return replace(projection, float32_reach=np.inf).values(points) - true


def in_float32_range(size: float) -> bool:
    """Whether a matrix of this norm keeps its sums and its smallest terms within float32."""
    least, most = _FLOAT32_NORMS
    return least < size < most


def float64_noise(size: float) -> float:
    """How far float64 may move a product of a unit vector with a matrix of this norm."""
    return max(_FLOAT64_ROUNDINGS * float(np.finfo(float).eps) * size, _LEAST_NOISE)


def measure_rounding(
    problem: Problem, count: int, try_float32: bool, rng: np.random.Generator, session: Session
) -> Rounding:
    """Rounding grows with a row's norm, so the sample favours the extreme rows."""
    n_probes = min(_LEAST_PROBES + count, _MOST_PROBES)
    pool = draw_pool(problem.rows, squared_norms, n_probes, rng, session)
    sample = points, weights = pool.first(1)
    true = problem.kernel.tile(points, points)
    require_finite_kernel(true)
    size = _norm(true, weights)
    # The two halves round differently, so their difference shows what float64 itself loses.
    skew = _norm(true - true.T, weights)
    if own_names(problem.kernel) and skew > _ASYMMETRY * size:
        raise InputError(
            "The kernel is not symmetric: it gives other values when its two rows change places. "
            "Mend it, or make a kernel from it with kernels.Constructed."
        )
    noise64 = float64_noise(size) + _SKEW_SAFETY * skew
    noise: dict[Precision, float] = {"float32": np.inf, "float64": noise64}

    spectrum = np.empty(0)
    if try_float32 or not problem.kernel.positive:
        spectrum, vectors = (
            part[..., ::-1] for part in np.linalg.eigh(center_sample(true, weights))
        )
    if try_float32 and in_float32_range(size):
        coefficients = np.sqrt(weights)[:, None] * vectors[:, :_TEST_VECTORS] / size
        offset = weights @ true @ coefficients / weights.sum()
        error = _float32_error(problem, sample, coefficients, offset, session)
        noise["float32"] = _SAFETY * error + noise["float64"]
    return Rounding(noise, pool.largest_score, spectrum)


def _float32_error(
    problem: Problem,
    sample: Sample,
    coefficients: np.ndarray,
    offset: np.ndarray,
    session: Session,
) -> float:
    """Multiply the sampled rows of K into rough eigenvectors in both types, and compare.

    float32 runs where the sweeps will, and float64 always on the processor.
    """
    sums = np.zeros((len(coefficients) + 1, len(offset)))
    arguments = (problem.kernel, sample.points, coefficients, offset, session.device)
    session.stream(
        "Checking precision",
        _compare_part,
        problem.rows,
        arguments,
        lambda _, part: sums.__iadd__(part),
        work=_WORK_PER_PROBE * len(coefficients),
    )
    errors, squared_lengths = sums[:-1], sums[-1]
    squares = sample.weights @ errors**2 / np.where(squared_lengths > 0, squared_lengths, 1)
    return float(np.sqrt(np.nan_to_num(squares, nan=np.inf).max()))


def _compare_part(
    rows: Rows,
    kernel: Kernel,
    probes: np.ndarray,
    coefficients: np.ndarray,
    offset: np.ndarray,
    device: Device | None,
) -> np.ndarray:
    sums, for_device = np.zeros((len(probes) + 1, len(offset))), []
    rows = rows.holding(rows.read())
    for _, points in rows.blocks():
        true = kernel.tile(probes, points)
        vectors = true.T @ coefficients - offset
        if device:
            for_device.append(vectors)
        else:
            sums[:-1] += kernel.tile(probes, points, np.float32) @ vectors.astype(np.float32)
        sums[:-1] -= true @ vectors
        sums[-1] += squared_norms(vectors.T)
    if device:  # in one product, whose sums are as long as a sweep's
        rectangle = Rectangle(kernel, "float32", device, Rows.of(probes), rows)
        sums[:-1] += rectangle.times_unchecked(np.vstack(for_device))
    return sums


def _norm(sampled: np.ndarray, weights: np.ndarray) -> float:
    """The Frobenius norm of the whole matrix, estimated from these rows and columns of it."""
    largest = np.abs(sampled).max()
    squares = (sampled / (largest or 1)) ** 2
    # A sampled row meets itself once, not as often as it meets the rows that others stand for.
    total = weights @ squares @ weights - squares.diagonal() @ (weights * (weights - 1))
    return float(largest * np.sqrt(max(total, 0)))
