"""What every way of fitting a kernel PCA can do: explain, size and run itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from scalekpca.model.fitted import Model
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session


@dataclass(frozen=True)
class Route(ABC):
    rows: Rows
    settings: Settings
    session: Session

    method: ClassVar[str]  # "exact" or "nystrom", as the user knows it

    @property
    def n_components(self) -> int:
        """How many to make room for. A share of the variance may turn out to take more."""
        return self.settings.first_count(len(self.rows))

    @property
    def model_bytes(self) -> int:
        """The part of the saved model that grows with the rows."""
        return 0

    @abstractmethod
    def explain(self) -> dict[str, str]:
        """The lines of `scalekpca plan`, or the LimitError with which `run` would refuse."""

    @abstractmethod
    def run(self, copy: bool) -> Model:
        """With `copy`, a model that needs rows in memory takes its own, if there is room."""
