"""From a regression on the classes' indicators to discriminant coordinates and probabilities.

With Y the indicators and F the centred features, the ridge coefficients B = (F'F + a I)^-1 F'Y
span the directions that maximise between-class over (within-class + a I) scatter.

A row with the leverage h and the fitted value f gets (f - h y) / (1 - h) from a fit without it.
At the coordinates z, a class's probability goes as exp(bias - sharpness |z - centroid|² / 2).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from scalekpca.points import squared_norms
from scalekpca.runtime.executor import blas_threads

_SHARPNESS = 2.0 ** -np.arange(0, 14, 0.5)  # to try, from 1 down, until the loss rises
_LEAST_LOG_FACTOR = -20  # by which calibration may lower the sharpness
_BIAS_PULL = 0.05  # of one row's weight, which draws a class's bias towards its log prior
_SHARE_ROUNDING = 1e-12  # keeps a between-class share of the variance away from 0 and 1
_TIED = 1e-6  # centroids this close in size tie for a coordinate's sign
_MOST_LEVERAGE = 1 - 1e-9  # so that 1 - leverage can be divided by
_LOSS_DIGITS = 9  # to which losses are compared


@dataclass(frozen=True)
class Probabilities:
    """A postprocessing step for coordinates in which each class is normal around its centroid."""

    centroids: np.ndarray
    biases: np.ndarray  # the log priors, unless calibrated
    sharpness: float = 1.0  # below 1 where training rows lie closer together than new ones

    @property
    def width(self) -> int:
        return len(self.centroids)

    def logits(self, values: np.ndarray) -> np.ndarray:
        constants = self.biases - self.sharpness * squared_norms(self.centroids) / 2
        return values @ (self.sharpness * self.centroids.T) + constants

    def __call__(self, points: Any, values: np.ndarray) -> np.ndarray:
        logits = self.logits(values)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def calibrated(
        self, values: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> "Probabilities":
        """The sharpness and biases that make these left-out rows likeliest.

        A rare class spreads far more than the others, which the priors alone do not allow for.
        """
        from scipy.optimize import minimize

        plain = replace(self, biases=0 * self.biases).logits(values)
        indicators = np.eye(self.width)[codes]
        pull = _BIAS_PULL * np.bincount(codes, weights) / np.bincount(codes)

        def loss(changes: np.ndarray) -> tuple[float, np.ndarray]:
            factor, shifts = np.exp(changes[0]), changes[1:]
            logs = log_softmax(factor * plain + self.biases + shifts, axis=1)
            errors = weights[:, None] * (np.exp(logs) - indicators)
            total = pull @ shifts**2 / 2 - weights @ (logs * indicators).sum(axis=1)
            return total, np.r_[factor * (errors * plain).sum(), errors.sum(axis=0) + pull * shifts]

        bounds = [(_LEAST_LOG_FACTOR, -np.log(self.sharpness))] + [(None, None)] * self.width
        with blas_threads(1):
            found = minimize(loss, np.zeros(self.width + 1), jac=True, bounds=bounds).x
        return replace(
            self, biases=self.biases + found[1:], sharpness=float(self.sharpness * np.exp(found[0]))
        )


class Discriminant(NamedTuple):
    rotation: np.ndarray  # from the regression's values to coordinates
    ratios: np.ndarray  # of between-class to within-class variance, for each coordinate
    probabilities: Probabilities

    @classmethod
    def of(cls, fitted: np.ndarray, counts: np.ndarray, priors: np.ndarray) -> "Discriminant":
        """`fitted` is Y'FB: each class's sum of the regression's values."""
        roots = np.sqrt(counts)
        shares, axes = np.linalg.eigh((fitted + fitted.T) / 2 / np.outer(roots, roots))
        shares, axes = np.clip(shares[:0:-1], 0, 1 - _SHARE_ROUNDING), axes[:, :0:-1]
        within = np.where(shares > _SHARE_ROUNDING, shares * (1 - shares) / counts.sum(), np.inf)
        rotation = axes / roots[:, None] / np.sqrt(within)
        centroids = fitted @ rotation / counts[:, None]
        sizes = np.abs(centroids)
        leaders = (sizes >= (1 - _TIED) * sizes.max(axis=0)).argmax(axis=0)
        signs = np.where(centroids[leaders, range(len(shares))] < 0, -1, 1)
        probabilities = Probabilities(centroids * signs, np.log(priors))
        return cls(rotation * signs, shares / (1 - shares), probabilities)


class Trial(NamedTuple):
    loss: float
    alpha: float
    discriminant: Discriminant
    left_out: np.ndarray  # each sampled row's coordinates under a fit without it

    def confusion(self, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        logits = self.discriminant.probabilities.logits(self.left_out)
        alone = np.flatnonzero(counts[codes] == 1)  # without such a row, its class is unknown
        logits[alone, codes[alone]] = -np.inf
        confusion = np.zeros((len(counts),) * 2, int)
        np.add.at(confusion, (codes, logits.argmax(axis=1)), 1)
        return confusion


@dataclass(frozen=True)
class Regression:
    """Ridge regression for any alpha, along the principal axes of the features."""

    variances: np.ndarray  # summed over rows
    axes: np.ndarray
    cross: np.ndarray  # F'Y along the axes
    counts: np.ndarray
    priors: np.ndarray

    def coefficients(self, alpha: float) -> np.ndarray:
        return self.cross / (self.variances + alpha)[:, None]

    def leave_one_out(
        self, features: np.ndarray, codes: np.ndarray, alphas: np.ndarray, calibrate: bool
    ) -> Trial:
        """The best of these alphas, by what each sampled row would get from a fit without it."""
        n, along = self.counts.sum(), features @ self.axes
        indicators = np.eye(len(self.counts))[codes]
        targets, squares = indicators - self.counts / n, along**2
        # A rare class must not vanish from the loss, nor a few of its rows decide it.
        weights = (np.sqrt(self.priors) / np.bincount(codes))[codes]
        trials: list[Trial] = []
        for alpha in alphas:
            coefficients = self.coefficients(alpha)
            found = Discriminant.of(self.cross.T @ coefficients, self.counts, self.priors)
            leverage = squares @ (1 / (self.variances + alpha)) + 1 / n
            leverage = np.minimum(leverage, _MOST_LEVERAGE)[:, None]
            left_out = (along @ coefficients - leverage * targets) / (1 - leverage) @ found.rotation
            for sharpness in _SHARPNESS if calibrate else [1.0]:
                rule = replace(found.probabilities, sharpness=float(sharpness))
                chances = rule(None, left_out)
                loss = float(weights @ squared_norms(chances - indicators))
                if trials and trials[-1].alpha == alpha and loss > trials[-1].loss:
                    break
                trials.append(Trial(loss, alpha, found._replace(probabilities=rule), left_out))
        # Of tied trials, the smoothest wins.
        best = min(reversed(trials), key=lambda trial: round(trial.loss, _LOSS_DIGITS))
        if not calibrate:
            return best
        weights = (len(codes) * self.priors / np.bincount(codes))[codes]
        rule = best.discriminant.probabilities.calibrated(best.left_out, codes, weights)
        return best._replace(discriminant=best.discriminant._replace(probabilities=rule))
