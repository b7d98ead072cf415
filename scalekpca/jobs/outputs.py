"""The columns that a saved model gives for each row: its scores, and what its uses add."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from scalekpca.analyses.registry import stored_analyses
from scalekpca.io.writers import Column, score_names
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import MarksChanges, Postprocess, Projection
from scalekpca.rows.names import default_names
from scalekpca.rows.source import Rows


@dataclass(frozen=True)
class Outputs:
    projections: list[Projection]
    columns: list[Column]
    recipe: Any  # what else decides them, as plain data
    needs_mean_term: bool = False  # the first projection gives more than the scores

    @classmethod
    def of(cls, saved: SavedModel) -> "Outputs":
        analyses, inputs = stored_analyses(saved), input_names(saved)
        columns = [column for analysis in analyses for column in analysis.columns(inputs)]
        projections = [own for analysis in analyses if (own := analysis.own_projection())]
        needs_mean_term = any(analysis.needs_mean_term for analysis in analyses)
        if isinstance(model := saved.fitted, Model):
            count = model.projection.width
            projection = model.with_mean_term if needs_mean_term else model.projection
            if steps := [step for analysis in analyses for step in analysis.steps(model)]:
                projection = replace(projection, postprocess=_AfterValues(count, steps))
            projections.insert(0, projection)
            columns = [*map(Column, score_names(count)), *columns]
        recipe = [saved.settings.alpha, *(analysis.facts for analysis in analyses)]
        return cls(projections, columns, recipe, needs_mean_term)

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
    return saved.layout.columns or default_names(saved.fitted.projection.n_features)


@dataclass(frozen=True)
class _AfterValues:
    """The last `count` values, and then what each step gives."""

    count: int
    steps: list[Postprocess]

    @property
    def width(self) -> int:
        return self.count + sum(step.width for step in self.steps)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        finished = [step(points, values) for step in self.steps]
        return np.hstack([values[:, -self.count :], *finished])

    def mark(self, outputs: np.ndarray, changed: np.ndarray) -> None:
        edges = accumulate((step.width for step in self.steps), initial=self.count)
        for step, (start, stop) in zip(self.steps, pairwise(edges), strict=True):
            if isinstance(step, MarksChanges):
                step.mark(outputs[:, start:stop], changed)
