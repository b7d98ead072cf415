"""What to read, and what came of reading it."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from scalekpca.data.rows import Rows
from scalekpca.errors import SettingError
from scalekpca.options import Options

# YAML reads a column called 2019 as a number, and people leave the brackets off a list of one.
Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Names = Annotated[list[Name], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]


class Input(Options):
    """A job's `input` section."""

    path: str | None = Field(default=None, description="the path of a data file")
    example: Literal["digits", "circles", "swiss_roll"] | None = Field(
        default=None, description="'digits', 'circles' or 'swiss_roll'"
    )
    rows: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    columns: Names | None = Field(default=None, description="a list of column names")
    exclude: Names = Field(default=[], description="a list of column names")
    id: Name | None = Field(default=None, description="one column name")
    label: Name | None = Field(default=None, description="one column name")
    missing: Literal["error", "drop", "mean"] = Field(
        default="error", description="'error', 'drop' or 'mean'"
    )

    @model_validator(mode="after")
    def _one_source(self) -> Any:
        if (self.path is None) == (self.example is None):
            raise SettingError((), "needs either a path or an example, and not both.")
        if self.rows and self.example not in ("circles", "swiss_roll"):
            raise SettingError(("rows",), "applies only to the examples circles and swiss_roll.")
        return self

    @property
    def names_columns(self) -> bool:
        return bool(self.columns or self.exclude or self.id or self.label)


@dataclass(frozen=True)
class Dataset:
    """The rows to compute on, and what it takes to lay results out like the input."""

    rows: Rows
    n_input_rows: int  # dropped ones included
    is_table: bool = False
    columns: list[str] | None = None  # of `rows`
    left_out: dict[str, str] = field(default_factory=dict)  # other columns, and why
    fill: np.ndarray | None = None  # what stands in for each column's missing cells
    # Arrow batches with a row for each input row: whether it was kept, then its id and label.
    carried: Path | None = None
    carried_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def carried_batches(self) -> Generator[pa.RecordBatch, None, None]:
        with pa.OSFile(str(self.carried)) as file:
            yield from pa.ipc.open_stream(file)

    def input_rows(self, indices: list[int]) -> list[int]:
        """Where these of `rows` stand in the input, which also counts the dropped ones."""
        if len(self.rows) == self.n_input_rows:
            return indices
        places: dict[int, int] = {}
        n_kept = n_seen = 0
        for batch in self.carried_batches():
            kept = n_seen + np.flatnonzero(batch.column(0))
            places |= {i: int(kept[i - n_kept]) for i in indices if 0 <= i - n_kept < len(kept)}
            n_kept, n_seen = n_kept + len(kept), n_seen + len(batch)
        return [places[index] for index in indices]
