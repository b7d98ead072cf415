"""Monitoring as an analysis: limits on T² and SPE, and the inputs behind an alarm."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field

from scalekpca.analyses.base import Analysis, Training
from scalekpca.analyses.monitoring.contributions import Contributions
from scalekpca.analyses.monitoring.limits import Limits, Statistics, require_monitorable, set_limits
from scalekpca.errors import InputError
from scalekpca.io.writers import Column
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Postprocess
from scalekpca.options import Options
from scalekpca.prepare.problem import with_block_form


class MonitorOptions(Options):
    false_alarm_rate: float = Field(
        default=0.01, gt=0, le=0.5, description="a share above 0 and at most 0.5, such as 0.01"
    )
    calibration: str | None = Field(default=None, description="the path of more normal rows")
    contributions: bool = Field(default=False, description="true or false")


@dataclass(frozen=True)
class Monitor(Analysis):
    limits: Limits
    with_contributions: bool = False  # as columns of an output

    name, options, needs_mean_term = "monitor", MonitorOptions, True

    @classmethod
    def check(cls, options: MonitorOptions, training: Training) -> None:
        rows = with_block_form(training.rows, training.settings)
        require_monitorable(rows, training.settings, training.calibration is not None)
        if options.contributions and rows.is_sparse:
            raise InputError("Contributions need dense rows. Set monitor.contributions to false.")

    @classmethod
    def planned_columns(cls, options: Any, training: Training, inputs: list[str]) -> list[Column]:
        return _columns(inputs if options.contributions else [])

    @classmethod
    def fit(cls, options: Any, model: Model, training: Training) -> tuple[Self, list[str]]:
        limits, notes = set_limits(model, training, options.false_alarm_rate)
        return cls(limits, options.contributions), notes

    @classmethod
    def stored_in(cls, saved: SavedModel) -> Self | None:
        if cls.name not in saved.uses:
            return None
        return cls(Limits(**saved.uses[cls.name]), "contributions" in saved.uses)

    @property
    def facts(self) -> dict[str, Any]:
        return self.limits._asdict()

    def added_to(self, saved: SavedModel) -> SavedModel:
        if self.with_contributions:
            saved = replace(saved, uses=saved.uses | {"contributions": {}})
        return super().added_to(saved)

    def columns(self, inputs: list[str]) -> list[Column]:
        return _columns(inputs if self.with_contributions else [])

    def steps(self, model: Model) -> list[Postprocess]:
        steps: list[Postprocess] = [Statistics.of(model, self.limits)]
        if self.with_contributions:
            steps.append(replace(Contributions.of(model, self.limits), only_alarms=True))
        return steps


def _columns(explained: list[str]) -> list[Column]:
    statistics = [Column("t2"), Column("spe"), Column("alarm", (False, True))]
    return statistics + [Column(f"contribution_{name}") for name in explained]
