"""Fisher's discriminant as an analysis. It has a projection of its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scalekpca.analyses.base import Analysis, Training
from scalekpca.analyses.fisher.discriminant import Probabilities
from scalekpca.analyses.fisher.fit import Findings, fit_fisher, require_classes
from scalekpca.analyses.fisher.settings import OWN, FisherSettings
from scalekpca.errors import InputError
from scalekpca.io.labels import Classes
from scalekpca.io.writers import Column
from scalekpca.model.fitted import Fitted, Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Projection
from scalekpca.prepare.settings import KernelSettings
from scalekpca.rows.layout import Layout
from scalekpca.rows.selection import select
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_INHERITED = {"kernel", "gamma", "degree", "coef0", "standardize", "random_state"}


@dataclass(frozen=True)
class Fisher(Analysis):
    settings: FisherSettings
    fitted: Fitted  # whose scores are the discriminant coordinates
    classes: np.ndarray
    findings: Findings

    name, options = "fisher", FisherSettings

    @classmethod
    def check(cls, options: Any, training: Training) -> None:
        classes = _classes(training)
        require_classes(classes.names, len(classes.codes))

    @classmethod
    def planned_columns(cls, options: Any, training: Training, inputs: list[str]) -> list[Column]:
        return _columns(options, _classes(training).names)

    @classmethod
    def of_labels(
        cls,
        rows: Rows,
        codes: np.ndarray,
        classes: np.ndarray,
        settings: FisherSettings,
        session: Session,
    ) -> Self:
        """`codes` gives each row's place in `classes`, all of which must occur."""
        require_classes(classes, len(rows))
        fitted, findings = fit_fisher(rows, codes, settings, session)
        return cls(settings, fitted, classes, findings)

    @classmethod
    def fit(cls, options: Any, model: Model, training: Training) -> tuple[Self, list[str]]:
        """It takes the model's kernel unless it names one. Rows with no label are left out."""
        names = _INHERITED - options.model_fields_set
        if "kernel" in options.model_fields_set:
            names.discard("gamma")
        options = options.model_copy(update={n: getattr(training.settings, n) for n in names})
        rows, (classes, codes, notes) = training.rows, _classes(training)
        if (codes < 0).any():
            edges = np.flatnonzero(np.diff(np.r_[False, codes >= 0, False])).reshape(-1, 2).tolist()
            rows, codes = select(rows, [slice(*pair) for pair in edges], 0), codes[codes >= 0]
        with training.session.apart() as apart:
            fisher = cls.of_labels(rows, codes, classes, options, apart)
        notes = [*notes, *fisher.fitted.report.notes]
        fisher = replace(fisher, fitted=fisher.fitted.reporting(notes=tuple(notes)))
        return fisher, [note for note in notes if note not in model.report.notes]

    @classmethod
    def stored_in(cls, saved: SavedModel) -> Self | None:
        saved = saved.fisher or saved
        if not (facts := saved.uses.get(cls.name)):
            return None
        shared = {name: getattr(saved.settings, name) for name in KernelSettings.model_fields}
        centroids, biases = np.array(facts["centroids"]), np.array(facts["biases"])
        findings = Findings(
            Probabilities(centroids, biases, facts["sharpness"]),
            np.array(facts["ratios"]),
            facts["alpha"],
            facts["held_out_accuracy"],
            np.array(facts["confusion"]),
        )
        classes = np.array(facts["classes"], facts["class_type"])
        return cls(FisherSettings(**shared, **facts["settings"]), saved.fitted, classes, findings)

    @property
    def facts(self) -> dict[str, Any]:
        classes, findings = self.classes, self.findings
        is_plain = classes.dtype.kind in "biufUO"
        return {
            "settings": {name: getattr(self.settings, name) for name in OWN},
            "classes": (classes if is_plain else classes.astype(str)).tolist(),
            "class_type": classes.dtype.str,
            "biases": findings.probabilities.biases.tolist(),
            "centroids": findings.probabilities.centroids.tolist(),
            "sharpness": findings.probabilities.sharpness,
            "ratios": findings.ratios.tolist(),
            "alpha": findings.alpha,
            "held_out_accuracy": findings.held_out_accuracy,
            "confusion": findings.confusion.tolist(),
        }

    def as_saved(self, layout: Layout) -> SavedModel:
        uses = {self.name: self.facts}
        return SavedModel(self.settings.for_kpca, self.fitted, layout, uses, self.name)

    def added_to(self, saved: SavedModel) -> SavedModel:
        return replace(saved, fisher=self.as_saved(saved.layout))

    def columns(self, inputs: list[str]) -> list[Column]:
        return _columns(self.settings, self.classes)

    def own_projection(self) -> Projection:
        count = _n_coordinates(self.settings, self.classes)
        step = _Classified(count, self.findings.probabilities)
        return replace(self.fitted.projection, postprocess=step)


def _classes(training: Training) -> Classes:
    if training.classes is None:
        raise InputError("The fisher section needs classes. Name their column in input.label.")
    return training.classes()


def _n_coordinates(settings: FisherSettings, classes: np.ndarray) -> int:
    return min(settings.n_components or len(classes), len(classes) - 1)


def _columns(settings: FisherSettings, classes: np.ndarray) -> list[Column]:
    coordinates = [Column(f"fisher{i + 1}") for i in range(_n_coordinates(settings, classes))]
    return [*coordinates, Column("predicted", tuple(map(str, classes))), Column("probability")]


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
