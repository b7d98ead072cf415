"""What a fit says about itself. Nothing in it changes the scores."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FitReport:
    method: str  # "exact" or "nystrom"
    n_samples: int
    gamma: float | None
    n_passes: int = 0
    details: dict[str, Any] = field(default_factory=dict)  # of the solver, for the summary
    notes: tuple[str, ...] = ()  # warnings
    # The training rows farthest from the landmarks' span, with their squared distances from it.
    worst_rows: dict[int, float] = field(default_factory=dict)
