"""From scores back to the input's units: exactly for the linear kernel, and otherwise learned.

Under the linear kernel, x = mean + Σ score · axis. Otherwise, with Z the scores of a sample and
X its centred rows, kernel ridge regression gives

    x(z) = intercept + k(z, Z) (Kc(Z, Z) + alpha I)⁻¹ X.

Of few rows, all form the basis Z. Of more, the same regression runs on landmarks' features.
"""

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.errors import InputError
from scalekpca.kernels import RBF, Kernel, Linear
from scalekpca.kernels.base import Data
from scalekpca.lowrank.feature_map import FeatureMap
from scalekpca.model.fitted import Model
from scalekpca.model.scores import sampled_scores
from scalekpca.operators.projection import Projection
from scalekpca.points import squared_norms, typical_row
from scalekpca.prepare.sampling import take
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.rates import FLOAT64_BYTES
from scalekpca.runtime.session import Session
from scalekpca.solvers.ridge import solve_dense_ridge
from scalekpca.tiling import FEW_ROWS, spans

_ROWS, _LANDMARKS = 20_000, 1000  # the most that the regression uses
_TRIAL_ROWS = 500  # on which the width and alpha are chosen
_CELLS = 2**24  # of the sample, which then takes 134 MB
_WIDTHS = (1 / 8, 1 / 2, 2)  # to try, as multiples of the median rule's gamma
_ALPHAS = np.logspace(-7, 1, 9)
_LEAST_ALPHA, _LEAST_FREEDOM = 1e-10, 1e-12  # keep the leave-one-out error from dividing by zero
_READ_ROWS, _TILE_ROWS = 8192, 1024  # taken at a time, to bound memory


def loadings(projection: Projection) -> np.ndarray:
    """Under the linear kernel, the direction in scaled units that gives each of the values."""
    basis, total = projection.basis, np.zeros((projection.n_features, projection.width))
    for span in basis.spans(_READ_ROWS):
        for block, points in basis.part(span).blocks():
            total += points.T @ projection.weights[span][block]
    return total.T


def exact_inverse(model: Model) -> Projection:
    directions = loadings(model.with_mean_term)
    identity = Rows.of(np.eye(len(directions) - 1))
    return _unscaled(Linear(), identity, directions[1:], directions[0], model.projection.scaling)


def require_invertible(rows: Rows, settings: Settings, session: Session) -> None:
    """Refuse, before the fit, an inverse that cannot be learned after it."""
    if settings.formula.is_precomputed:
        raise InputError("A precomputed kernel has no input to return to, so it has no inverse.")
    if rows.is_sparse:
        raise InputError(
            f"The inverse of sparse rows of {rows.n_features:,} features would be dense. Make "
            "them dense first, or do without it."
        )
    session.resources().require("Learning the inverse", _memory(rows))


def _sample_size(rows: Rows) -> int:
    return min(len(rows), _ROWS, max(FEW_ROWS, _CELLS // rows.n_features))


def _memory(rows: Rows) -> int:
    n_sampled = _sample_size(rows)
    side = n_sampled if n_sampled <= FEW_ROWS else 2 * _LANDMARKS
    sample = 2 * n_sampled * rows.n_features  # raw and scaled
    matrices = 4 * side**2
    return FLOAT64_BYTES * (sample + matrices)


def learn_inverse(model: Model, rows: Rows, settings: Settings, session: Session) -> Projection:
    """Kernel ridge regression with an intercept, from the scores of a sample to its rows."""
    rng, size = np.random.default_rng(settings.random_state), _sample_size(rows)
    indices = np.sort(rng.choice(len(rows), size, replace=False))
    raw = take(rows.scaled(Scaling()), indices, session)
    scores = sampled_scores(model, rows, indices, session, raw)
    targets = model.projection.scaling(raw)
    del raw
    targets -= (mean := targets.mean(axis=0))

    # With a given alpha, the kernel is the model's own, as in scikit-learn.
    own, order = model.projection.kernel, rng.permutation(size)
    usable = isinstance(settings.kernel, str) and (own.positive or size <= FEW_ROWS)
    if settings.alpha != "auto" and usable:
        kernel = own.with_baseline(0.0)
        alpha = settings.alpha
    else:
        alphas = _ALPHAS if settings.alpha == "auto" else np.array([settings.alpha])
        kernel, alpha = _tuned(scores[order[:_TRIAL_ROWS]], targets[order[:_TRIAL_ROWS]], alphas)
    if size <= FEW_ROWS:
        basis, weights = scores, _dual(kernel, scores, targets, alpha)
    else:
        basis, weights = _on_landmarks(
            kernel, scores, scores[order[: _LANDMARKS // 2]], targets, alpha
        )
    sums = sum(kernel.tile(scores[span], basis).sum(axis=0) for span in spans(size, _TILE_ROWS))
    intercept = mean - sums / size @ weights
    return _unscaled(kernel, Rows.of(basis), weights, intercept, model.projection.scaling)


def _tuned(scores: np.ndarray, targets: np.ndarray, alphas: np.ndarray) -> tuple[Kernel, float]:
    """The RBF kernel and ridge that best predict each row when it is left out."""
    usual = RBF("median").resolved(Data(scores, 0.0, Scaling())).gamma
    n, trials = len(scores), []
    for kernel in (RBF(usual * factor) for factor in _WIDTHS):
        values, vectors = np.linalg.eigh(center_sample(kernel.tile(scores, scores), np.ones(n)))
        values, along = np.maximum(values, 0), vectors.T @ (targets - targets.mean(axis=0))
        for alpha in np.maximum(alphas, _LEAST_ALPHA):
            left = alpha / (values + alpha)
            freedom = np.maximum(vectors**2 @ left - 1 / n, _LEAST_FREEDOM)
            error = squared_norms((vectors * left) @ along) @ freedom**-2
            trials.append((error, kernel, float(alpha)))
    return min(trials, key=lambda trial: trial[0])[1:]


def _dual(kernel: Kernel, scores: np.ndarray, targets: np.ndarray, alpha: float) -> np.ndarray:
    matrix = center_sample(kernel.tile(scores, scores), np.ones(len(scores)))
    weights = solve_dense_ridge(matrix, targets, alpha)
    return weights - weights.mean(axis=0)


def _on_landmarks(
    kernel: Kernel, scores: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    features = FeatureMap.at(kernel, typical_row(landmarks)).extended(landmarks)
    for _ in range(2):  # the tails, which a random draw misses
        left = np.concatenate(
            [features.unexplained(scores[s]) for s in spans(len(scores), _TILE_ROWS)]
        )
        features = features.extended(scores[np.argsort(-left)[: _LANDMARKS // 4]])
    rank = features.rank
    sums, gram, cross = np.zeros(rank), np.zeros((rank, rank)), np.zeros((rank, targets.shape[1]))
    for span in spans(len(scores), _TILE_ROWS):
        block = features(scores[span])
        sums += block.sum(axis=0)
        gram += block.T @ block
        cross += block.T @ targets[span]
    gram -= np.outer(sums, sums) / len(scores)
    return features.basis, features.whitening @ solve_dense_ridge(gram, cross, alpha)


def _unscaled(
    kernel: Kernel, basis: Rows, weights: np.ndarray, intercept: np.ndarray, scaling: Scaling
) -> Projection:
    return Projection(kernel, Scaling(), basis, weights * scaling.units, -scaling.undone(intercept))
