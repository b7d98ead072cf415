"""Kernel k-means, as k-means on a weighted sample of the scores and then one step on all."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveInt

from scalekpca.analyses.base import Analysis, Training
from scalekpca.errors import InputError
from scalekpca.io.writers import Column
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.model.scores import sampled_scores, stream_scores
from scalekpca.operators.projection import Postprocess, Projection
from scalekpca.options import Options
from scalekpca.points import group_sums, squared_distances, squared_norms
from scalekpca.prepare.sampling import Sample, draw_tickets
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.solvers.kmeans import (
    distances_to_centers,
    drawn_centers,
    kmeans,
    moved_centers,
    nearest_centers,
)

_LEAST_SPREAD = 1e-12  # of the scores' variance, below which distances are rounding
_SAMPLE_SIZE, _ROWS_PER_CLUSTER = 10_000, 30  # the least of each that k-means runs on


class ClusteringOptions(Options):
    n_clusters: PositiveInt = Field(description="a whole number, at least 1")
    n_init: PositiveInt = Field(default=10, description="a whole number, at least 1")


@dataclass(frozen=True)
class Clustering(Analysis):
    centers: np.ndarray  # among the scores, the largest cluster's first
    n_init: int

    name, options = "clustering", ClusteringOptions

    @classmethod
    def check(cls, options: ClusteringOptions, training: Training) -> None:
        if options.n_clusters > (n_rows := len(training.rows)):
            raise InputError(
                f"n_clusters={options.n_clusters} is more than the n_samples={n_rows} rows. Ask "
                "for fewer."
            )

    @classmethod
    def planned_columns(cls, options: Any, training: Training, inputs: list[str]) -> list[Column]:
        return _columns(options.n_clusters)

    @classmethod
    def fit(cls, options: Any, model: Model, training: Training) -> tuple[Self, list[str]]:
        seed = training.settings.random_state
        centers, notes = _find_centers(model, training.rows, options, seed, training.session)
        return cls(centers, options.n_init), notes

    @classmethod
    def stored_in(cls, saved: SavedModel) -> Self | None:
        facts = saved.uses.get(cls.name)
        return cls(np.array(facts["centers"]), facts["n_init"]) if facts else None

    @property
    def facts(self) -> dict[str, Any]:
        centers = self.centers.tolist()
        return {"n_clusters": len(centers), "n_init": self.n_init, "centers": centers}

    def columns(self, inputs: list[str]) -> list[Column]:
        return _columns(len(self.centers))

    def steps(self, model: Model) -> list[Postprocess]:
        return [Nearest(self.centers)]


def _columns(n_clusters: int) -> list[Column]:
    return [Column("cluster", tuple(range(n_clusters)))]


@dataclass(frozen=True)
class Nearest:
    """A postprocessing step, from values that end with the scores to the nearest centre."""

    centers: np.ndarray
    width = 1

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        return nearest_centers(values[:, -self.centers.shape[1] :], self.centers)[:, None]


def assigner(model: Model, centers: np.ndarray) -> Projection:
    return replace(model.projection, postprocess=Nearest(centers))


def _find_centers(
    model: Model, rows: Rows, options: ClusteringOptions, seed: int, session: Session
) -> tuple[np.ndarray, list[str]]:
    """The centres among the scores, the largest cluster's first, and warnings."""
    count, rng = options.n_clusters, np.random.default_rng(seed)
    sample = _sample(model, rows, count, rng, session)
    centers = kmeans(*sample, count, options.n_init, rng)
    # Centres that differ only by rounding become one, or they would split equal rows.
    rounding = _LEAST_SPREAD * model.spectrum.eigenvalues.sum() / len(rows)
    alike = squared_distances(centers, centers) <= rounding
    centers = centers[alike.argmax(axis=1)]
    sums, counts = np.zeros_like(centers), np.zeros(count, int)

    def add(_: slice, scores: np.ndarray) -> None:
        nearest = nearest_centers(scores, centers)
        np.add(sums, group_sums(scores, nearest, count), out=sums)
        np.add(counts, np.bincount(nearest, minlength=count), out=counts)

    stream_scores(model, rows, add, session)
    centers = moved_centers(centers, sums, counts)
    centers[counts == 0] = centers[counts.argmax()]  # which wins the tie
    notes = []
    if (found := int((counts > 0).sum())) < count:
        notes.append(f"Only {found} of the {count} clusters have rows: too few scores differ.")
    return centers[np.argsort(-counts, kind="stable")], notes


def _sample(
    model: Model, rows: Rows, count: int, rng: np.random.Generator, session: Session
) -> Sample:
    """Scores drawn by their distance from some rough centres, and by how few have their centre.

    So a cluster is among them however rare it is, if it is far enough out to deserve a centre.
    """
    size = max(_SAMPLE_SIZE, _ROWS_PER_CLUSTER * count)
    indices = np.sort(rng.choice(len(rows), min(len(rows), size), replace=False))
    uniform = Sample(sampled_scores(model, rows, indices, session), np.ones(len(indices)))
    if len(rows) <= size:
        return uniform
    rough = drawn_centers(*uniform, count, rng)
    typical = distances_to_centers(uniform.points, rough).mean() + _LEAST_SPREAD * (
        model.spectrum.eigenvalues.sum() / len(rows) or 1
    )
    fractions = np.bincount(nearest_centers(uniform.points, rough), minlength=count) / size
    rarity = 1 / (count * np.maximum(fractions, 1 / size))
    seed, kept = int(rng.integers(2**63)), np.empty((0, 2 + rough.shape[1]))

    def draw(span: slice, scores: np.ndarray) -> None:
        nonlocal kept
        nearest = nearest_centers(scores, rough)
        importance = squared_norms(scores - rough[nearest]) + typical * rarity[nearest]
        priorities = importance / draw_tickets(seed, span.start, len(scores))
        contend = priorities > (kept[0, 0] if len(kept) > size else 0)
        kept = np.vstack([kept, np.c_[priorities[contend], importance[contend], scores[contend]]])
        kept = kept[np.argsort(kept[:, 0])[-size - 1 :]]

    stream_scores(model, rows, draw, session)
    # Priority sampling: the first row that was not drawn gives the others' chances.
    return Sample(kept[1:, 2:], np.maximum(kept[0, 0] / kept[1:, 1], 1))
