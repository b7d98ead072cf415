"""Kernel k-means, as mini-batch k-means on the scores while they stream past."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, PositiveInt

from scalekpca.data.rows import Rows
from scalekpca.errors import InputError
from scalekpca.methods.model import Model
from scalekpca.methods.scoring import sampled_scores, stream_scores
from scalekpca.operators.expansion import Expansion
from scalekpca.options import Options
from scalekpca.points import group_sums, squared_distances, squared_norms
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_SAMPLE_SIZE, _BATCH = 10_000, 4096


class Clustering(Options):
    n_clusters: PositiveInt = Field(description="a whole number, at least 1")
    n_init: PositiveInt = Field(default=10, description="a whole number, at least 1")

    def require_rows(self, n_rows: int) -> None:
        if self.n_clusters > n_rows:
            raise InputError(
                f"n_clusters={self.n_clusters} is more than the n_samples={n_rows} rows. Ask for "
                "fewer."
            )


@dataclass(frozen=True)
class Nearest:
    """Finishes values that end with the scores as the number of the nearest centre."""

    centers: np.ndarray
    width = 1

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        closeness = values[:, -self.centers.shape[1] :] @ self.centers.T
        closeness -= squared_norms(self.centers) / 2
        return closeness.argmax(axis=1)[:, None]


def assigner(model: Model, centers: np.ndarray) -> Expansion:
    return replace(model.expansion, finish=Nearest(centers))


def find_centers(
    model: Model, rows: Rows, options: Clustering, seed: int, session: Session
) -> tuple[np.ndarray, list[str]]:
    """The centres among the scores, the largest cluster's first, and warnings."""
    from sklearn.cluster import KMeans

    count, rng = options.n_clusters, np.random.default_rng(seed)
    size = min(len(rows), max(_SAMPLE_SIZE, 30 * count))
    sample = sampled_scores(model, rows, np.sort(rng.choice(len(rows), size, False)), session)
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which are reported below
        start = KMeans(count, n_init=options.n_init, random_state=seed % 2**32).fit(sample)
    centers = start.cluster_centers_
    # Centres that differ only by rounding become one, or they would split equal rows.
    alike = squared_distances(centers, centers) <= 1e-12 * squared_norms(sample).mean()
    centers = centers[alike.argmax(axis=1)]
    counts = np.bincount(Nearest(centers)(sample, sample)[:, 0], minlength=count)

    if size < len(rows):
        # The sample holds the centres steady at first, so that sorted rows cannot drag them.
        prior = counts * (len(rows) / size) + 1e-9
        anchored, sums, counts = centers * prior[:, None], np.zeros_like(centers), 0 * counts

        def update(_: slice, scores: np.ndarray) -> None:
            nonlocal centers, sums, counts
            for span in spans(len(scores), _BATCH):
                nearest = Nearest(centers)(scores[span], scores[span])[:, 0]
                sums += group_sums(scores[span], nearest, count)
                counts += np.bincount(nearest, minlength=count)
                centers = (anchored + sums) / (prior + counts)[:, None]

        stream_scores(model, rows, update, session)
        centers = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], centers)
    notes = []
    if (found := int((counts > 0).sum())) < count:
        notes.append(f"Only {found} of the {count} clusters have rows: too few scores differ.")
    return centers[np.argsort(-counts, kind="stable")], notes
