"""What to read, and what came of reading it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from scalekpca.errors import SettingError
from scalekpca.options import Options
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import listed
from scalekpca.rows.source import Rows

# YAML reads a column called 2019 as a number, and people leave the brackets off a list of one.
Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Names = Annotated[list[Name], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]
Codes = Annotated[list[float | str], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]

_TEXT_OPTIONS = {"key", "delimiter", "decimal", "encoding", "header", "skip_rows", "comments"}


def _an_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError from None
    return name


class Input(Options):
    """A job's `input` section."""

    path: str | None = Field(
        default=None, description="the path of a data file or folder, or a glob"
    )
    example: Literal["digits", "circles", "swiss_roll"] | None = Field(
        default=None, description="'digits', 'circles' or 'swiss_roll'"
    )
    rows: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    columns: Names | None = Field(default=None, description="a list of column names")
    exclude: Names = Field(default=[], description="a list of column names")
    id: Name | None = Field(default=None, description="one column name")
    label: Name | None = Field(default=None, description="one column name")
    keep: Names = Field(default=[], description="a list of column names")
    categorical: Names = Field(default=[], description="a list of column names")
    missing_values: Codes | None = Field(
        default=None, description="a list of numbers or words, such as [-200]"
    )
    missing: Literal["error", "drop", "mean"] = Field(
        default="error", description="'error', 'drop' or 'mean'"
    )
    key: Name | None = Field(default=None, description="the name of an array or sheet in the file")
    transpose: bool = Field(default=False, description="true or false")
    feature_axis: int | str | None = Field(
        default=None, description="the number of an axis, counting from 0, or its name"
    )
    delimiter: Annotated[str, Field(pattern=r"^([\t -~]|\\t|tab|whitespace)$")] | None = Field(
        default=None, description="one character, 'tab' or 'whitespace'"
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="'.' or ','")
    encoding: Annotated[str, AfterValidator(_an_encoding)] | None = Field(
        default=None, description="a text encoding, such as 'utf-8' or 'cp1250'"
    )
    header: bool | PositiveInt | None = Field(
        default=None, description="true, false, or how many rows the header has"
    )
    comments: bool | None = Field(default=None, description="true or false")
    skip_rows: NonNegativeInt | None = Field(default=None, description="a number of lines")

    @model_validator(mode="after")
    def _one_source(self) -> Any:
        if (self.path is None) == (self.example is None):
            raise SettingError((), "needs either a path or an example, and not both.")
        if self.rows and self.example not in ("circles", "swiss_roll"):
            raise SettingError(("rows",), "applies only to the examples circles and swiss_roll.")
        if self.transpose and self.feature_axis is not None:
            raise SettingError(("transpose",), "cannot be combined with feature_axis. Keep one.")
        return self

    def for_path(self, path: str) -> "Input":
        """For more rows, saved in the same way. The model knows which columns to take."""
        return Input(path=path, missing=self.missing, **self.model_dump(include=_TEXT_OPTIONS))

    def following(self, trained: "Layout") -> "Input":
        """With the model's own settings where none is given."""
        names = {"missing", "missing_values", "transpose"} - self.model_fields_set
        return self.model_copy(update={name: getattr(trained, name) for name in names})

    @property
    def annotations(self) -> list[str]:
        """The columns that are named for another role than that of a number."""
        return [name for name in (self.id, self.label, *self.keep, *self.categorical) if name]


@dataclass(frozen=True)
class Dataset:
    """The rows to compute on, and what it takes to lay results out like the input."""

    rows: Rows
    n_input_rows: int  # dropped ones included
    is_table: bool = False
    is_point_cloud: bool = False
    layout: Layout = field(default_factory=Layout)
    left_out: dict[str, str] = field(default_factory=dict)  # other columns, and why
    # Arrow batches with a row for each input row: whether it was kept, then `carried_names`.
    carried: Path | None = None
    carried_names: tuple[str, ...] = ()  # the id, the label and the other copied columns
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    key: str | None = None  # the array or sheet that was read in them
    positions: tuple[int, ...] | None = None  # of a cube: its shape without the feature axis

    @property
    def origin(self) -> str:
        """What was read, in words."""
        files = listed(list(self.files), 3)
        where = f"{self.key} in {files}" if self.key else files
        if self.positions:
            where += f", as a row for each of {' x '.join(map(str, self.positions))} positions"
        return where + (", with its features in rows" if self.layout.transpose else "")

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the rows in an output that is an array."""
        return self.positions or (self.n_input_rows,)

    def carried_batches(self) -> Generator[pa.RecordBatch, None, None]:
        with pa.OSFile(str(self.carried)) as file:
            yield from pa.ipc.open_stream(file)

    def labels_at(self, indices: np.ndarray) -> list[str | None]:
        """The labels of `rows` at these ascending indices."""
        labels, start = [], 0
        for kept in self.label_batches():
            wanted = indices[slice(*np.searchsorted(indices, [start, start + len(kept)]))]
            labels += kept.take(wanted - start).to_pylist()
            start += len(kept)
        return labels

    def label_batches(self) -> Iterator[pa.Array]:
        place = 1 + self.carried_names.index(self.layout.label or "")
        return (batch.column(place).filter(batch.column(0)) for batch in self.carried_batches())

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
