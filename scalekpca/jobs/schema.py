"""What a job file may say."""

import re
from typing import Any

from pydantic import Field, field_validator

from scalekpca.data.dataset import Dataset, Input
from scalekpca.data.writers import Format
from scalekpca.errors import SettingError
from scalekpca.methods.settings import Settings
from scalekpca.options import Options
from scalekpca.runtime.compute import Compute

_USUAL_RECIPE: dict[str, Any] = {"n_components": 10, "kernel": "rbf", "gamma": "median"}


class Output(Options):
    dir: str = Field(description="the path of a folder", min_length=1)
    format: Format | None = Field(default=None, description="'zarr', 'parquet', 'csv' or 'npy'")


class Job(Options):
    input: Input = Field(description="a section with `path:` or `example:` under it")
    model: Settings = Field(default=Settings(**_USUAL_RECIPE), description="a section of settings")
    compute: Compute = Field(default=Compute(), description="a section of settings")
    output: Output = Field(description="a section with `dir:` under it")
    transform: dict[str, str] = Field(
        default={}, description="a section of names with paths, such as `test: test.csv`"
    )

    @field_validator("transform")
    @classmethod
    def _file_names(cls, inputs: dict[str, str]) -> dict[str, str]:
        taken = {"embedding", "model"}
        for name in inputs:
            if not re.fullmatch(r"\w[\w .-]*", name) or name.lower() in taken:
                problem = (
                    "cannot name a result file. Use a new name, of letters, digits and dashes."
                )
                raise SettingError((name,), problem)
            taken.add(name.lower())
        return inputs

    @field_validator("model", mode="before")
    @classmethod
    def _usual_recipe(cls, given: Any) -> Any:
        return _USUAL_RECIPE | given if isinstance(given, dict) else given

    def completed(self, dataset: Dataset) -> "Job":
        """The job with the defaults that depend on its input filled in."""
        model = self.model
        if "standardize" not in model.model_fields_set:
            model = model.model_copy(
                update={"standardize": not (dataset.is_point_cloud or dataset.rows.is_sparse)}
            )
        form = self.output.format or ("parquet" if dataset.is_table else "zarr")
        output = self.output.model_copy(update={"format": form})
        return self.model_copy(update={"model": model, "output": output})
