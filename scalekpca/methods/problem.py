"""From settings and raw rows to a definite kernel on scaled rows."""

import uuid
from dataclasses import dataclass, replace

import numpy as np

from scalekpca.data.rows import Rows, Scaling
from scalekpca.kernels import RBF, Cosine, Kernel, Linear, Pairwise, Polynomial, Sigmoid
from scalekpca.methods.extent import Extent
from scalekpca.methods.fingerprint import fingerprint
from scalekpca.methods.settings import Settings
from scalekpca.methods.survey import survey
from scalekpca.points import distinct_distances, typical_row
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import Checkpoints, digest

_DECIDE_THE_KERNEL = ("kernel", "gamma", "degree", "coef0", "standardize", "random_state")


@dataclass(frozen=True)
class Problem:
    rows: Rows  # with their scaling
    kernel: Kernel
    gamma: float
    shift: np.ndarray  # taken from the scaled rows, where centring makes that harmless
    sample: np.ndarray  # scaled rows, drawn uniformly
    identity: str  # a digest of all that the kernel matrix depends on
    checkpoints: Checkpoints
    constant: bool
    extent: Extent
    notes: tuple[str, ...]


def pose(rows: Rows, settings: Settings, rng: np.random.Generator, session: Session) -> Problem:
    seen = survey(rows, rng, session)
    # What a function does cannot be fingerprinted, so nothing kept for one is used again.
    reusable = session.work_dir.named and not callable(settings.kernel)
    content = fingerprint(rows, session) if reusable else uuid.uuid4().hex
    recipe = [getattr(settings, name) for name in _DECIDE_THE_KERNEL]
    checkpoints = session.work_dir.fit_checkpoints(digest(content, *recipe))
    # Their last bits depend on how the rows were cut into tasks, and must not change on a rerun.
    mean, variance = checkpoints.remember("moments", lambda: (seen.mean, seen.variance))
    scaling = Scaling()
    if settings.standardize:
        deviation = np.sqrt(variance)
        # A column that varies only by rounding is constant, and is left unscaled.
        scale = np.where(deviation > 4 * np.finfo(float).eps * np.abs(mean), deviation, 1)
        scaling, mean, variance = Scaling(mean, scale), 0 * mean, variance / scale**2

    sample = scaling(seen.sample)
    distances = np.empty(0)
    if settings.kernel == "rbf":
        distances = distinct_distances(sample if settings.gamma == "median" else sample[:128])
    gamma = _gamma(settings, mean, variance, distances)
    kernel = build_kernel(settings, gamma)

    notes = []
    constant = not seen.variance.any()
    if constant:
        notes.append("The data is constant: all rows are equal, so every component is zero.")
    if isinstance(kernel, RBF):
        similarity = np.exp(-gamma * distances).mean() if distances.size else 1.0
        kernel = replace(kernel, offset=float(similarity > 0.5))
        if similarity * len(rows) < 0.1:
            notes.append(
                f"gamma={gamma:.3g} is too large: most rows resemble no other, so the kernel is "
                f"nearly the identity. Try gamma='median', about {1 / np.median(distances):.3g}."
            )

    shift = np.zeros(rows.n_features)
    if (
        kernel.shift_invariant and not rows.is_sparse
    ):  # by the median, since one outlier ruins a mean
        center = typical_row(seen.sample)[0]
        shift, scaling = scaling(center), replace(scaling, center=center)
    return Problem(
        rows.scaled(scaling),
        kernel,
        gamma,
        shift,
        scaling(seen.sample),
        digest(content, kernel, scaling.center, scaling.scale),
        checkpoints,
        constant,
        Extent.of(seen),
        tuple(notes),
    )


def build_kernel(settings: Settings, gamma: float) -> Kernel:
    if callable(settings.kernel):
        return Pairwise(settings.kernel, settings.kernel_params or {})
    return {
        "linear": Linear(),
        "cosine": Cosine(),
        "rbf": RBF(gamma),
        "poly": Polynomial(gamma, settings.coef0, settings.degree),
        "sigmoid": Sigmoid(gamma, settings.coef0),
    }[settings.kernel]


def _gamma(
    settings: Settings, mean: np.ndarray, variance: np.ndarray, distances: np.ndarray
) -> float:
    if settings.gamma is None:
        return 1 / len(mean)
    if not isinstance(settings.gamma, str):
        return settings.gamma
    if settings.gamma == "median" and distances.size:
        return float(1 / np.median(distances))
    overall_variance = variance.mean() + mean.var()
    return float(1 / (len(mean) * overall_variance)) if overall_variance > 0 else 1.0
