"""What an analysis of the components is to the estimators and to jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from scalekpca.io.labels import Classes
from scalekpca.io.writers import Column
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Postprocess, Projection
from scalekpca.options import Options
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session


@dataclass(frozen=True)
class Training:
    """What an analysis may learn from, besides the model."""

    rows: Rows
    settings: Settings  # of the kernel PCA
    session: Session
    classes: Callable[[], Classes] | None = None  # if the rows have labels
    calibration: Rows | None = None  # more normal rows, which the model has not seen


class Analysis(ABC):
    """A fitted analysis. Its class methods are what comes before the fit."""

    name: ClassVar[str]  # of its section in a job, its summary and a saved model
    options: ClassVar[type[Options]]  # what that section may say
    needs_mean_term: ClassVar[bool] = False  # its steps take `Model.with_mean_term`'s values

    @classmethod
    @abstractmethod
    def check(cls, options: Any, training: Training) -> None:
        """Refuse, before the long work starts, what this input cannot serve."""

    @classmethod
    @abstractmethod
    def planned_columns(cls, options: Any, training: Training, inputs: list[str]) -> list[Column]:
        """What `columns` will give."""

    @classmethod
    def settings_for(cls, settings: Settings) -> Settings:
        """The kernel PCA's settings, with whatever more this needs of it."""
        return settings

    @classmethod
    @abstractmethod
    def fit(cls, options: Any, model: Model, training: Training) -> tuple[Self, list[str]]:
        """The analysis, and warnings."""

    @classmethod
    @abstractmethod
    def stored_in(cls, saved: SavedModel) -> Self | None:
        """What `added_to` left there."""

    @property
    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """As plain data, for the summary and the saved model."""

    def added_to(self, saved: SavedModel) -> SavedModel:
        return replace(saved, uses=saved.uses | {self.name: self.facts})

    @abstractmethod
    def columns(self, inputs: list[str]) -> list[Column]:
        """What it adds to an output, given the names of the features."""

    def steps(self, model: Model) -> list[Postprocess]:
        """They compute its columns from the model's values."""
        return []

    def own_projection(self) -> Projection | None:
        """Computes its columns, if the model's values cannot."""
        return None
