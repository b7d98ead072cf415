"""Exact kernel values at a few held-out rows, to show what the sketch's axes leave out.

A row's values are its mean kernel term l and its coordinates c. The remainder

    E(x, y) = k(x, y) - l(x) - l(y) - c(x)·c(y)

is positive semi-definite. For each probe p, the pass sums E(p, y) (1, c(y)) over sampled rows y,
each divided by its chance of being drawn. That gives Ev at the probes for the eigenvectors v.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.decomposition.nystrom.plan import NystromPlan
from scalekpca.lowrank.moments import distances_from_axes
from scalekpca.lowrank.sketch import Sketch
from scalekpca.operators.projection import Projection
from scalekpca.prepare.sampling import draw_tickets
from scalekpca.rows.source import Rows

_PROBE_ALL_UP_TO = 1500  # rows in the data, for which every held-out one is a probe


@dataclass(frozen=True)
class Probes:
    projection: Projection  # with the probes as its basis, and no weights
    values: np.ndarray
    weights: np.ndarray  # how many rows each stands for
    scales: np.ndarray  # turn the checked coordinates' squares into a leverage that averages 1
    distance: float  # the rows' mean squared distance from the axes
    rate: float  # the least chance that a row meets them
    seed: int

    @classmethod
    def draw(
        cls,
        sketch: Sketch,
        projection: Projection,
        held_out: np.ndarray,
        checked: int,
        plan: NystromPlan,
        rng: np.random.Generator,
    ) -> "Probes":
        """From rows with the values `held_out`: those that stand out, and some of all the rest."""
        (points, weights), n = sketch.held_out, len(plan.rows)
        scales = n / checked / sketch.variances[:checked] if checked else np.empty(0)
        leverage = held_out[:, 1 : 1 + checked] ** 2 @ scales
        fractions = np.zeros(len(weights))
        importances = 1, leverage, sketch.unexplained, np.sqrt(leverage * sketch.unexplained)
        for importance in importances:
            mass = weights * importance
            fractions += mass / (len(importances) * mass.sum() or 1)
        chances = np.minimum(plan.probes * fractions, 1)
        if weights.sum() <= _PROBE_ALL_UP_TO:
            chances[:] = 1
        drawn = rng.random(len(chances)) < chances
        distances = distances_from_axes(projection.kernel.diagonal(points), held_out)
        return cls(
            replace(
                projection,
                basis=Rows.of(points[drawn]),
                weights=np.empty((drawn.sum(), 0)),
                offset=np.empty(0),
            ),
            held_out[drawn],
            weights[drawn] / chances[drawn],
            scales,
            float(np.average(abs(distances), weights=weights)) or np.inf,
            min(plan.rows_against_probes / n, 1),
            int(rng.integers(2**63)),
        )

    def __call__(
        self, first_row: int, points: np.ndarray, values: np.ndarray, distances: np.ndarray
    ) -> np.ndarray:
        """The remainder from the probes to these rows, times 1 and each checked coordinate.

        It is small, so a sample of the rows serves, if that favours those whose terms can be large.
        """
        checked = values[:, 1 : 1 + len(self.scales)]
        unusual = np.maximum(checked**2 @ self.scales, distances / self.distance)
        chances = np.clip(self.rate * unusual, self.rate, 1)
        drawn = np.flatnonzero(draw_tickets(self.seed, first_row, len(points)) <= chances)
        vectors = np.c_[np.ones(len(drawn)), checked[drawn]] / chances[drawn, None]
        sums = values[drawn].T @ vectors
        modelled = self.values[:, :1] * column_sums(vectors) + sums[0]
        modelled += self.values[:, 1:] @ sums[1:]
        return self.projection.basis_sums(points[drawn], vectors) - modelled
