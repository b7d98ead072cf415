"""What a job file may say."""

from typing import Any

from pydantic import Field, field_validator

from scalekpca.data.dataset import Dataset, Input
from scalekpca.data.writers import Format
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

    @field_validator("model", mode="before")
    @classmethod
    def _usual_recipe(cls, given: Any) -> Any:
        return _USUAL_RECIPE | given if isinstance(given, dict) else given

    def completed(self, dataset: Dataset) -> "Job":
        """The job with the defaults that depend on its input filled in."""
        model = self.model
        if "standardize" not in model.model_fields_set:
            model = model.model_copy(update={"standardize": True})
        form = self.output.format or ("parquet" if dataset.is_table else "zarr")
        output = self.output.model_copy(update={"format": form})
        return self.model_copy(update={"model": model, "output": output})
