"""What a job file may say."""

import re
from typing import Any

from pydantic import Field, field_validator

from scalekpca.analyses.clustering import Clustering
from scalekpca.analyses.fisher.settings import FisherSettings
from scalekpca.analyses.monitoring.limits import Monitoring
from scalekpca.analyses.tuning import Tuning
from scalekpca.errors import SettingError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.writers import Format
from scalekpca.kernels import Precomputed
from scalekpca.kernels.specs import NAMED
from scalekpca.options import Options
from scalekpca.prepare.settings import Settings
from scalekpca.runtime.compute import Compute

_USUAL_RECIPE: dict[str, Any] = {"n_components": 10, "kernel": "rbf", "gamma": "median"}

# Sections that switch something on, even when empty.
OPTIONAL = ("tune", "monitor", "denoise", "fisher", "clustering")


def _with_median(spec: Any) -> Any:
    """A kernel's section, with the job's default gamma in each part that takes one."""
    if isinstance(spec, list):
        return [_with_median(part) for part in spec]
    spec = {"name": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, dict):
        return spec
    parts = {key: _with_median(spec[key]) for key in spec.keys() & {"sum", "product", "similarity"}}
    takes_gamma = hasattr(NAMED.get(str(spec.get("name"))), "gamma")
    return ({"gamma": "median"} if takes_gamma else {}) | spec | parts


class Output(Options):
    dir: str = Field(description="the path of a folder", min_length=1)
    format: Format | None = Field(default=None, description="'zarr', 'parquet', 'csv' or 'npy'")


class Monitor(Monitoring):
    calibration: str | None = Field(default=None, description="the path of more normal rows")
    contributions: bool = Field(default=False, description="true or false")


class Denoise(Options):
    """It has no settings."""


class Job(Options):
    input: Input = Field(description="a section with `path:` or `example:` under it")
    model: Settings = Field(default=Settings(**_USUAL_RECIPE), description="a section of settings")
    compute: Compute = Field(default=Compute(), description="a section of settings")
    output: Output = Field(description="a section with `dir:` under it")
    tune: Tuning | None = Field(default=None, description="a section of settings")
    monitor: Monitor | None = Field(default=None, description="a section of settings")
    denoise: Denoise | None = Field(default=None, description="a section of settings")
    fisher: FisherSettings | None = Field(default=None, description="a section of settings")
    clustering: Clustering | None = Field(default=None, description="a section of settings")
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
        if not isinstance(given, dict):
            return given
        if isinstance(given.get("kernel"), dict):  # it holds its own gamma
            return (
                _USUAL_RECIPE | {"gamma": None} | given | {"kernel": _with_median(given["kernel"])}
            )
        return _USUAL_RECIPE | given

    def completed(self, dataset: Dataset) -> "Job":
        """The job with the defaults that depend on its input filled in."""
        model = self.model
        if "standardize" not in model.model_fields_set:
            as_given = dataset.is_point_cloud or dataset.rows.is_sparse
            as_given = as_given or model.formula == Precomputed()
            model = model.model_copy(update={"standardize": not as_given})
        named_columns = self.monitor or self.denoise or self.fisher or self.clustering
        form = self.output.format or ("parquet" if dataset.is_table or named_columns else "zarr")
        output = self.output.model_copy(update={"format": form})
        return self.model_copy(update={"model": model, "output": output})
