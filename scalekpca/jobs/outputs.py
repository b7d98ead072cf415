"""The columns that a saved model gives for each row: its scores, and what its uses add."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from scalekpca.analyses.clustering import Nearest
from scalekpca.analyses.fisher.discriminant import Probabilities
from scalekpca.analyses.fisher.fit import probabilities
from scalekpca.analyses.monitoring.contributions import Contributions
from scalekpca.analyses.monitoring.limits import Limits, Statistics
from scalekpca.analyses.preimage import Denoised
from scalekpca.io.writers import Column, score_names
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import MarksChanges, Postprocess, Projection
from scalekpca.rows.source import Rows


@dataclass(frozen=True)
class Outputs:
    projections: list[Projection]
    columns: list[Column]
    recipe: Any  # what else decides them, as plain data
    needs_mean_term: bool = False  # the first projection gives more than the scores

    @classmethod
    def of(cls, saved: SavedModel) -> "Outputs":
        if saved.estimator == "fisher":
            return _of_fisher(saved)
        own = _of_components(saved)
        if saved.fisher is None:
            return own
        more = _of_fisher(saved.fisher)
        projections, columns = own.projections + more.projections, own.columns + more.columns
        return cls(projections, columns, [own.recipe, more.recipe], own.needs_mean_term)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def only_scores(self) -> bool:
        return all(projection.postprocess is None for projection in self.projections)

    @property
    def sizes(self) -> dict[str, int]:
        work = sum(projection.sizes["work"] for projection in self.projections)
        return {"width": len(self.columns), "work": work}

    def apply(self, rows: Rows, known: np.ndarray | None = None) -> np.ndarray:
        """`known` are the first projection's values for these rows, if at hand."""
        first, *others = self.projections
        if not others:
            return first.apply(rows, known)
        rows = rows.holding(rows.read())
        return np.hstack([first.apply(rows, known), *(other.apply(rows) for other in others)])


def input_names(saved: SavedModel) -> list[str]:
    numbered = [f"column{index + 1}" for index in range(saved.model.projection.n_features)]
    return saved.layout.columns or numbered


def _of_components(saved: SavedModel) -> Outputs:
    model, uses, count = saved.model, saved.uses, len(saved.model.eigenvalues)
    columns = [Column(name) for name in score_names(count)]
    finishes: list[Postprocess] = []
    if "monitor" in uses:
        limits = Limits(**uses["monitor"])
        finishes.append(Statistics.of(model, limits))
        columns += [Column("t2"), Column("spe"), Column("alarm", (False, True))]
    if "contributions" in uses:
        finishes.append(replace(Contributions.of(model, limits), only_alarms=True))
        columns += [Column(f"contribution_{name}") for name in input_names(saved)]
    if "clustering" in uses:
        centers = np.array(uses["clustering"]["centers"])
        finishes.append(Nearest(centers))
        columns.append(Column("cluster", tuple(range(len(centers)))))
    if "denoise" in uses:
        finishes.append(Denoised.of(model))
        columns += [Column(f"denoised_{name}") for name in input_names(saved)]
        columns.append(Column("far", (False, True)))
    if not finishes:
        return Outputs([model.projection], columns, None)
    needs_mean_term = bool(uses.keys() - {"clustering"})
    projection = model.with_mean_term if needs_mean_term else model.projection
    return Outputs(
        [replace(projection, postprocess=_AfterValues(count, finishes))],
        columns,
        [uses, saved.settings.alpha],
        needs_mean_term,
    )


def _of_fisher(saved: SavedModel) -> Outputs:
    facts = saved.uses["fisher"]
    count = len(saved.model.eigenvalues[: facts["settings"]["n_components"]])
    columns = [Column(f"fisher{index + 1}") for index in range(count)]
    columns += [Column("predicted", tuple(map(str, facts["classes"]))), Column("probability")]
    finish = _Classified(count, probabilities(facts))
    return Outputs([replace(saved.model.projection, postprocess=finish)], columns, facts)


@dataclass(frozen=True)
class _AfterValues:
    """The last `count` values, and then what each finish gives."""

    count: int
    finishes: list[Postprocess]

    @property
    def width(self) -> int:
        return self.count + sum(finish.width for finish in self.finishes)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        finished = [finish(points, values) for finish in self.finishes]
        return np.hstack([values[:, -self.count :], *finished])

    def mark(self, outputs: np.ndarray, changed: np.ndarray) -> None:
        edges = accumulate((finish.width for finish in self.finishes), initial=self.count)
        for finish, (start, stop) in zip(self.finishes, pairwise(edges), strict=True):
            if isinstance(finish, MarksChanges):
                finish.mark(outputs[:, start:stop], changed)


@dataclass(frozen=True)
class _Classified:
    """The first `count` coordinates, the likeliest class, and its probability."""

    count: int
    probabilities: Probabilities

    @property
    def width(self) -> int:
        return self.count + 2

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        chances = self.probabilities(points, values)
        return np.column_stack(
            [values[:, : self.count], chances.argmax(axis=1), chances.max(axis=1)]
        )
