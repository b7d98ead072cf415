"""Checking a precomputed kernel matrix in one pass, and measuring what its solve needs."""

import uuid
from dataclasses import dataclass
from functools import partial

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.decomposition.exact.solving import KernelMatrix
from scalekpca.errors import InputError
from scalekpca.kernels import Precomputed
from scalekpca.operators.base import Centered
from scalekpca.operators.precomputed import PrecomputedKernel, bands
from scalekpca.points import is_sparse
from scalekpca.prepare.fingerprint import fingerprint
from scalekpca.prepare.precision import Precision, Rounding, float64_noise, in_float32_range
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.statistics import within
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import Rows, require_finite
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import digest
from scalekpca.tiling import spans

_DISTANCES = "The diagonal is zero. If these are distances, give exp(-gamma * distances) instead."
_SAMPLE_SIZE = 400  # rows, whose part of the matrix gives a rough spectrum
_ASYMMETRY = 1e-5  # relative; more than rounding to float32 or six decimals leaves
_STORED_ROUNDINGS = 4  # times float32's, allowed for in a matrix that was stored in it
_CACHED_CELLS, _LEAST_BLOCK_ROWS = 2**16, 4  # of a block, which is read several times over
_SUSPECT_SQUARES = 1e280  # a sum this large, or NaN, calls for a look at each entry


def stand_in(rows: Rows, settings: Settings, session: Session) -> Rows:
    """The training rows' numbers, which serve as the basis. Refuses what cannot work."""
    if len(rows) != rows.n_features:
        require_finite(rows.part(slice(0, 1)).read(), 0)  # scikit-learn names this fault first
        raise InputError(
            f"A precomputed kernel must be a square matrix, but this is {len(rows):,} x "
            f"{rows.n_features:,}. Give the kernel of the training rows with themselves."
        )
    if settings.standardize:
        raise InputError("A precomputed kernel cannot be standardized. Set standardize to false.")
    if session.compute.kernel_storage != "auto":
        raise InputError("A precomputed kernel is read where it is. Set kernel_storage to 'auto'.")
    session.resources().require_chunks_fit(bands(rows)[0][1])
    return Rows.of(np.arange(len(rows))[:, None])


@dataclass
class _MatrixSums:
    product: np.ndarray  # K @ probes
    mirrored: np.ndarray  # K.T @ the second
    in_float32: np.ndarray
    sampled: np.ndarray
    trace: float = 0.0
    squares: float = 0.0


def prepare_precomputed(
    rows: Rows, basis: Rows, rng: np.random.Generator, session: Session
) -> tuple[Problem, KernelMatrix]:
    n = len(rows)
    indices = np.sort(rng.choice(n, min(n, _SAMPLE_SIZE), replace=False))
    probes = np.c_[np.ones(n), rng.standard_normal(n)] / np.sqrt(n)
    sums = _MatrixSums(0 * probes, np.zeros(n), 0 * probes, np.zeros((len(indices),) * 2))

    def add(columns: slice, span: slice, part: _MatrixSums) -> None:
        sums.product[span] += part.product
        sums.in_float32[span] += part.in_float32
        sums.mirrored[columns] += part.mirrored
        sums.sampled[np.ix_(within(indices, span), within(indices, columns))] = part.sampled
        sums.trace, sums.squares = sums.trace + part.trace, sums.squares + part.squares

    for columns, band in bands(rows):
        arguments = (columns, probes, indices)
        session.stream("Reading", _inspect, band, arguments, partial(add, columns))

    size, skew = np.sqrt(sums.squares), np.abs(sums.product[:, 1] - sums.mirrored)
    if np.linalg.norm(skew) > _ASYMMETRY * size / np.sqrt(n):
        raise InputError(
            f"The precomputed kernel is not symmetric: row {skew.argmax()} differs from that "
            "column (counting from 0). Check the order of both, or give (K + K.T) / 2."
        )
    # What the matrix lost in being stored is no part of the kernel either.
    single = rows.array.dtype.kind == "f" and rows.array.dtype.itemsize <= 4
    stored = _STORED_ROUNDINGS * np.finfo(np.float32).eps * size / np.sqrt(n) if single else 0.0
    noise64 = float64_noise(size) + stored + np.linalg.norm(skew)
    noise: dict[Precision, float] = {"float32": np.inf, "float64": noise64}
    if single and in_float32_range(size):
        measured = np.linalg.norm(sums.in_float32 - sums.product, axis=0).max()
        noise["float32"] = noise64 + measured + float(np.finfo(np.float32).eps) * size
    weights = np.full(len(indices), n / len(indices))
    spectrum = np.linalg.eigvalsh(center_sample(sums.sampled, weights))[::-1]

    content = uuid.uuid4().hex
    if session.work_dir.named:
        content = digest(*(fingerprint(band, session) for _, band in bands(rows)))
    nothing = np.empty(0)
    problem = Problem(
        rows=basis,
        kernel=Precomputed(),
        gamma=1 / n,
        shift=nothing,
        sample=nothing,
        identity=content,
        checkpoints=session.work_dir.fit_checkpoints(content),
        constant=False,
        training_range=TrainingRange(nothing, nothing, nothing),
        notes=(_DISTANCES,) if size and not sums.trace else (),
    )
    row_means = sums.product[:, 0] / np.sqrt(n)
    return problem, KernelMatrix(
        Rounding(noise, 0.0, spectrum),
        sums.trace,
        lambda: sums.sampled,
        lambda plan: Centered(PrecomputedKernel(rows, plan.precision, session), row_means),
    )


def _inspect(rows: Rows, columns: slice, probes: np.ndarray, indices: np.ndarray) -> _MatrixSums:
    raw = rows.read()
    sampled = raw[indices[within(indices, rows)] - rows.start]
    sampled = sampled[:, indices[within(indices, columns)] - columns.start]
    sums = _MatrixSums(
        product=np.zeros((len(rows), 2)),
        mirrored=np.zeros(rows.n_features),
        in_float32=np.zeros((len(rows), 2)),
        sampled=sampled.toarray() if is_sparse(sampled) else sampled,
        trace=float(raw.diagonal(rows.start - columns.start).astype(np.float64).sum()),
    )
    if raw.dtype == np.float32:
        sums.in_float32 = raw @ probes[columns].astype(np.float32)
    height = max(_LEAST_BLOCK_ROWS, _CACHED_CELLS // rows.n_features)
    across, down = probes[columns].T.copy(), probes[rows.start : rows.stop, 1].copy()
    for span in spans(len(rows), len(rows) if is_sparse(raw) else height):
        block = raw[span].astype(np.float64, copy=False)
        for place, probe in enumerate(across):
            sums.product[span, place] = block @ probe
        sums.mirrored += block.T @ down[span]
        cells = block.data if is_sparse(block) else block.reshape(-1)
        sums.squares += float(cells @ cells)
    if not sums.squares < _SUSPECT_SQUARES:
        require_finite(raw, rows.start, columns.start)
    return sums
