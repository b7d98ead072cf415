"""The roles of a table's columns."""

import re
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Layout:
    """What a model remembers of its training table, so that new rows are read the same way."""

    columns: list[str] | None = None  # the features
    id: str | None = None
    label: str | None = None
    missing: str = "error"
    fill: np.ndarray | None = None  # what stands in for each column's missing cells
    decimal: str | None = None
    keep: list[str] = field(default_factory=list)
    missing_values: list[float | str] | None = None
    # The table's own columns, if some give several features: lists, and categories.
    inputs: list[str] | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # that were written beside the numbers
    key: str | None = None  # the part of an AnnData
    transpose: bool = False
    feature_axis: int | str | None = None  # of an array with three dimensions or more

    @property
    def annotations(self) -> list[str]:
        return [name for name in (self.id, self.label, *self.keep, *self.categories) if name]

    @property
    def has_names(self) -> bool:
        return not all(re.fullmatch(r"column\d+", name) for name in self.columns or [])

    @property
    def is_part_of_array(self) -> bool:
        """Whether the features were picked out of unnamed columns, as they must be again."""
        return self.columns is not None and not self.has_names
